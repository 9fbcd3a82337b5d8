"""Our side of a case."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.peers.cases import Case
from benchmarks.peers.rivals import peak_megabytes
from recourse_core import advise, prepare
from recourse_core.advice.adviser import Adviser
from recourse_core.data.rows import encode
from recourse_core.search.last_step import settle


@dataclass(frozen=True)
class Side:
    name: str
    costs: np.ndarray
    """NaN without valid advice."""
    seconds: list[float]
    megabytes: float


def our_sides(case: Case, rows: pd.DataFrame, mode: str, repeats: int) -> list[Side]:
    """The first is the one that the peers are held against."""
    keys = {"train": case.train.assign(label=case.labels), "target": "label", "favourable": True}
    # The peers do not round to a column's precision, so we only keep whole numbers whole.
    numbers = case.train[list(case.movable)].select_dtypes("number")
    precisions = {name: {"precision": int((values % 1 == 0).all())} for name, values in numbers.items()}
    keys["actions"] = {name: precisions.get(name, {}) for name in case.movable}
    keys["codes"] = []

    def timed(name: str, work: Callable[[], Any], finish: Callable[[Any], np.ndarray]) -> Side:
        Path("/proc/self/clear_refs").write_text("5")
        seconds = []
        while len(seconds) < repeats and sum(seconds) < 20:
            start = time.process_time()
            found = work()
            seconds.append(time.process_time() - start)
        peak = peak_megabytes()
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

    def costs_of(result: Any) -> np.ndarray:
        after = result.counterfactuals.set_index("row")
        return pd.Series(case.judge(rows.loc[after.index], after), after.index).reindex(rows.index).to_numpy()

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
    return [plain, timed("whole advise()", lambda: advise(case.pipeline, rows, **keys, invalidation=None), costs_of)]
