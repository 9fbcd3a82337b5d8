"""Log-odds and their gradients for many points at once, independent of who else is in the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from recourse_core.arrays import Floats, Ints
from recourse_core.products import TILE_COLUMNS, TILE_ROWS, packed, padded, product

# Activations of one pass stay in the second-level cache.
PASS_FLOATS = 60_000


@dataclass(frozen=True)
class LayerSlopes:
    """A linear model or a ReLU or tanh network. The fixed columns' share of the first layer is computed once."""

    shares: Floats
    """Each person's first-layer input, with every movable coordinate at zero."""
    weights: Sequence[Floats]
    """Each layer's matrix, shape (inputs, outputs). The first holds the movable coordinates only."""
    biases: Sequence[Floats]
    """The biases of the layers after the first."""
    activation: str

    def logits(self, points: Floats, people: Ints) -> Floats:
        return self._run(points, people, None)

    def logits_and_gradients(self, points: Floats, people: Ints) -> tuple[Floats, Floats]:
        gradients = np.empty(points.shape, dtype=self.shares.dtype)
        return self._run(points, people, gradients), gradients

    @cached_property
    def _layers(self) -> list["_Layer"]:
        offsets = [self.shares, *(bias[None] for bias in self.biases)]
        return [_Layer(*pair) for pair in zip(self.weights, offsets, strict=True)]

    def _run(self, points: Floats, people: Ints, gradients: Floats | None) -> Floats:
        logits = np.empty(len(points), dtype=self.shares.dtype)
        size = padded(PASS_FLOATS // sum(layer.offsets.shape[1] for layer in self._layers) + 1, TILE_ROWS)
        for start in range(0, len(points), size):
            rows = slice(start, start + size)
            logits[rows], outputs = self._forward(points[rows], people[rows])
            if gradients is not None:
                gradients[rows] = self._backward(outputs)[: len(people[rows]), : points.shape[1]]
        return logits

    def _forward(self, points: Floats, people: Ints) -> tuple[Floats, list[Floats]]:
        """The log-odds, and each hidden layer's outputs."""
        values = np.zeros((padded(len(points), TILE_ROWS), points.shape[1]), dtype=self.shares.dtype)
        values[: len(points)] = points
        outputs, rows, alike = [], people, np.zeros_like(people)
        for layer in self._layers[:-1]:
            values = product(values, layer.forward)
            (_add_then_tanh if self.activation == "tanh" else _add_then_relu)(values, layer.offsets, rows)
            outputs.append(values)
            rows = alike
        last = self._layers[-1]
        return product(values, last.forward)[: len(points), 0] + last.offsets[rows, 0], outputs

    def _backward(self, outputs: list[Floats]) -> Floats:
        """The gradients. A linear model has one row of them for everyone."""
        upstream = self._layers[-1].backward.reshape(1, -1)
        for layer, values in zip(self._layers[-2::-1], outputs[::-1], strict=True):
            _through_activation(values, upstream, self.activation == "tanh")
            upstream = product(values, layer.backward)
        return upstream


class _Layer:
    def __init__(self, matrix: Floats, offsets: Floats) -> None:
        self.forward, self.backward = packed(matrix), packed(matrix.T)
        self.offsets = np.pad(offsets, ((0, 0), (0, padded(offsets.shape[1], TILE_COLUMNS) - offsets.shape[1])))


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
        return logits[:, 0], (logits[:, 1 : width + 1] - logits[:, width + 1 :]) / (2 * self.spread)


@njit(cache=True, nogil=True)
def _add_then_relu(values: Floats, offsets: Floats, rows: Ints) -> None:
    zero = values.dtype.type(0)
    for i in range(len(rows)):
        row, offset = values[i], offsets[rows[i]]
        for j in range(len(row)):
            row[j] = max(row[j] + offset[j], zero)


@njit(cache=True, nogil=True, error_model="numpy")
def _add_then_tanh(values: Floats, offsets: Floats, rows: Ints) -> None:
    """Lambert's continued fraction at half the angle, then doubled. Within 4e-7, and unlike libm it vectorises."""
    real = values.dtype.type
    for i in range(len(rows)):
        row, offset = values[i], offsets[rows[i]]
        for j in range(len(row)):
            x = min(max((row[j] + offset[j]) * real(0.5), real(-4.8)), real(4.8))
            s = x * x
            top = x * (real(135135) + s * (real(17325) + s * (real(378) + s)))
            bottom = real(135135) + s * (real(62370) + s * (real(3150) + s * real(28)))
            row[j] = real(2) * top * bottom / (top * top + bottom * bottom)


@njit(cache=True, nogil=True)
def _through_activation(outputs: Floats, upstream: Floats, tanh: bool) -> None:
    """Overwrites a layer's outputs with the gradient at its inputs. `upstream` may be one row for everyone."""
    zero, one = outputs.dtype.type(0), outputs.dtype.type(1)
    for i in range(len(outputs)):
        row, above = outputs[i], upstream[i if len(upstream) > 1 else 0]
        if tanh:
            for j in range(len(row)):
                row[j] = above[j] * (one - row[j] * row[j])
        else:
            for j in range(len(row)):
                row[j] = above[j] * (one if row[j] > zero else zero)
