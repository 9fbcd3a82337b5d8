"""Figures with 95% intervals. People are the unit that is resampled."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import beta

from recourse_core.arrays import Bools, Floats

DRAWS = 2000
# A bootstrap of fewer people than this would claim far more precision than there is.
FEWEST_FOR_INTERVAL = 5


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval. NaN where there are too few people."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference of independent figures, with Newcombe's interval from their own."""
        gap = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return Estimate(gap, float(gap - below), float(gap + above))


def share(hits: Bools) -> Estimate:
    """With the Clopper-Pearson interval."""
    count = int(hits.sum())
    total = len(hits)
    if not total:
        return Estimate()
    low = beta.ppf(0.025, count, total - count + 1) if count else 0
    high = beta.ppf(0.975, count + 1, total - count) if count < total else 1
    return Estimate(count / total, float(low), float(high))


def mean(values: Floats) -> Estimate:
    return ratio(values, np.ones(len(values)))


def ratio(tops: Floats, bottoms: Floats) -> Estimate:
    """The ratio of two means over the same people."""
    if not len(tops) or not bottoms.sum():
        return Estimate()
    counts = _resamples(len(tops))
    return _from_draws(tops.sum() / bottoms.sum(), counts @ tops / np.maximum(counts @ bottoms, 1e-300), len(tops))


def share_over_models(refused: Bools) -> Estimate:
    """The mean of a (people, models) table. Everyone meets the same models, so those are resampled too."""
    if not refused.size:
        return Estimate()
    people, models = refused.shape
    draws = ((_resamples(people) @ refused) * _resamples(models, seed=1)).sum(axis=1) / refused.size
    return _from_draws(refused.mean(), draws, people)


def _resamples(count: int, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), DRAWS).astype(float)


def _from_draws(value: float, draws: Floats, people: int) -> Estimate:
    if people < FEWEST_FOR_INTERVAL:
        return Estimate(float(value))
    return Estimate(float(value), *np.quantile(draws, [0.025, 0.975]).tolist())
