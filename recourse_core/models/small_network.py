"""A small network, packed so that compiled code can score one point at a time.

A change in one column adds a multiple of one row to the first layer's inputs. For a layer of 50 units, scoring such a
change takes a few nanoseconds, which is less than it would take to write the changed row down.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel, part_of_kernels
from recourse_core.models.layers import ROW_WISE, fast_tanh, vectorised, widened
from recourse_core.models.unit_sums import next_tile, relu_sum
from recourse_core.products import TILE_COLUMNS, packed

# Past this many weights between hidden layers, matrix products over many points are faster.
MOST_HIDDEN_WEIGHTS = 3_500
_ZERO = np.float32(0)

_not_inlined = part_of_kernels(error_model="numpy", _nrt=False, fastmath=ROW_WISE)


class SmallNetwork(NamedTuple):
    """The layers after the first, in single precision, each filled up with zeros to whole tiles of units."""

    hidden: Floats
    """For each tile of each further hidden layer, its biases and then its weights for each input, all joined."""
    widths: Ints
    """The units of each hidden layer."""
    last: Floats
    last_bias: float
    is_tanh: bool

    @classmethod
    def of(cls, weights: Sequence[Floats], biases: Sequence[Floats], activation: str) -> "SmallNetwork | None":
        """None for a linear model, a large network, or one with several outputs."""
        if not weights or weights[-1].shape[1] > 1 or sum(each.size for each in weights[:-1]) > MOST_HIDDEN_WEIGHTS:
            return None
        layers = zip(weights[:-1], biases[:-1], strict=True)
        tiles = [packed(np.vstack([bias, widened(matrix.T).T])).ravel() for matrix, bias in layers]
        return cls(
            hidden=np.concatenate([np.empty(0), *tiles]).astype(np.float32),
            widths=np.array([widened(matrix.T).shape[1] for matrix in weights]),
            last=widened(weights[-1][:, 0]).astype(np.float32),
            last_bias=float(biases[-1][0]),
            is_tanh=activation == "tanh",
        )


@kernel
def network_units(network: SmallNetwork, rows: int) -> Floats:
    """Room for `logit_after`, which needs three rows."""
    widest = 0
    for units in network.widths:
        widest = max(widest, units)
    return np.zeros((rows, widest), dtype=np.float32)


@vectorised
def logit_after(network: SmallNetwork, units: Floats, rows: Floats, row: int, amount: float) -> float:
    """The log-odds once `amount` times `rows[row]` is added to the first layer's inputs.

    `units` has those inputs in its first row, and two more rows of room. It is as wide as the widest layer.
    """
    if network.is_tanh or len(network.widths) > 1:
        return _through_layers(network, units, rows, row, amount)
    return float(relu_sum(units, rows, row, np.float32(amount), network.last) + network.last_bias)  # type: ignore[call-arg]


@vectorised
def add_to_inputs(units: Floats, rows: Floats, row: int, amount: float) -> None:
    size = np.float32(amount)
    at = np.uint64(row)
    for unit in range(np.uint64(rows.shape[1])):
        units[0, unit] += size * rows[at, unit]


@_not_inlined
def _through_layers(network: SmallNetwork, units: Floats, rows: Floats, row: int, amount: float) -> float:
    size = np.float32(amount)
    inputs = units[1]
    outputs = units[2]
    for unit in range(np.uint64(rows.shape[1])):
        inputs[unit] = units[0, unit] + size * rows[np.uint64(row), unit]
    first = 0
    for layer in range(len(network.widths)):
        width = np.uint64(network.widths[layer])
        if network.is_tanh:
            for unit in range(width):
                inputs[unit] = fast_tanh(inputs[unit], np.float32)
        else:
            for unit in range(width):
                inputs[unit] = _ZERO if inputs[unit] < _ZERO else inputs[unit]
        if layer + 1 < len(network.widths):
            for output in range(0, network.widths[layer + 1], TILE_COLUMNS):
                next_tile(inputs, network.widths[layer], network.hidden, first, outputs, output)  # type: ignore[call-arg]
                first += (network.widths[layer] + 1) * TILE_COLUMNS
            inputs, outputs = outputs, inputs
    total = _ZERO
    for unit in range(np.uint64(len(network.last))):
        total += network.last[unit] * inputs[unit]
    return float(total + network.last_bias)
