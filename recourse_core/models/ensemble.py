"""Many models that score the same points, as refits do."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.models.network import Network, NetworkSurface, side_by_side
from recourse_core.models.scorer import Scorer

# First-layer units in a stack: one person's inputs, and the rows that change them, stay in the first-level cache.
STACK_UNITS = 700


@dataclass(frozen=True)
class Ensemble:
    """Small networks and linear models stand side by side in `parts`, so that one call scores many."""

    parts: Sequence[Scorer]

    @classmethod
    def of(cls, models: Sequence[Any]) -> "Ensemble":
        parts: list[Scorer] = []
        for shape, alike in groupby(models, _shape):
            group = list(alike)
            if shape is None:
                parts += group
            else:
                stacks = math.ceil(len(group) * len(group[0].bias) / STACK_UNITS)
                size = math.ceil(len(group) / stacks)
                parts += [side_by_side(group[at : at + size]) for at in range(0, len(group), size)]
        return cls(parts)

    def around(self, rows: Rows, offsets: Floats | None = None) -> "EnsembleSurface":
        return EnsembleSurface([part.around(rows) for part in self.parts], offsets)


def _shape(model: Scorer) -> Hashable:
    """What models must share to stand side by side. None for one that cannot."""
    if not isinstance(model, Network) or len(model.weights) > 1:
        return None
    return model.table.shape, model.table.dtype, len(model.weights), model.activation


@dataclass(frozen=True)
class EnsembleSurface:
    """Log-odds have a row for each point and a column for each model."""

    surfaces: Sequence[Any]
    offsets: Floats | None
    """What to add for each person."""

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        parts = [
            each.each_logits(indices, columns, points)
            if isinstance(each, NetworkSurface)
            else each.logits(indices, columns, points)[:, None]
            for each in self.surfaces
        ]
        logits = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return logits if self.offsets is None else logits + self.offsets[indices, None]
