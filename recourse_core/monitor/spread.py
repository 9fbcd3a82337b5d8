"""How much advice one retraining may void by luck alone, as the job's own replays showed it.

Everyone's advice faces the same new model, so it tends to fail together: most updates void little, and a few void
much. This is described as credit risk describes defaults (Vasicek's one-factor model). Advice fails when a normal
error passes a limit, and a part of that error, the *correlation*, is common to everyone.

The replays tell the correlation. The mean is then set to the promised share, which is the most that the promise allows.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, log_ndtr, logsumexp, ndtr, ndtri, roots_hermitenorm, softmax

from recourse_core.arrays import Floats

# A few dozen replays cannot pin the correlation down, so all of these are kept, each as likely as the replays make it.
CORRELATIONS = np.linspace(0.025, 0.975, 20)
# The replays' own mean loss, as a normal quantile: from 0.1% to 70%, in steps about as fine as 60 replays can tell.
MEAN_QUANTILES = np.linspace(-3, 0.5, 24)
# The common error, in standard deviations. The steps resolve even the highest correlation.
COMMON_ERRORS = np.linspace(-4, 4, 121)
QUADRATURE_NODES = 32


@dataclass(frozen=True)
class Spread:
    """What a job's replays showed."""

    weights: Floats
    """For each source of replays, the probability of each of `CORRELATIONS`."""

    @classmethod
    def of(cls, evidence: Mapping[str, Any] | None) -> "Spread | None":
        """From the `evidence` of a run's summary. None for a promise without replays, and for runs of 0.2.0."""
        weights = []
        for source in evidence["sources"].values() if evidence else ():
            if rates := source["lost_by_replay"]:
                people_each = source["people"] * source["share_advised"] / len(rates)
                weights.append(_correlation_weights(rates, people_each))
        return cls(np.array(weights)) if weights else None

    def chance(self, lost: int, advised: int, promised: float) -> float:
        """The chance of losing at least `lost` people's advice while the promise just holds.

        The promise covers every source of replays, so the one that makes such a loss likeliest counts.
        """
        if not 0 < lost <= advised:
            return float(lost <= 0)
        # At least `lost` people fail just when the update's rate is above a beta variable, which is integrated out.
        nodes, node_weights = roots_hermitenorm(QUADRATURE_NODES)
        rates = betaincinv(lost, advised - lost + 1, ndtr(nodes))
        own_part = np.sqrt(1 - CORRELATIONS)[:, None] * ndtri(rates)
        above = ndtr((ndtri(promised) - own_part) / np.sqrt(CORRELATIONS)[:, None])
        return float((self.weights @ above @ node_weights).max() / node_weights.sum())

    def fewest_unusual(self, advised: int, promised: float, chance: float) -> int:
        """The smallest loss that is as rare as `chance`. It is `advised + 1` if even losing everyone is not."""
        return bisect_left(range(advised + 1), True, key=lambda lost: self.chance(lost, advised, promised) <= chance)


def _correlation_weights(rates: Sequence[float], people_each: float) -> Floats:
    """The posterior of the correlation, under flat priors. It allows for the few people in each replay."""
    correlation = CORRELATIONS[:, None, None]
    quantiles = (MEAN_QUANTILES[:, None] + np.sqrt(correlation) * COMMON_ERRORS) / np.sqrt(1 - correlation)
    log_lost = log_ndtr(quantiles)
    log_kept = log_ndtr(-quantiles)
    log_likelihood = np.zeros((len(CORRELATIONS), len(MEAN_QUANTILES)))
    for rate, replays in zip(*np.unique(rates, return_counts=True), strict=True):
        given_error = people_each * (rate * log_lost + (1 - rate) * log_kept)
        log_likelihood += replays * logsumexp(given_error - COMMON_ERRORS**2 / 2, axis=2)
    return softmax(logsumexp(log_likelihood, axis=1))
