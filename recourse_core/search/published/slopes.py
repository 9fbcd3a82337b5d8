"""Log-odds and their gradients for many points at once, independent of who else is in the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from recourse_core.arrays import Floats, Ints

# Matrix products round differently with their shape, so every product here has this many rows.
BLOCK = 64
# Activations of one pass stay in the second-level cache.
PASS_FLOATS = 120_000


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
    def _transposed(self) -> list[Floats]:
        return [np.ascontiguousarray(matrix.T) for matrix in self.weights]

    def _run(self, points: Floats, people: Ints, gradients: Floats | None) -> Floats:
        logits = np.empty(len(points), dtype=self.shares.dtype)
        size = max(PASS_FLOATS // sum(layer.shape[1] for layer in self.weights) // BLOCK, 2) * BLOCK
        for start in range(0, len(points), size):
            rows = slice(start, start + size)
            count = len(logits[rows])
            outputs = self._forward(points[rows], people[rows])
            logits[rows] = outputs[-1][:count, 0]
            if gradients is not None:
                gradients[rows] = self._backward(outputs)[:count]
        return logits

    def _forward(self, points: Floats, people: Ints) -> list[Floats]:
        count = len(points)
        padded = np.zeros((-(-count // BLOCK) * BLOCK, points.shape[1]), dtype=self.shares.dtype)
        padded[:count] = points
        outputs = [_product(padded, self.weights[0])]
        offsets, rows = self.shares, people
        for weights, bias in zip(self.weights[1:], self.biases, strict=True):
            (_add_then_tanh if self.activation == "tanh" else _add_then_relu)(outputs[-1], offsets, rows)
            outputs.append(_product(outputs[-1], weights))
            offsets, rows = bias[None], np.zeros(count, dtype=people.dtype)
        outputs[-1][:count] += offsets[rows]
        return outputs

    def _backward(self, outputs: list[Floats]) -> Floats:
        """The gradients. A linear model has one row of them for everyone."""
        upstream = self.weights[-1].T
        for layer in range(len(self.weights) - 2, -1, -1):
            _through_activation(outputs[layer], upstream, self.activation == "tanh")
            upstream = _product(outputs[layer], self._transposed[layer])
        return upstream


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


def _product(rows: Floats, matrix: Floats) -> Floats:
    return (rows.reshape(-1, BLOCK, rows.shape[1]) @ matrix).reshape(len(rows), -1)


@njit(cache=True, nogil=True)
def _add_then_relu(values: Floats, offsets: Floats, rows: Ints) -> None:
    zero = values.dtype.type(0)
    for i in range(len(rows)):
        row, offset = values[i], offsets[rows[i]]
        for j in range(len(row)):
            row[j] = max(row[j] + offset[j], zero)


@njit(cache=True, nogil=True, error_model="numpy")
def _add_then_tanh(values: Floats, offsets: Floats, rows: Ints) -> None:
    """Lambert's continued fraction at half the angle, then doubled: within 4e-7, and it vectorises, as libm does not."""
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
