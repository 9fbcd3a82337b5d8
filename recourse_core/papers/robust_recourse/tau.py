"""Measuring tau: how far one model's score lies from another's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.plan import Plan
from recourse_core.api import prepare
from recourse_core.errors import InputError
from recourse_core.models.adapter import adapt
from recourse_core.models.model import Model, bind
from recourse_core.search.last_step import settle

# A cap on the rows that are advised, since only their scores' differences are needed.
ADVISED_ROWS = 2_000


@dataclass(frozen=True)
class Gaps:
    """|h' - h| over some rows, with each score measured from its own model's threshold."""

    rows: int
    median: float
    quantile_95: float
    largest: float
    flipped: float
    """The share of the rows on which the decisions differ."""


@dataclass(frozen=True)
class Tau:
    on_train: Gaps
    on_advice: Gaps | None
    """At the job's advice, without a promise, for refused training rows. None if there is none."""

    @property
    def tau(self) -> float:
        """The largest gap seen. Rows that were not seen may have a larger one."""
        return max(gaps.largest for gaps in (self.on_train, self.on_advice) if gaps)


def measure_tau(model: Any, other: Any, *, train: pd.DataFrame, **keys: Any) -> Tau:
    """Measures how far the scores of two fitted models differ, to choose `tau`. It takes `advise`'s parameters."""
    keys["invalidation"] = None
    plan = prepare(model, train=train, **keys).plan
    assert plan is not None
    return tau_of(plan, other)


def tau_of(plan: Plan, other: Any) -> Tau:
    """Advice lies near the boundary and often away from the data, so it is measured too."""
    problem = plan.problem
    models = (problem.model, bind(adapt(other), problem.model.sample, "the other model"))
    rows = problem.train
    if (on_train := _gaps(models, rows.frame())) is None:
        raise InputError("no row of `train` can be scored by both models")
    refused = np.flatnonzero(problem.model.acceptance.refuses(problem.model.scores(rows.frame())))
    task = problem.task(rows.take(refused[:: max(1, -(-len(refused) // ADVISED_ROWS))]))
    advice = settle(task, plan.method.solve(task))
    indices = np.flatnonzero(advice.found)
    return Tau(on_train, _gaps(models, task.row_bounds.frame(indices, advice.points[indices])))


def _gaps(models: tuple[Model, Model], frame: pd.DataFrame) -> Gaps | None:
    scores = np.array([model.scores(frame) for model in models])
    mine, theirs = scores[:, np.isfinite(scores).all(axis=0)]
    if not len(mine):
        return None
    my_threshold, their_threshold = (model.threshold for model in models)
    # A higher threshold voids advice as a lower score does. The rounding leaves out how each model breaks ties.
    shift = round(their_threshold - my_threshold, 8)
    median, high, largest = np.quantile(np.abs(theirs - shift - mine), [0.5, 0.95, 1]).tolist()
    flipped = float(np.mean(models[0].acceptance.accepts(mine) != models[1].acceptance.accepts(theirs)))
    return Gaps(len(mine), median, high, largest, flipped)
