"""A network from its first layer's inputs onward, forward and backward."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.compiled import compiler, inlined, kernel, part_of_kernels
from recourse_core.products import TILE_COLUMNS, TILE_ROWS, packed, padded, product

# Sums may be reordered, the same way for every row, but NaN must survive.
ROW_WISE = {"reassoc", "contract", "nsz"}
vectorised = part_of_kernels(error_model="numpy", _nrt=False, fastmath=ROW_WISE, forceinline=True)
"""Like `inlined`, for a function with sums over a layer's units."""
# A layer's activations in one pass stay in the second-level cache.
PASS_FLOATS = 50_000


def widened(array: Floats) -> Floats:
    """`array` with zeros up to a whole number of tiles in its last axis."""
    spare = padded(array.shape[-1], TILE_COLUMNS) - array.shape[-1]
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, spare)])


class Layers:
    """The layers after the first, each `(inputs, outputs)`, in the weights' precision.

    Several outputs are those of networks with one hidden layer, side by side: each reads its own block of units.
    """

    def __init__(self, weights: Sequence[Floats], biases: Sequence[Floats], activation: str) -> None:
        self.is_tanh = activation == "tanh"
        self.forward = [packed(matrix) for matrix in weights[:-1]]
        self.backward = [packed(matrix.T) for matrix in weights[:-1]]
        self.last = np.ascontiguousarray(widened(weights[-1].T))
        self.last_bias = biases[-1].astype(float)
        first_bias = np.zeros(len(weights[0]) if self.forward else self.last.size, dtype=self.last.dtype)
        self.biases = [widened(bias) for bias in (first_bias, *biases[:-1])]
        self.pass_rows = padded(PASS_FLOATS // max(map(len, self.biases)) + 1, TILE_ROWS)

    def run(self, inputs: Floats) -> tuple[Floats, list[Floats]]:
        """A column of log-odds for each output, and each hidden layer's outputs. `inputs` has whole tiles, and is
        overwritten."""
        outputs = [inputs]
        _activate(inputs, self.biases[0], self.is_tanh)
        for panels, bias in zip(self.forward, self.biases[1:], strict=True):
            outputs.append(product(outputs[-1], panels))
            _activate(outputs[-1], bias, self.is_tanh)
        return _read_out(outputs[-1], self.last, self.last_bias), outputs

    def gradients(self, outputs: list[Floats]) -> Floats:
        """The gradient at the first layer's inputs, given what `run` returned, which is overwritten."""
        _through_activation(outputs[-1], self.last.reshape(1, -1), self.is_tanh)
        for layer in reversed(range(len(self.backward))):
            _through_activation(outputs[layer], product(outputs[layer + 1], self.backward[layer]), self.is_tanh)
        return outputs[0]


@inlined
def fast_tanh(value: Any, real: Any) -> Any:
    """Lambert's continued fraction at half the angle, then doubled. Within 4e-7, and unlike libm it vectorises."""
    x = value * real(0.5)
    x = real(4.8) if x > real(4.8) else real(-4.8) if x < real(-4.8) else x
    s = x * x
    top = x * (real(135135) + s * (real(17325) + s * (real(378) + s)))
    bottom = real(135135) + s * (real(62370) + s * (real(3150) + s * real(28)))
    return real(2) * top * bottom / (top * top + bottom * bottom)


@kernel
def _activate(values: Floats, bias: Floats, is_tanh: bool) -> None:
    real = values.dtype.type
    for i in range(len(values)):
        if is_tanh:
            for j in range(len(bias)):
                values[i, j] = fast_tanh(values[i, j] + bias[j], real)
        else:
            for j in range(len(bias)):
                x = values[i, j] + bias[j]
                values[i, j] = real(0) if x < real(0) else x


@compiler(fastmath=ROW_WISE)
def _read_out(values: Floats, weights: Floats, biases: Floats) -> Floats:
    outputs, units = weights.shape
    logits = np.empty((len(values), outputs))
    blocks = values.reshape(len(values), outputs, units)
    for i in range(len(values)):
        for output in range(outputs):
            total = values.dtype.type(0)
            for j in range(units):
                total += blocks[i, output, j] * weights[output, j]
            logits[i, output] = total + biases[output]
    return logits


@kernel
def _through_activation(outputs: Floats, upstream: Floats, is_tanh: bool) -> None:
    """Overwrites a layer's outputs with the gradient at its inputs. `upstream` may be one row for everyone."""
    zero = outputs.dtype.type(0)
    one = outputs.dtype.type(1)
    for i in range(len(outputs)):
        above = i if len(upstream) > 1 else 0
        if is_tanh:
            for j in range(outputs.shape[1]):
                outputs[i, j] = upstream[above, j] * (one - outputs[i, j] * outputs[i, j])
        else:
            for j in range(outputs.shape[1]):
                outputs[i, j] = upstream[above, j] * (one if outputs[i, j] > zero else zero)
