"""What ranges cost beside the search, and how wide they are, on real tables.

    RECOURSE_DATA=DIR python -m benchmarks.ranges

Each model learns from 6,000 rows and refuses its worst 30%. Ten columns may change, and there is no promise. Times are
CPU time on one core, without compiling.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.credit_tables import TABLES, CreditTable
from recourse_core import prepare
from recourse_core.data.rows import encode
from recourse_core.promise.across_ranges import range_finder

TRAINING_ROWS = 6_000
REFUSED_SHARE = 0.3
PEOPLE = 400
TIMED_ALONE = 25
MODELS: dict[str, Callable[[], Any]] = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "lightgbm": lambda: LGBMClassifier(n_jobs=1, verbose=-1),
    "network": lambda: make_pipeline(StandardScaler(), MLPClassifier((32, 32), max_iter=20, random_state=0)),
}


def milliseconds(work: Callable[..., Any], *arguments: Any) -> float:
    """The quicker of two runs."""
    times = []
    for _ in range(2):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def measure(table: CreditTable, model: Any) -> list[str]:
    train = table.rows[:TRAINING_ROWS]
    model.fit(train, table.is_good[:TRAINING_ROWS])
    threshold = float(np.quantile(model.predict_proba(train)[:, 1], REFUSED_SHARE))
    actions = {name: {"direction": direction} for name, direction in table.directions.items()}
    adviser = prepare(model, train=train, favourable=True, actions=actions, threshold=threshold, invalidation=None)
    others = table.rows[TRAINING_ROWS:]
    people = others[model.predict_proba(others)[:, 1] < threshold][:PEOPLE]

    task = adviser.problem.task(encode(adviser.problem.schema, people)[0])
    advice = adviser.driver.search(task)
    advised = np.flatnonzero(advice.found)
    finder = range_finder(adviser.problem, None)

    def ranges_of(indices: Any) -> Any:
        return finder.ranges(task, indices, advice.points[indices], np.zeros(len(indices), dtype=bool))

    ranges = ranges_of(advised)
    is_changed = task.row_bounds.changed(advised, advice.points[advised])
    alone = [milliseconds(ranges_of, advised[at : at + 1]) for at in range(TIMED_ALONE)]
    return [
        f"{milliseconds(adviser.driver.search, task) / len(task):.3f}",
        f"{milliseconds(ranges_of, advised) / len(task):.3f}",
        f"{np.median(alone):.1f}",
        f"{(ranges.low < ranges.high)[is_changed].mean():.0%}",
        f"{(ranges.reaches_low | ranges.reaches_high)[is_changed].mean():.0%}",
    ]


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Table | Model | Search, ms a person | Ranges, ms a person | One call, ms | Has a range | To the limit |")
    print("|---|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for table_name, read in TABLES.items():
            table = read()
            for model_name, make in MODELS.items():
                print("|", " | ".join([table_name, model_name, *measure(table, make())]), "|", flush=True)


if __name__ == "__main__":
    main()
