"""Our side of a case."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.peers.cases import Case
from benchmarks.peers.rivals import peak_megabytes, repeated
from recourse_core import advise, prepare
from recourse_core.advice.adviser import Adviser
from recourse_core.advice.result import Result
from recourse_core.data.rows import encode
from recourse_core.search.last_step import settle

WHOLE_CALL = "whole advise()"
# A whole call has a fixed cost, for checking the job and converting the model, so it gets a larger batch: this
# many times the search's rows, up to a table of `MOST_CELLS`.
BATCH_MULTIPLES = {"logistic": 200, "network": 200, "deep": 5}
MOST_CELLS = 12_000_000


@dataclass(frozen=True)
class Side:
    name: str
    costs: np.ndarray
    """NaN without valid advice."""
    seconds: list[float]
    megabytes: float


def our_sides(case: Case, rows: pd.DataFrame, model: str, mode: str, repeats: int) -> list[Side]:
    """The first is the one that the peers are held against."""
    keys = {"train": case.train.assign(label=case.labels), "target": "label", "favourable": True}
    # The peers do not round to a column's precision, so we only keep whole numbers whole.
    numbers = case.train[list(case.movable)].select_dtypes("number")
    precisions = {name: {"precision": int((values % 1 == 0).all())} for name, values in numbers.items()}
    keys["actions"] = {name: precisions.get(name, {}) for name in case.movable}
    keys["codes"] = []

    def timed(name: str, work: Callable[[], Any], finish: Callable[[Any], np.ndarray]) -> Side:
        found, seconds, peak = repeated(work, repeats)
        return Side(name, finish(found), seconds, peak)

    def searching(name: str, adviser: Adviser, with_promise: bool = False) -> Side:
        problem = adviser.problem
        method = adviser.plan.method
        adviser.advise(rows[:20])
        encoded = encode(problem.schema, rows)[0]
        row_bounds = problem.task(encoded).row_bounds

        def search() -> Any:
            proposal = method.solve(task := problem.task(encoded))
            if with_promise:
                cheapest = settle(task, proposal)
                indices = np.flatnonzero(proposal.found)
                advice = adviser.promise.pirr.secure(task.take(indices), cheapest.take(indices)).advice
                proposal.points[indices] = advice.points
            return proposal

        def costs(found: Any) -> np.ndarray:
            after = row_bounds.frame(
                np.arange(len(rows)), np.where(found.found[:, None], found.points, row_bounds.factual)
            )
            return case.judge(rows, after)

        return timed(name, search, costs)

    def whole_call() -> Side:
        multiple = max(1, min(BATCH_MULTIPLES.get(model, 1), MOST_CELLS // rows.size))
        batch = rows.iloc[np.tile(np.arange(len(rows)), multiple)].reset_index(drop=True)

        def call() -> Result:
            result = advise(case.pipeline, batch, **keys, invalidation=None)
            result.advice  # noqa: B018 (the table is made when it is first asked for)
            return result

        def costs(result: Result) -> np.ndarray:
            after = result.counterfactuals.set_index("row")
            found = case.judge(batch.loc[after.index], after)
            return pd.Series(found, after.index).reindex(batch.index).to_numpy()

        return timed(WHOLE_CALL, call, costs)

    plain = searching("nearest", prepare(case.pipeline, **keys, invalidation=None))
    if mode == "function":
        hidden = prepare(lambda table: case.pipeline.predict_proba(table)[:, 1], **keys, invalidation=None)
        return [searching("nearest, as a function", hidden), plain]
    if mode == "promise":
        start = time.process_time()
        adviser = prepare(case.pipeline, **keys)
        refitting = Side(
            "calibration, once a job", plain.costs * np.nan, [time.process_time() - start], peak_megabytes()
        )
        promised = searching("nearest, with the promise", adviser, with_promise=True)
        return [promised, plain, refitting]
    return [plain, whole_call()] if len(rows) > 1 else [plain]
