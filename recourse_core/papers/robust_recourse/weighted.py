"""Weighted conformal prediction where the likelihood ratio is only bounded: F, E, k* and Proposition 8's slack.

`lower` and `upper` hold L and U for calibration scores sorted upward, and `own` is U for the advice.
"""

from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints


def nonconformity(scores: Floats, is_favourable: Bools) -> Floats:
    """s(x, 1) = 1 - h(x) and s(x, 0) = h(x)."""
    return np.where(is_favourable, 1 - scores, scores)


def least_coverage(lower_within: Floats, upper_beyond: Floats, own: Floats | float) -> Floats:
    """F, from the sums of L up to a score and of U above it."""
    return lower_within / (lower_within + upper_beyond + own)


def most_coverage(upper_within: Floats, lower_beyond: Floats, own: Floats | float) -> Floats:
    """E, from the sums of U up to a score and of L above it."""
    return (upper_within + own) / (upper_within + own + lower_beyond)


def running(weights: Floats) -> Floats:
    """The sum of the first k weights, for k from 0 to n."""
    return np.concatenate([[0], np.cumsum(weights)])


def f_hat(lower: Floats, upper: Floats, own: float) -> Floats:
    """F(k) for k from 0 to n."""
    return least_coverage(running(lower), running(upper[::-1])[::-1], own)


def e_hat(lower: Floats, upper: Floats, own: float) -> Floats:
    """E(k) for k from 0 to n."""
    return most_coverage(running(upper), running(lower[::-1])[::-1], own)


def k_star(lower: Floats, upper: Floats, own: float, alpha: float) -> int | None:
    """Algorithm 3: the least k with F(k) >= 1 - alpha. None if no calibration score is high enough."""
    enough = np.flatnonzero(f_hat(lower, upper, own) >= 1 - alpha - 1e-12)
    return int(enough[0]) if len(enough) else None


def slack(lower: Floats, ratio: Floats) -> float:
    """Delta_F of Proposition 8, with p = q = 2, from L and the true ratio at a sample of scores."""
    return float(np.sqrt(np.mean(lower**-2.0) * np.mean(np.maximum(lower - ratio, 0) ** 2)))


@dataclass(frozen=True)
class RatioBounds:
    """L and U in each of some equal bins of the score."""

    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, scores: Floats, tau: float, bins: int, epsilon: float) -> "RatioBounds":
        """By Lemma 7 only mass within `tau` can reach a bin. `epsilon` runs from 0, the least mass of any bin, to 1,
        all the mass within reach. An empty bin counts as holding one row."""
        mass = np.maximum(np.bincount(_bin(scores, bins), minlength=bins), 1) / len(scores)
        in_reach = np.abs(np.arange(bins)[:, None] - np.arange(bins)) <= np.ceil(tau * bins - 1e-9)
        nearby = in_reach @ mass
        return cls((mass.min() + epsilon * (nearby - mass.min())) / mass, nearby / mass)

    def at(self, scores: Floats) -> tuple[Floats, Floats]:
        places = _bin(scores, len(self.lower))
        return self.lower[places], self.upper[places]


def _bin(scores: Floats, bins: int) -> Ints:
    return np.clip((scores * bins).astype(np.int64), 0, bins - 1)
