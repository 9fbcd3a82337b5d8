"""The default search against two exact ones: optbinning's for scorecards, and OCEAN's for trees.

    RECOURSE_DATA=DIR python -m benchmarks.peers.exact                      every case
    RECOURSE_DATA=DIR python -m benchmarks.peers.exact taiwan:scorecard     TABLE:MODEL

Both sides get the same model, the same refused people and one core, and every column may change. Times are CPU
seconds, without either side's preparation. Ours is the whole of `Adviser.advise` on 2,000 people, and then the search
alone. The peer gets the first few of them, and 10 seconds for each. Costs are compared in the peer's own measure.

OCEAN moves one single-precision step past a split, and we keep a few, so our cost may exceed its optimum by about 1e-7.
XGBoost splits at values that people have, so for some people that step is the whole cost.

OCEAN needs Python 3.12. It is installed under .peers/ on first use.
"""

import argparse
import os
import pickle
import subprocess
import tempfile
import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.credit_tables import TABLES
from benchmarks.peers.environments import python_for
from recourse_core import prepare
from recourse_core.data.rows import encode
from recourse_core.search.driver import Driver

TRAINING_ROWS = 8_000
OUR_PEOPLE = 2_000
TREES = {
    "small-forest": lambda: RandomForestClassifier(10, max_depth=4, random_state=0),
    "forest": lambda: RandomForestClassifier(100, max_depth=5, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=100, max_depth=3, learning_rate=0.1, n_jobs=1),
}
CASES = [f"{table}:{model}" for table in TABLES for model in ("scorecard", *TREES)]


@dataclass(frozen=True)
class Side:
    costs: np.ndarray
    """NaN where the model refuses the answer."""
    is_proved: np.ndarray
    seconds: float
    search_seconds: float = np.nan
    """Ours without the reasons, the ranges, the real model's check and the tables, none of which a peer gives."""

    @property
    def rate(self) -> float:
        return len(self.costs) / self.seconds


def refused(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    found = rows[model.predict(rows) == 0]
    return found.iloc[np.arange(OUR_PEOPLE) % len(found)].reset_index(drop=True)


def costs_of(model: Any, before: pd.DataFrame, after: pd.DataFrame) -> np.ndarray:
    """The sum of the changes' sizes, as both peers measure it."""
    return np.where(model.predict(after) == 1, (after - before).abs().sum(axis=1), np.nan)


def our_side(model: Any, train: pd.DataFrame, labels: pd.Series, people: pd.DataFrame, **action: Any) -> Side:
    """A weight of one standard deviation makes our cost the plain sum of changes. Like the peers, we do not round."""
    actions = {name: {"weight": train[name].std(), "precision": 0} | action for name in train}
    keys = {"target": "label", "favourable": 1, "actions": actions, "invalidation": None}
    adviser = prepare(model, train=train.assign(label=labels), **keys)
    adviser.advise(people[:5])
    start = time.process_time()
    result = adviser.advise(people)
    seconds = time.process_time() - start
    problem = adviser.problem
    rows = encode(problem.schema, people)[0]
    start = time.process_time()
    Driver().search(problem.task(rows))
    search_seconds = time.process_time() - start
    after = result.counterfactuals.set_index("row")[list(people)].combine_first(people)[list(people)]
    is_proved = result.advice["proved"].fillna(False).to_numpy(bool)
    return Side(costs_of(model, people, after), is_proved, seconds, search_seconds)


def against_ocean(name: str, rows: pd.DataFrame, labels: pd.Series, options: argparse.Namespace) -> tuple[Side, Side]:
    """OCEAN weighs all columns alike, so the model learns from standardised ones."""
    train = (rows - rows.mean()) / rows.std()
    model = TREES[name]().fit(train, labels, sample_weight=compute_sample_weight("balanced", labels))
    people = refused(model, train)
    few = people[: options.ocean_people]
    python = python_for("ocean", options.peers, options.python312)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps((model, train, few, options.seconds)))
        command = [python, Path(__file__).with_name("ocean_side.py"), file.name]
        subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
        points, is_proved, seconds = zip(*pickle.loads(Path(file.name).read_bytes()), strict=True)
    theirs = Side(costs_of(model, few, pd.DataFrame(points, columns=few.columns)), np.array(is_proved), sum(seconds))
    return our_side(model, train, labels, people), theirs


def scorecard_of(rows: pd.DataFrame, labels: pd.Series, binning: dict[str, Any] | None = None) -> Any:
    from optbinning import BinningProcess, Scorecard

    estimator = LogisticRegression(class_weight="balanced", tol=1e-10, max_iter=1_000)
    return Scorecard(BinningProcess(list(rows), binning_fit_params=binning), estimator).fit(rows, labels)


