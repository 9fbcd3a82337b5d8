"""The one interface through which searches see a model."""

from typing import Protocol

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows

# Scores of exactly 0 and 1 become finite log-odds.
CERTAINTY = 1e-15
# Log-odds by which advice must clear the threshold where a model computes in single precision.
SINGLE_PRECISION_MARGIN = 2e-5


class Surface(Protocol):
    """A model's log-odds of the favourable outcome, around a batch of people."""

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        """For each person in `indices`, with the schema's `columns` set to that row of `points`. NaN if unscorable."""


class SmoothSurface(Surface, Protocol):
    def linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The logits, and their slopes: one for each number of `columns`, and one for each level of a category."""


class Scorer(Protocol):
    @property
    def margin(self) -> float:
        """The log-odds that rounding may cost."""

    @property
    def is_smooth(self) -> bool:
        """Whether `around` gives a `SmoothSurface`."""

    def around(self, rows: Rows) -> Surface: ...


def factual_logits(surface: Surface, indices: Ints) -> Floats:
    return surface.logits(indices, np.empty(0, dtype=np.int64), np.empty((len(indices), 0)))


def logits_of(scorer: Scorer, rows: Rows) -> Floats:
    return factual_logits(scorer.around(rows), np.arange(len(rows)))


def logit(score: Floats | float) -> Floats:
    score = np.clip(score, CERTAINTY, 1 - CERTAINTY)
    return np.log(score / (1 - score))


def sigmoid(logits: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))
