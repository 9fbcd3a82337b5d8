"""ROAR (Upadhyay, Joshi and Lakkaraju 2021): the cheapest advice that every weight vector in a box accepts."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from recourse_core.arrays import Floats, Ints
from recourse_core.papers.robust_recourse.baselines.backoff import BackOff
from recourse_core.papers.robust_recourse.baselines.surrogate import Lines, Surrogated, cheapest_on
from recourse_core.search.task import Proposal, SearchTask


class Roar(Surrogated, BackOff):
    radius: float = Field(0.1, ge=0)
    """How far the bias, and each weight on a standardised number or a level, may move."""

    def solve_linear(self, task: SearchTask, lines: Lines) -> Proposal:
        return self.backing_off(
            task, lambda part, strength: cheapest_on(part, _WorstWeights(lines, strength * self.radius))
        )


@dataclass(frozen=True)
class _WorstWeights:
    """w.x + b - radius (|x|_1 + 1)."""

    lines: Lines
    radius: float

    def _worst(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        features = self.lines.features(indices, columns, points)
        return self.lines.logits(indices, columns, points) - self.radius * np.abs(features).sum(axis=1), features

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        return self._worst(indices, columns, points)[0]

    def linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        layout = self.lines.layout
        (logits, features) = self._worst(indices, columns, points)
        # A switch of level leaves the norm as it is.
        outward = np.sign(features.take(layout.slots, axis=1)) * layout.scales * layout.is_number
        return logits, self.lines.slopes[indices] - self.radius * outward