def against_optbinning(rows: pd.DataFrame, labels: pd.Series, options: argparse.Namespace) -> tuple[Side, Side]:
    """Its cost is the distance between bins' weights of evidence, and cannot be replaced by ours.

    So we are timed on its scorecard as it is, but take its cost: we advise again on the same scorecard, rebuilt on
    columns that hold each bin's place in its measure.
    """
    from optbinning.scorecard import Counterfactual

    # It divides by each column's range of points, so a column with a single bin has to go.
    first = scorecard_of(rows, labels).binning_process_.transform(rows)
    rows = rows.loc[:, first.nunique() > 1]
    card = scorecard_of(rows, labels)
    people = refused(card, rows)
    explainer = Counterfactual(card).fit(rows)
    scale = explainer._wrange * np.sign(card.estimator_.coef_.ravel())

    def places(table: pd.DataFrame) -> pd.DataFrame:
        """Higher is better, and a difference is what optbinning charges."""
        return card.binning_process_.transform(table) * scale

    train = places(rows)
    splits = {name: np.unique(train[name])[1:] - 1e-9 for name in train}
    fixed = {"monotonic_trend": None, "split_digits": None}
    binning = {name: {"user_splits": at, "user_splits_fixed": [True] * len(at)} | fixed for name, at in splits.items()}
    same_card = scorecard_of(train, labels, binning)
    np.testing.assert_allclose(same_card.predict_proba(train), card.predict_proba(rows), atol=1e-6)

    few = people[: options.optbinning_people]
    answers = [_optbinning_answer(explainer, few.iloc[[at]], options.seconds) for at in range(len(few))]
    points, is_proved, seconds = zip(*answers, strict=True)
    theirs = Side(costs_of(same_card, places(few), places(pd.concat(points))), np.array(is_proved), sum(seconds))
    in_its_measure = our_side(same_card, train, labels, places(people), direction="up")
    timed = our_side(card, rows, labels, people)
    return replace(timed, costs=in_its_measure.costs), theirs


def _optbinning_answer(explainer: Any, person: pd.DataFrame, time_limit: int) -> tuple[pd.DataFrame, bool, float]:
    """It answers in bins, such as "[0.50, 1.50)". Each becomes a value inside that bin."""
    start = time.process_time()
    options = {"objectives": {"proximity": 1}, "max_changes": person.shape[1], "time_limit": time_limit}
    explainer.generate(person, y=1, outcome_type="binary", n_cf=1, **options)
    seconds = time.process_time() - start
    after = person.astype(float)
    if explainer.status in ("OPTIMAL", "FEASIBLE"):
        for name, cell in explainer.display(show_only_changes=True).iloc[0].items():
            if cell != "-":
                low, high = (float(end) for end in cell.strip("[()").split(","))
                after[name] = high - 1 if low == -np.inf else low + 1 if high == np.inf else (low + high) / 2
    return after, explainer.status == "OPTIMAL", seconds


def line(case: str, peer: str, ours: Side, theirs: Side) -> str:
    our_costs = ours.costs[: len(theirs.costs)]
    is_valid = np.isfinite(theirs.costs)
    proved = is_valid & theirs.is_proved
    excess = f"{(our_costs - theirs.costs)[proved].max():+.1e}" if proved.any() else ""
    ratio = f"{our_costs[is_valid].sum() / theirs.costs[is_valid].sum():.3f}" if is_valid.any() else ""
    cells = [case, f"{ours.rate:,.0f}", f"{np.isfinite(ours.costs).mean():.0%}", f"{ours.is_proved.mean():.0%}", peer]
    cells += [f"{theirs.rate:.3g}", f"{is_valid.sum()} of {len(is_valid)}", str(proved.sum())]
    cells += [f"{len(ours.costs) / seconds / theirs.rate:,.0f}" for seconds in (ours.seconds, ours.search_seconds)]
    return f"| {' | '.join([*cells, ratio, excess])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--seconds", type=int, default=10, help="a peer's time limit for each person")
    parser.add_argument("--ocean-people", type=int, default=10)
    parser.add_argument("--optbinning-people", type=int, default=20)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where the peers' environments are")
    parser.add_argument("--python312", default="python3.12", help="the Python that OCEAN's environment is made from")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    headings = ["Case", "Rows a second", "Valid", "Proved", "Peer", "Its rows a second", "Its valid", "Its proved"]
    headings += ["Our speed ÷", "Our search's speed ÷", "Our cost ÷", "Our cost less its proved one, at most"]
    print(f"| {' | '.join(headings)} |\n" + "| --- " * len(headings) + "|")
    for case in options.cases:
        table_name, _, model = case.partition(":")
        table = TABLES[table_name]()
        rows = table.rows[:TRAINING_ROWS]
        labels = table.is_good[:TRAINING_ROWS].astype(int)
        with threadpool_limits(1):
            if model == "scorecard":
                print(line(case, "optbinning", *against_optbinning(rows, labels, options)), flush=True)
            else:
                print(line(case, "OCEAN", *against_ocean(model, rows, labels, options)), flush=True)


if __name__ == "__main__":
    main()
