"""Rows a second with the promise and without it, for each kind of model, in one run.

    RECOURSE_DATA=DIR python -m benchmarks.promise_speed                  every kind on every table
    RECOURSE_DATA=DIR python -m benchmarks.promise_speed logistic forest --tables taiwan/3 bureau/30

A table is named with its number of changeable columns. Each model learns from 4,000 rows, and advises the refused among
other rows. The times are CPU times on one core, without compiling, and each is the best of three. "Whole call" is
`Adviser.advise`, with the reasons, the ranges and the real model's check. "Search alone" is finding the cheapest advice
and, with the promise, moving on from it to the promised advice. The calibration is timed apart.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.model_kinds import ebm, library
from benchmarks.promise.recipes import trained
from benchmarks.promise.tables import table_for
from recourse_core import prepare
from recourse_core.advice.adviser import Adviser
from recourse_core.advice.batch import Batch

TRAINING_ROWS = 4_000
OTHER_ROWS = 26_000
TABLES = ["taiwan/3", "taiwan/19", "bureau/3", "bureau/30"]
# A case is timed on as many people as the whole call takes about this long for, with the promise.
SECONDS = 0.25
TRIAL_PEOPLE = 100
REPEATS = 3
HEADER = (
    "| Model | Table | Changeable columns | Whole call: rows a second without the promise | With it | Share kept "
    "| Search alone: share kept | Calibration, s |\n" + "|---" * 8 + "|"
)


def _xgboost(rows: pd.DataFrame) -> Any:
    booster = library("xgboost.XGBClassifier")(n_estimators=60, max_depth=4, learning_rate=0.1, n_jobs=1)
    return booster.fit(rows.drop(columns="good"), rows["good"])


KINDS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "logistic": partial(trained, "logistic", seed=0),
    "scorecard": partial(trained, "scorecard", seed=0),
    "ebm": lambda rows: ebm(pairs=0)(rows.drop(columns="good"), rows["good"]),
    "network": partial(trained, "network", seed=0),
    "lightgbm": partial(trained, "lightgbm", seed=0),
    "xgboost": _xgboost,
    "forest": partial(trained, "forest", seed=0),
    "calibrated": partial(trained, "frozen", seed=0),
    "calibrated-folds": partial(trained, "calibrated", seed=0),
}


@dataclass(frozen=True)
class Case:
    bare: Adviser
    promised: Adviser
    people: pd.DataFrame
    """All of them are refused."""
    calibration_seconds: float

    @classmethod
    def of(cls, kind: str, table_name: str, changeable: int) -> "Case":
        table = table_for(table_name, changeable)
        rows = table.draw(TRAINING_ROWS + OTHER_ROWS, np.random.default_rng(0))
        train = rows[:TRAINING_ROWS]
        model = KINDS[kind](train)
        others = rows[TRAINING_ROWS:].drop(columns="good")
        keys: dict[str, Any] = {"target": "good", "favourable": 1, "threshold": table.threshold}
        keys["actions"] = table.actions(changeable, train, is_tight=False)
        bare = prepare(model, train=train, invalidation=None, **keys)
        start = time.process_time()
        promised = prepare(model, train=train, **keys)
        seconds = time.process_time() - start
        return cls(bare, promised, others[model.predict_proba(others)[:, 1] < table.threshold], seconds)


def least_seconds(work: Callable[[], Any], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def search_seconds(adviser: Adviser, people: pd.DataFrame) -> float:
    tasks = [task for task, _ in adviser._tasks(Batch.of_applicants(adviser.problem, people))]

    def search() -> None:
        for task in tasks:
            cheapest = adviser.driver.search(task)
            found = np.flatnonzero(cheapest.found)
            if adviser.promise is not None and len(found):
                adviser.promise.pirr.secure(task.take(found), cheapest.take(found))

    return least_seconds(search)


def figures(case: Case) -> list[str]:
    advisers = (case.bare, case.promised)
    trial = case.people[:TRIAL_PEOPLE]
    for adviser in advisers:
        adviser.advise(trial)
    people = case.people[: round(len(trial) * max(SECONDS / least_seconds(lambda: case.promised.advise(trial), 1), 1))]
    bare, promised = (len(people) / least_seconds(partial(adviser.advise, people)) for adviser in advisers)
    bare_search, promised_search = (search_seconds(adviser, people) for adviser in advisers)
    shares = [f"{promised / bare:.0%}", f"{bare_search / promised_search:.0%}"]
    return [f"{bare:,.0f}", f"{promised:,.0f}", *shares, f"{case.calibration_seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(KINDS)}")
    parser.add_argument("--tables", nargs="+", default=TABLES, help="those of benchmarks/promise/tables.py")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(HEADER)
    with threadpool_limits(1):
        for kind in arguments.kinds or KINDS:
            for name, changeable in (each.split("/") for each in arguments.tables):
                cells = [kind, name, changeable, *figures(Case.of(kind, name, int(changeable)))]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
