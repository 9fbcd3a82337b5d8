"""Figures with two-sided confidence intervals. `error` is the chance that an interval misses the truth.

The audit needs thousands of intervals at very small errors, so these are closed forms on `scipy.special`. The tests
hold them against `scipy.stats`, which finds each one by a search.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrik, betaincinv, stdtrit

from recourse_core.arrays import Bools, Floats

USUAL_ERROR = 0.05
# With fewer people than this, their spread says too little to base an interval on.
FEWEST_FOR_INTERVAL = 5


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval. NaN where there are too few people."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def complement(self) -> "Estimate":
        """For a share: the share of everyone else."""
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low)

    def as_json(self) -> dict[str, float | None]:
        return {key: float(each) if math.isfinite(each) else None for key, each in vars(self).items()}


def share(count: int, total: int, error: float = USUAL_ERROR) -> Estimate:
    """With the Clopper-Pearson interval, which is exact even for rare outcomes in small groups."""
    if not total:
        return Estimate()
    low = betaincinv(count, total - count + 1, error / 2) if count else 0
    high = betaincinv(count + 1, total - count, 1 - error / 2) if count < total else 1
    return Estimate(count / total, float(low), float(high))


def median(counted_values: Sequence[tuple[float, int]], error: float = USUAL_ERROR) -> Estimate:
    """The median of (value, count) pairs, lowest value first. Its interval lies between two order statistics."""
    if not counted_values:
        return Estimate()
    values, counts = np.array(counted_values).T
    ranks = np.cumsum(counts)
    total = int(ranks[-1])

    def ranked(rank: float) -> float:
        return float(values[np.searchsorted(ranks, rank)])

    if 0.5**total > error / 2:
        return Estimate(ranked(total / 2))
    lowest_rank = math.floor(bdtrik(error / 2, total, 0.5)) + 1
    return Estimate(ranked(total / 2), ranked(lowest_rank), ranked(total + 1 - lowest_rank))


def mean(values: Floats, error: float = USUAL_ERROR) -> Estimate:
    """With Student's interval."""
    if len(values) < FEWEST_FOR_INTERVAL:
        return Estimate(float(values.mean())) if len(values) else Estimate()
    centre = float(values.mean())
    reach = _student_reach(values, error)
    return Estimate(centre, centre - reach, centre + reach)


def share_over_models(refused: Bools, error: float = USUAL_ERROR) -> Estimate:
    """The mean of a (people, models) table.

    Everyone meets the same few models, so the interval allows for the luck of the models as well as of the people.
    """
    people, models = refused.shape
    if not people or models < 2:
        return Estimate()
    value = float(refused.mean())
    over_people = share(round(value * people), people, error)
    over_models = _student_reach(refused.mean(axis=0), error)
    low = value - math.hypot(value - over_people.low, over_models)
    high = value + math.hypot(over_people.high - value, over_models)
    return Estimate(value, max(low, 0.0), min(high, 1.0))


def _student_reach(values: Floats, error: float) -> float:
    return float(stdtrit(len(values) - 1, 1 - error / 2) * values.std(ddof=1) / math.sqrt(len(values)))


def pairwise_ratios(estimates: Sequence[Estimate]) -> tuple[Floats, Floats, Floats]:
    """For independent figures of 0 or more: entry (i, j) is figure i over figure j, its lower limit and its upper one.

    The limits are recovered from each figure's own (MOVER; Donner and Zou 2012). NaN where a figure has no interval.
    """
    value, low, high = np.array([(each.value, each.low, each.high) for each in estimates]).T
    products = np.outer(value, value)
    below = low * (2 * value - low)
    above = high * (2 * value - high)
    # Entry (i, j) pairs i's lower limit with j's upper one. Rounding can take the difference just below 0.
    roots = products + np.sqrt(np.maximum(products**2 - np.outer(below, above), 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        lower = np.where(below[:, None] == 0, 0, below[:, None] / roots)
        return value[:, None] / value, lower, 1 / lower.T
