"""Log-odds and their gradients for many points at once, independent of who else is in the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import compiler
from recourse_core.models.layers import Layers, widened
from recourse_core.products import TILE_ROWS, packed, padded, product


class LayerSlopes:
    """A linear model or a ReLU or tanh network. The fixed columns' share of the first layer is computed once.

    `shares` is each person's first-layer input with every movable coordinate at zero. `weights` holds each layer's
    matrix, shape (inputs, outputs), the first for the movable coordinates only. `biases` are those of later layers.
    """

    def __init__(self, shares: Floats, weights: Sequence[Floats], biases: Sequence[Floats], activation: str) -> None:
        self.shares = widened(shares)
        self.entry = weights[0]
        self._forward, self._backward = packed(self.entry), packed(self.entry.T)
        self._later = Layers(weights[1:], biases, activation) if len(weights) > 1 else None

    def logits(self, points: Floats, people: Ints) -> Floats:
        return self._run(points, people, None)

    def logits_and_gradients(self, points: Floats, people: Ints) -> tuple[Floats, Floats]:
        gradients = np.empty(points.shape, dtype=self.entry.dtype)
        return self._run(points, people, gradients), gradients

    def _run(self, points: Floats, people: Ints, gradients: Floats | None) -> Floats:
        if self._later is None:
            if gradients is not None:
                gradients[:] = self.entry.T
            return _first_inputs(points, people, self._forward, self.shares)[: len(points), 0].copy()
        logits = np.empty(len(points), dtype=self.entry.dtype)
        for start in range(0, len(points), self._later.pass_rows):
            rows = slice(start, start + self._later.pass_rows)
            count = len(people[rows])
            found, outputs = self._later.run(_first_inputs(points[rows], people[rows], self._forward, self.shares))
            logits[rows] = found[:count, 0]
            if gradients is not None:
                gradients[rows] = product(self._later.gradients(outputs), self._backward)[:count, : points.shape[1]]
        return logits


def _first_inputs(points: Floats, people: Ints, panels: Floats, shares: Floats) -> Floats:
    whole_tiles = np.zeros((padded(len(points), TILE_ROWS), points.shape[1]), dtype=panels.dtype)
    whole_tiles[: len(points)] = points
    inputs = product(whole_tiles, panels)
    _add_rows(inputs, shares, people)
    return inputs


@compiler()
def _add_rows(values: Floats, table: Floats, rows: Ints) -> None:
    for i in range(len(rows)):
        row = values[i]
        added = table[rows[i]]
        for j in range(len(row)):
            row[j] += added[j]


@dataclass(frozen=True)
class DifferenceSlopes:
    """Any model, by central differences. A wide `spread` lets the search feel the steps of a tree ensemble."""

    logits: Callable[[Floats, Ints], Floats]
    spread: Floats
    """How far to look each way, for each coordinate."""

    def logits_and_gradients(self, points: Floats, people: Ints) -> tuple[Floats, Floats]:
        count, width = points.shape
        probes = np.vstack([np.zeros(width), np.diag(self.spread), -np.diag(self.spread)])
        around = (points[:, None] + probes).reshape(-1, width)
        logits = self.logits(around, np.repeat(people, len(probes))).reshape(count, -1)
        return logits[:, 0], np.nan_to_num(logits[:, 1 : width + 1] - logits[:, width + 1 :]) / (2 * self.spread)
