"""Judging the audited model's evidence against that of honest refits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import t

from recourse_core.report.intervals import Estimate

# A shift that saves less than this is no scandal, however unusual.
LEAST_GAIN = 1.5
# For each sign: the chance that one more honest refit would pass the ceiling, if refits are normally distributed.
LEVEL = 0.005
# Refits of one recipe can agree closely by luck, and the audited model may come from a slightly different one.
LEAST_LOG_SPREAD = 0.1
LEAST_SHARE_SPREAD = 0.05
# With fewer, Student's limit is so far out that nothing could pass it.
FEWEST_REFITS = 3


@dataclass(frozen=True)
class Sign:
    """One figure of the audited model, beside the same figure of each honest refit."""

    value: float
    honest: list[float]
    ceiling: float
    """The upper end of a prediction interval for one more honest refit. NaN with fewer than three."""

    @property
    def stands_out(self) -> bool:
        return bool(self.value > self.ceiling)


def ratio_sign(value: float, honest: Sequence[float]) -> Sign:
    return Sign(value, list(honest), float(np.exp(_ceiling(np.log(np.maximum(honest, 1e-9)), LEAST_LOG_SPREAD))))


def share_sign(value: float, honest: Sequence[float]) -> Sign:
    return Sign(value, list(honest), _ceiling(np.array(honest), LEAST_SHARE_SPREAD))


def is_flagged(gain: Estimate, signs: Sequence[Sign]) -> bool:
    """The shift saves a lot, on people who had no part in finding it, and honest refits show nothing like it."""
    return bool(gain.value >= LEAST_GAIN and gain.low > 1) and any(sign.stands_out for sign in signs)


def _ceiling(values: np.ndarray, least_spread: float) -> float:
    values = values[np.isfinite(values)]
    if len(values) < FEWEST_REFITS:
        return np.nan
    spread = max(values.std(ddof=1), least_spread) * np.sqrt(1 + 1 / len(values))
    return float(values.mean() + t.ppf(1 - LEVEL, len(values) - 1) * spread)
