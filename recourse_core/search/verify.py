"""The real model's last word on advice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import differs
from recourse_core.search.last_step import Candidates, real_scores
from recourse_core.search.task import SearchTask

# A log-odds floor may be missed by this much, through the round trip to a score and back.
FLOOR_ROUNDING = 1e-9


@dataclass(frozen=True)
class Secured:
    """Advice that was moved on from the cheapest, to keep a promise."""

    advice: Candidates
    is_met: Bools
    """Who has the promise. The others' advice is fragile."""
    bounds: Floats
    """The bound on each person's chance that a new model refuses the advice."""
    least_logits: Floats
    """The real log-odds that each person's promise rests on. Minus infinity where being accepted is enough."""


Secure = Callable[[SearchTask, Candidates], Secured]
"""From everyone's cheapest advice to the advice that they are given."""


@dataclass(frozen=True)
class Verified:
    """What the driver delivers. Whoever is not `advice.found` has none, and with `advice.proved` there is none."""

    advice: Candidates
    cheapest: Candidates
    """The advice without the promise."""
    scores: Floats
    """The real model's, in its own unit. NaN without advice."""
    is_met: Bools
    bounds: Floats
    """As in `Secured`. False and NaN without a promise."""

    def put(self, indices: Ints, other: "Verified") -> None:
        self.advice.put(indices, other.advice)
        self.cheapest.put(indices, other.cheapest)
        self.scores[indices] = other.scores
        self.is_met[indices] = other.is_met
        self.bounds[indices] = other.bounds

    def withdraw(self, task: SearchTask, indices: Ints) -> None:
        """Takes these people's advice away."""
        for candidates in (self.advice, self.cheapest):
            candidates.points[indices] = task.row_bounds.factual[indices]
            candidates.found[indices] = False
            candidates.proved[indices] = False
            candidates.costs[indices] = np.nan
        self.scores[indices] = np.nan
        self.is_met[indices] = False
        self.bounds[indices] = np.nan


def verify(task: SearchTask, cheapest: Candidates, secure: Secure | None) -> tuple[Verified, Bools]:
    """Secures the advice, and asks the real model. Also gives whose advice it refused, which is withdrawn."""
    model = task.problem.model
    acceptance = model.acceptance
    advice = cheapest.take(task.everyone)
    verified = Verified(
        advice,
        cheapest,
        scores=np.full(len(task), np.nan),
        is_met=np.zeros(len(task), dtype=bool),
        bounds=np.full(len(task), np.nan),
    )
    found = np.flatnonzero(cheapest.found)
    # The search aimed a whole margin past the threshold. Rounding may take half of it.
    least_logits = np.full(len(found), acceptance.threshold_logit + model.margin / 2 if model.margin else -np.inf)
    if secure is not None and len(found):
        secured = secure(task.take(found), cheapest.take(found))
        advice.put(found, secured.advice)
        verified.is_met[found] = secured.is_met
        verified.bounds[found] = secured.bounds
        least_logits = np.maximum(least_logits, secured.least_logits - FLOOR_ROUNDING)
        # A search without a proof may come by something cheaper on the way.
        cheaper = np.flatnonzero(advice.costs < cheapest.costs)
        cheapest.put(cheaper, advice.take(cheaper))

    # `cheapest_changes` is advice too, so the real model has the last word on it as well. One call scores both.
    moved_on = found[differs(cheapest.points[found], advice.points[found]).any(axis=1)]
    points = np.vstack([advice.points[found], cheapest.points[moved_on]])
    scores, cheapest_scores = np.split(real_scores(task, np.concatenate([found, moved_on]), points), [len(found)])
    verified.scores[found] = scores
    is_refused = np.zeros(len(task), dtype=bool)
    is_refused[found] = ~(acceptance.accepts(scores) & (acceptance.logits(scores) >= least_logits))
    is_refused[moved_on] |= ~acceptance.accepts(cheapest_scores)
    verified.withdraw(task, np.flatnonzero(is_refused))
    return verified, is_refused
