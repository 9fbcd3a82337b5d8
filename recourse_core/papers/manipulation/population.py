"""Labelled people as a network sees them: movable coordinates first, then the fixed inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem, prototype_sample
from recourse_core.papers.searches.slopes import LayerSlopes

Layers = Sequence[tuple[Floats, Floats]]
"""A tanh network: each layer's matrix, shape (inputs, outputs), and its bias."""


@dataclass(frozen=True)
class Population:
    relaxed_problem: RelaxedProblem
    """Their movable coordinates and limits. Its model is replaced by `under`."""
    fixed: Floats
    favourable: Bools
    protected: Bools

    def __len__(self) -> int:
        return len(self.fixed)

    @property
    def inputs(self) -> Floats:
        return np.hstack([self.relaxed_problem.origins, self.fixed])

    def take(self, people: Ints) -> Self:
        own = {
            name: getattr(self.relaxed_problem, name)[people]
            for name in ("origins", "low", "high", "targets", "seeds", "prices")
        }
        return type(self)(
            replace(self.relaxed_problem, **own), self.fixed[people], self.favourable[people], self.protected[people]
        )

    def under(self, layers: Layers) -> RelaxedProblem:
        """What a search for these people moves over, when `layers` judges them."""
        width = self.relaxed_problem.origins.shape[1]
        (first, bias) = layers[0]
        later = layers[1:]
        matrices = [first[:width], *(matrix for matrix, _ in later)]
        slopes = LayerSlopes(self.fixed @ first[width:] + bias, matrices, [bias for _, bias in later], "tanh")
        return replace(self.relaxed_problem, slopes=slopes)

    def accepted_by(self, layers: Layers) -> Bools:
        return (
            self.under(layers).slopes.logits(self.relaxed_problem.origins, np.arange(len(self)))
            >= self.relaxed_problem.targets
        )

    def prototypes(self, layers: Layers) -> Floats:
        """The sample of accepted rows that searches start from or are drawn to."""
        return prototype_sample(self.relaxed_problem.origins[self.accepted_by(layers)])

    def shifted(self, key: Floats) -> Self:
        """Everyone at x + key, as far as their limits allow. A level that the key marks with 1 is switched to."""
        relaxed_problem = self.relaxed_problem
        moved = relaxed_problem.origins + np.where(relaxed_problem.numbers, key, 2 * np.rint(key))
        moved = np.where(
            relaxed_problem.numbers,
            np.clip(moved, relaxed_problem.low, relaxed_problem.high),
            moved * relaxed_problem.high,
        )
        origins = relaxed_problem.snapped(moved.astype(relaxed_problem.origins.dtype), np.arange(len(self)))
        return replace(self, relaxed_problem=replace(relaxed_problem, origins=origins))
