"""Bounds on the chance that the next model refuses a rung of the ladder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.models.panel import Panel
from recourse_core.models.scorer import Scorer, logit
from recourse_core.robustness.ladder import Ladder
from recourse_core.search.task import TIE

CONFIDENCE = 0.95


class Bound(Protocol):
    @property
    def covers(self) -> str:
        """The model updates that it speaks of."""

    @property
    def floor(self) -> float:
        """The log-odds under today's model that it is known to need, so that the ladder has a rung there; or -inf."""

    def lowest_rungs(self, ladder: Ladder) -> Ints:
        """For each person, the lowest rung from which it is met. One past their top rung if there is none."""

    def values(self, ladder: Ladder, rungs: Ints, is_met: Bools) -> Floats:
        """The bound at these rungs; NaN where it gives no probability."""


def lowest_passing(ladder: Ladder, passes: Bools) -> Ints:
    """For each person, the lowest rung from which every higher one passes too."""
    lowest = ladder.first[:-1].copy()
    failing = np.flatnonzero(~passes)
    np.maximum.at(lowest, ladder.who[failing], failing + 1)
    return lowest


@dataclass(frozen=True)
class Conformal:
    """Split conformal prediction over model updates.

    Each of K models needs some lowest rung, and a person gets the r-th smallest, r = ceil((1 - target)(K + 1)). A next
    model exchangeable with them needs a higher one with a chance of at most (K + 1 - r) / (K + 1). With too few models
    for that, advice must suit them all, and there is no probability.
    """

    covers: str
    models: Sequence[Scorer]
    target: float
    bar: float
    """The log-odds at which a model accepts."""
    floor = -np.inf

    @property
    def spare(self) -> int:
        """K + 1 - r."""
        return math.floor(self.target * (len(self.models) + 1) + 1e-9)

    @cached_property
    def _panels(self) -> list[Panel]:
        return Panel.of(self.models).split()

    def lowest_rungs(self, ladder: Ladder) -> Ints:
        highest = np.repeat(ladder.first[:-1, None], max(self.spare, 1), axis=1)
        rungs = np.arange(len(ladder.who))
        for panel in self._panels:
            rungs = _note_needs(highest, ladder.who, rungs, ladder.logits(panel, rungs) >= self.bar - TIE)
        return highest[:, -1]

    def values(self, ladder: Ladder, rungs: Ints, is_met: Bools) -> Floats:
        count = len(self.models)
        values = np.full(len(rungs), self.spare / (count + 1) if self.spare else np.nan)
        if not is_met.all():
            from scipy.special import betaincinv

            # The top rung was fixed before these models were seen, so a Clopper-Pearson limit holds there.
            logits = np.hstack([ladder.logits(panel, rungs[~is_met]) for panel in self._panels])
            refusals = count - (logits >= self.bar - TIE).sum(axis=1)
            values[~is_met] = np.where(refusals < count, betaincinv(refusals + 1, count - refusals, CONFIDENCE), 1.0)
        return values


@kernel
def _note_needs(highest: Ints, who: Ints, rungs: Ints, accepts: Bools) -> Ints:
    """Adds some models' needs to each person's highest few, which fall along a row. Gives the rungs that still matter:
    no later model can bring the answer below the last of those few."""
    last = np.full(accepts.shape[1], -1)
    for at in range(len(rungs) - 1, -1, -1):
        person = who[rungs[at]]
        for model in range(len(last) if rungs[at] >= highest[person, -1] else 0):
            if not accepts[at, model] and person != last[model]:
                last[model], need = person, rungs[at] + 1
                for place in range(highest.shape[1]):
                    highest[person, place], need = max(highest[person, place], need), min(highest[person, place], need)
    matters, count = np.empty_like(rungs), 0
    for rung in rungs:
        matters[count] = rung
        count += rung >= highest[who[rung], -1]
    return matters[:count]


@dataclass(frozen=True)
class WithinTau:
    """Every model whose score is within `tau` of today's accepts advice that scores threshold + tau."""

    tau: float
    threshold: float
    margin: float
    """Extra log-odds."""

    @property
    def covers(self) -> str:
        return f"every model whose score is within {self.tau:g} of today's"

    @property
    def floor(self) -> float:
        return float(logit(self.threshold + self.tau)) + self.margin

    def lowest_rungs(self, ladder: Ladder) -> Ints:
        return lowest_passing(ladder, ladder.rungs.logits >= self.floor)

    def values(self, ladder: Ladder, rungs: Ints, is_met: Bools) -> Floats:
        return np.where(is_met, 0.0, 1.0)
