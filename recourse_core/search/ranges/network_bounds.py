"""Bounds on networks over a box, by affine arithmetic.

Each unit is held as a linear function of the varying columns, give or take an error. Plain intervals would forget that
units move together, and would certify next to nothing around advice that only just reaches the threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, internal
from recourse_core.data.schema import Schema
from recourse_core.models.network import Network
from recourse_core.search.ranges.model_box import ModelBox, Varying

# The rows of a layer's affine forms: its units at the middle of the box, their errors, and then for each varying
# column how far they move from the middle to its end.
MIDDLE = 0
ERROR = 1
FIRST_SLOPE = 2


class NetworkHeads(NamedTuple):
    """Networks of one shape. The first four arrays have an entry for each."""

    tables: Floats
    first_biases: Floats
    """As in `Network`."""
    weights: Floats
    biases: Floats
    """Those of the later layers, flattened and joined."""
    widths: Ints
    """The units of each layer, down to the one output."""
    is_tanh: bool
    first_slots: Ints
    is_number: Bools
    means: Floats
    spreads: Floats

    @classmethod
    def of(cls, networks: Sequence[Network], schema: Schema) -> "NetworkHeads":
        def joined(arrays: Sequence[Floats]) -> Floats:
            return np.concatenate([array.ravel() for array in arrays])

        return cls(
            tables=np.array([network.table for network in networks], dtype=float),
            first_biases=np.array([network.bias for network in networks], dtype=float),
            weights=np.array([joined(network.weights) for network in networks], dtype=float),
            biases=np.array([joined(network.biases) for network in networks], dtype=float),
            widths=np.array([*(len(layer) for layer in networks[0].weights), 1]),
            is_tanh=networks[0].activation == "tanh",
            first_slots=schema.first_slots,
            is_number=schema.is_number,
            means=schema.means,
            spreads=schema.spreads,
        )


class NetworkBounds(NamedTuple):
    heads: NetworkHeads
    constants: Floats
    """What the columns that do not vary add to each head's first layer."""
    forms: Floats
    """Room for the affine forms of two layers."""

    @classmethod
    def of(cls, heads: NetworkHeads, most_varying: int) -> "NetworkBounds":
        return cls(heads, heads.first_biases.copy(), np.zeros((2, FIRST_SLOPE + most_varying, heads.widths.max())))


@internal
def add_constant_inputs(networks: NetworkBounds, box: ModelBox, varying: Varying) -> None:
    heads = networks.heads
    for head, constants in enumerate(networks.constants):
        constants[:] = 0
        _add_multiple(constants, 1.0, heads.first_biases[head])
        for position in varying.others:
            value = box.low[position]
            slot = heads.first_slots[position]
            amount = 1.0
            if value != value:
                slot = heads.first_slots[position + 1] - 1
            elif heads.is_number[position]:
                amount = (value - heads.means[position]) / heads.spreads[position]
            else:
                slot += int(value)
            _add_multiple(constants, amount, heads.tables[head, slot])


@internal
def bound_networks(networks: NetworkBounds, box: ModelBox, varying: Varying) -> None:
    heads = networks.heads
    for head in range(len(box.lower)):
        rows = _first_layer(networks, head, box, varying)
        first_weight = 0
        first_bias = 0
        for layer in range(len(heads.widths) - 1):
            inputs = networks.forms[layer % 2, :rows]
            outputs = networks.forms[1 - layer % 2, :rows]
            width = heads.widths[layer + 1]
            outputs[:] = 0
            _add_multiple(outputs[MIDDLE], 1.0, heads.biases[head, first_bias : first_bias + width])
            for unit in range(heads.widths[layer]):
                if _activate(inputs, unit, heads.is_tanh):
                    _feed(inputs, unit, heads.weights[head, first_weight : first_weight + width], outputs)
                first_weight += width
            first_bias += width
        output = networks.forms[(len(heads.widths) - 1) % 2, :rows]
        box.lower[head] = output[MIDDLE, 0] - _radius(output, 0)
        box.upper[head] = output[MIDDLE, 0] + _radius(output, 0)


@inlined
def _first_layer(networks: NetworkBounds, head: int, box: ModelBox, varying: Varying) -> int:
    """Writes its forms, and gives their number of rows."""
    heads = networks.heads
    forms = networks.forms[0]
    forms[: FIRST_SLOPE + len(varying.positions)] = 0
    _add_multiple(forms[MIDDLE], 1.0, networks.constants[head])
    rows = FIRST_SLOPE
    for position in varying.positions:
        slopes = heads.tables[head, heads.first_slots[position]]
        half_width = (box.high[position] - box.low[position]) / 2
        middle = box.low[position] + half_width
        _add_multiple(forms[MIDDLE], (middle - heads.means[position]) / heads.spreads[position], slopes)
        if half_width:
            _add_multiple(forms[rows], half_width / heads.spreads[position], slopes)
            rows += 1
    return rows


@inlined
def _activate(forms: Floats, unit: int, is_tanh: bool) -> bool:
    """Replaces the activation by its chord over the unit's range, and adds their largest gap to the error.

    Gives False for a unit that is 0 all over the box.
    """
    radius = _radius(forms, unit)
    low = forms[MIDDLE, unit] - radius
    high = forms[MIDDLE, unit] + radius
    if is_tanh:
        at_low = np.tanh(low)
        slope = min(max((np.tanh(high) - at_low) / (high - low), 0.0), 1.0) if high > low else 0.0
        # The gap to a line is extreme at the ends, or where tanh has the line's slope.
        tangent = np.arctanh(np.sqrt(1 - slope))
        least = most = at_low - slope * low
        for place in (-tangent, tangent, high):
            if low < place <= high:
                gap = np.tanh(place) - slope * place
                least = min(least, gap)
                most = max(most, gap)
    elif high <= 0 or low >= 0:
        return high > 0
    else:
        slope = high / (high - low)
        least = 0.0
        most = -slope * low
    for row in range(len(forms)):
        forms[row, unit] *= slope
    forms[MIDDLE, unit] += (most + least) / 2
    forms[ERROR, unit] += (most - least) / 2
    return True


@inlined
def _feed(inputs: Floats, unit: int, weights: Floats, outputs: Floats) -> None:
    """Adds what one unit gives to the next layer."""
    for row in range(len(inputs)):
        amount = inputs[row, unit]
        if row != ERROR:
            for output in range(len(weights)):
                outputs[row, output] += amount * weights[output]
        elif amount:
            for output in range(len(weights)):
                outputs[row, output] += amount * abs(weights[output])


@inlined
def _radius(forms: Floats, unit: int) -> float:
    radius = 0.0
    for row in range(ERROR, len(forms)):
        radius += abs(forms[row, unit])
    return radius


@inlined
def _add_multiple(total: Floats, amount: float, values: Floats) -> None:
    for at in range(len(values)):
        total[at] += amount * values[at]
