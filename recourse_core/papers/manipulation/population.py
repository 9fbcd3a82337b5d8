"""Labelled people as a network sees them: movable coordinates first, then the fixed inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.papers.searches.relaxed_problem import Terrain
from recourse_core.papers.searches.slopes import LayerSlopes

Layers = Sequence[tuple[Floats, Floats]]
"""A tanh network: each layer's matrix, shape (inputs, outputs), and its bias."""


@dataclass(frozen=True)
class Population:
    terrain: Terrain
    """Their movable coordinates and limits. Its model is replaced by `under`."""
    fixed: Floats
    favourable: Bools
    protected: Bools

    def __len__(self) -> int:
        return len(self.fixed)

    @property
    def inputs(self) -> Floats:
        return np.hstack([self.terrain.origins, self.fixed])

    def take(self, people: Ints) -> Self:
        own = {
            name: getattr(self.terrain, name)[people]
            for name in ("origins", "low", "high", "targets", "seeds", "prices")
        }
        return type(self)(
            replace(self.terrain, **own), self.fixed[people], self.favourable[people], self.protected[people]
        )

    def under(self, layers: Layers) -> Terrain:
        """What a search for these people moves over, when `layers` judges them."""
        width = self.terrain.origins.shape[1]
        (first, bias) = layers[0]
        later = layers[1:]
        matrices = [first[:width], *(matrix for matrix, _ in later)]
        slopes = LayerSlopes(self.fixed @ first[width:] + bias, matrices, [bias for _, bias in later], "tanh")
        return replace(self.terrain, slopes=slopes)

    def accepted_by(self, layers: Layers) -> Bools:
        return self.under(layers).slopes.logits(self.terrain.origins, np.arange(len(self))) >= self.terrain.targets

    def shifted(self, key: Floats) -> Self:
        """Everyone at x + key, as far as their limits allow. A level that the key marks with 1 is switched to."""
        terrain = self.terrain
        moved = terrain.origins + np.where(terrain.numbers, key, 2 * np.rint(key))
        moved = np.where(terrain.numbers, np.clip(moved, terrain.low, terrain.high), moved * terrain.high)
        origins = terrain.snapped(moved.astype(terrain.origins.dtype), np.arange(len(self)))
        return replace(self, terrain=replace(terrain, origins=origins))

    def costs(self, points: Floats) -> Floats:
        """Wachter's distance from each person to their row of `points`."""
        terrain = self.terrain
        return (np.abs(points - terrain.origins) * terrain.prices / terrain.mads).sum(axis=1)
