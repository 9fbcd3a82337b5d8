"""Whom a classifier accepts, as one score and one threshold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.models.adapter import Cutoff

# For a model that has no decision of its own, in a job without a `threshold`.
USUAL_THRESHOLD = 0.5
# Where a model refuses a tie, the threshold is this much higher. That is more than a converted model's rounding, so
# that it refuses the tie too.
PAST_A_TIE = 1e-9
# A score this near the threshold may fall on either side of it in the model's own arithmetic.
NEAR = 1e-6
# A refused score is lowered to this share of the threshold, which is still below it in log-odds.
JUST_BELOW = 1 - 1e-12
# Where the model accepts a score well under the threshold, that is raised to above any margin that a search aims for.
WELL_ABOVE = 1e-4


@dataclass(frozen=True)
class Decision:
    """Makes scores that reach `threshold` exactly where the model accepts."""

    outputs: tuple[int, ...]
    """The favourable columns of the model's probabilities."""
    threshold: float
    asks_within: float | None = None
    """Rows that score this near the threshold are decided by the model's `predict`. None if the score decides all."""
    by_likeliest_class: bool = False
    """Among three classes or more, the score sets the likeliest favourable one against the likeliest other one."""

    @property
    def always_asks(self) -> bool:
        """Whether `predict` may not follow the probabilities, so that it is called on every row."""
        return self.asks_within == math.inf

    def scores(self, probabilities: Floats, accepts: Callable[[Ints], Bools]) -> Floats:
        """`accepts` gives the model's own decision on these rows. NaN where the probabilities are none."""
        scores = self.plain_scores(probabilities)
        if self.asks_within is None:
            return scores
        asked = np.flatnonzero(np.abs(scores - self.threshold) <= self.asks_within)
        if len(asked):
            is_accepted = accepts(asked)
            is_reached = scores[asked] >= self.threshold
            raised = min(self.threshold + WELL_ABOVE, 1.0) if self.always_asks else self.threshold
            scores[asked[is_accepted & ~is_reached]] = raised
            scores[asked[~is_accepted & is_reached]] = self.threshold * JUST_BELOW
        return scores

    def plain_scores(self, probabilities: Floats) -> Floats:
        """The scores from the probabilities alone."""
        favourable = probabilities[:, self.outputs]
        if self.by_likeliest_class:
            best = favourable.max(axis=1)
            scores = best / (best + np.delete(probabilities, self.outputs, axis=1).max(axis=1))
        else:
            # Rounding can take a sum past 1.
            scores = np.minimum(favourable.sum(axis=1), 1)
        return np.where(((favourable >= 0) & (favourable <= 1)).all(axis=1), scores, np.nan)


def own_decision(outputs: tuple[int, ...], cutoff: Cutoff, probabilities: Floats, is_accepted: Bools) -> Decision:
    """A model's own rule. `is_accepted` is what its `predict` says of the rows that have these `probabilities`."""
    if probabilities.shape[1] > 2:
        decision = Decision(outputs, USUAL_THRESHOLD + PAST_A_TIE, NEAR, by_likeliest_class=True)
    else:
        is_second = outputs == (1,)
        threshold = cutoff.value if is_second else 1 - cutoff.value
        if is_second != cutoff.second_wins_ties:
            threshold += PAST_A_TIE
        decision = Decision(outputs, min(max(threshold, PAST_A_TIE), 1 - PAST_A_TIE), NEAR)
    scores = decision.scores(probabilities, lambda rows: is_accepted[rows])
    if ((scores >= decision.threshold) == is_accepted).all():
        return decision if cutoff.is_certain else replace(decision, asks_within=math.inf)
    return replace(decision, threshold=_best_threshold(scores, is_accepted), asks_within=math.inf)


def _best_threshold(scores: Floats, is_accepted: Bools) -> float:
    """The roundest of the thresholds that disagree with the fewest of these decisions."""
    best = USUAL_THRESHOLD
    fewest = ((scores >= best) != is_accepted).sum()
    for decimals in range(1, 7):
        # Each gap between two scores that holds a number with so many decimals holds one of these.
        below = np.floor(np.append(scores, 1) * 10**decimals) / 10**decimals
        candidates = np.clip(below, 10.0**-decimals, 1 - 10.0**-decimals)
        errors = ((scores >= candidates[:, None]) != is_accepted).sum(axis=1)
        if errors.min() < fewest:
            fewest = errors.min()
            best = float(candidates[errors.argmin()])
    return best
