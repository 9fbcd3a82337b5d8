"""Bounds on networks over a box, by affine arithmetic.

Each unit is held as a linear function of the varying columns, give or take an error. Plain intervals would forget that
units move together, and would certify next to nothing around advice that only just reaches the threshold.

With one hidden layer there is a second lower bound, from the least and the greatest slope in each column. Where no
slope changes sign within the box it is exact, and so most boxes need no cut.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import internal
from recourse_core.data.schema import Schema
from recourse_core.models.layers import vectorised
from recourse_core.models.network import Network
from recourse_core.search.ranges.model_box import ModelBox, Varying

# The rows of a layer's affine forms: its units at the middle of the box, their errors, and then for each varying
# column how far they move from the middle to its end.
MIDDLE = 0
ERROR = 1
FIRST_SLOPE = 2
# The rows of what is known of each unit of a layer: how far its input can be from the middle, the line that stands in
# for its activation and that line's error, the activation's least and greatest slope, and its input at one corner.
RADIUS, LINE_SLOPE, LINE_OFFSET, LINE_ERROR, LEAST_SLOPE, MOST_SLOPE, AT_CORNER = range(7)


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
    units: Floats
    """Room for the rows from `RADIUS` on."""

    @classmethod
    def of(cls, heads: NetworkHeads, most_varying: int) -> "NetworkBounds":
        widest = heads.widths.max()
        forms = np.zeros((2, FIRST_SLOPE + most_varying, widest))
        return cls(heads, heads.first_biases.copy(), forms, np.zeros((AT_CORNER + 1, widest)))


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


@vectorised
def bound_networks(networks: NetworkBounds, box: ModelBox, varying: Varying) -> None:
    heads = networks.heads
    units = networks.units
    last_layer = len(heads.widths) - 2
    for head in range(len(box.lower)):
        rows = _first_layer(networks, head, box, varying)
        weights = heads.weights[head]
        biases = heads.biases[head]
        for layer in range(last_layer + 1):
            forms = networks.forms[layer % 2, :rows]
            count = np.uint64(heads.widths[layer])
            _fit_lines(forms, units, count, heads.is_tanh)
            if layer < last_layer:
                width = heads.widths[layer + 1]
                _feed(forms, units, count, weights, biases[:width], networks.forms[1 - layer % 2, :rows])
                weights = weights[heads.widths[layer] * width :]
                biases = biases[width:]
                continue
            middle, radius = _read_out(forms, units, count, weights)
            box.lower[head] = biases[0] + middle - radius
            box.upper[head] = biases[0] + middle + radius
            # The lowest total lies on the face that the settled columns lead down to, where bounds are tighter.
            for _ in range(rows - FIRST_SLOPE if last_layer == 0 else 0):
                lowest, is_worth_repeating = _lowest_by_slopes(
                    forms, units, count, weights, heads.is_tanh, box, varying
                )
                if biases[0] + lowest > box.lower[head]:
                    box.lower[head] = biases[0] + lowest
                if not is_worth_repeating:
                    break
                _fit_lines(forms, units, count, heads.is_tanh)
                middle, radius = _read_out(forms, units, count, weights)
                if biases[0] + middle - radius > box.lower[head]:
                    box.lower[head] = biases[0] + middle - radius


@vectorised
def _first_layer(networks: NetworkBounds, head: int, box: ModelBox, varying: Varying) -> int:
    """Writes its forms, and gives their number of rows."""
    heads = networks.heads
    forms = networks.forms[0]
    constants = networks.constants[head]
    count = np.uint64(len(constants))
    for unit in range(count):
        forms[MIDDLE, unit] = constants[unit]
        forms[ERROR, unit] = 0
    rows = FIRST_SLOPE
    for position in varying.positions:
        slopes = heads.tables[head, heads.first_slots[position]]
        half_width = (box.high[position] - box.low[position]) / 2
        middle = (box.low[position] + half_width - heads.means[position]) / heads.spreads[position]
        _add_multiple(forms[MIDDLE], middle, slopes)
        if half_width:
            moves = forms[rows]
            size = half_width / heads.spreads[position]
            for unit in range(count):
                moves[unit] = size * slopes[unit]
            rows += 1
    return rows


@vectorised
def _fit_lines(forms: Floats, units: Floats, count: np.uint64, is_tanh: bool) -> None:
    """Each unit's line is parallel to the activation's chord over the unit's range, and halves their largest gap."""
    for unit in range(count):
        units[RADIUS, unit] = forms[ERROR, unit]
    for moves in forms[FIRST_SLOPE:]:
        for unit in range(count):
            units[RADIUS, unit] += abs(moves[unit])
    if is_tanh:
        _fit_lines_to_tanh(forms[MIDDLE], units, count)
        return
    for unit in range(count):
        low = forms[MIDDLE, unit] - units[RADIUS, unit]
        high = forms[MIDDLE, unit] + units[RADIUS, unit]
        # In this order, a NaN gives a NaN.
        slope = 0.0 if high <= 0 else 1.0 if low >= 0 else high / (high - low)
        units[LINE_SLOPE, unit] = slope
        units[LINE_ERROR, unit] = 0.0 if low >= 0 else -slope * low / 2
    for unit in range(count):
        units[LINE_OFFSET, unit] = units[LINE_ERROR, unit]
    for unit in range(count):
        units[LEAST_SLOPE, unit] = np.floor(units[LINE_SLOPE, unit])
        units[MOST_SLOPE, unit] = np.ceil(units[LINE_SLOPE, unit])


@internal
def _fit_lines_to_tanh(middles: Floats, units: Floats, count: np.uint64) -> None:
    for unit in range(count):
        low = middles[unit] - units[RADIUS, unit]
        high = middles[unit] + units[RADIUS, unit]
        at_low = at_high = _tanh(low)
        slope = 0.0
        least = most = at_low
        if high > low:
            at_high = _tanh(high)
            slope = min(max((at_high - at_low) / (high - low), 0.0), 1.0)
            least = min(at_low - slope * low, at_high - slope * high)
            most = max(at_low - slope * low, at_high - slope * high)
            # The gap to a line is extreme at the ends, or where tanh has the line's slope.
            at_tangent = np.sqrt(1 - slope)
            tangent = np.log((1 + at_tangent) / (1 - at_tangent)) / 2
            if low < tangent <= high:
                most = max(most, at_tangent - slope * tangent)
            if low < -tangent <= high:
                least = min(least, slope * tangent - at_tangent)
        units[LINE_SLOPE, unit] = slope
        units[LINE_OFFSET, unit] = (most + least) / 2
        units[LINE_ERROR, unit] = (most - least) / 2
        units[LEAST_SLOPE, unit] = 1 - max(at_low**2, at_high**2)
        units[MOST_SLOPE, unit] = 1.0 if low < 0 < high else 1 - min(at_low**2, at_high**2)


@vectorised
def _tanh(value: float) -> float:
    """Exact to about 1e-16, though not to its last digits near 0, and several times as quick as the library's."""
    return float(1 - 2 / (np.exp(2 * value) + 1))


@vectorised
def _feed(forms: Floats, units: Floats, count: np.uint64, weights: Floats, biases: Floats, outputs: Floats) -> None:
    """Writes the next layer's forms."""
    width = np.uint64(len(biases))
    outputs[:] = 0
    _add_multiple(outputs[MIDDLE], 1.0, biases)
    for unit in range(count):
        slope = units[LINE_SLOPE, unit]
        if slope == 0 and units[LINE_OFFSET, unit] == 0 and units[LINE_ERROR, unit] == 0:
            continue
        onward = weights[unit * width : (unit + np.uint64(1)) * width]
        _add_multiple(outputs[MIDDLE], slope * forms[MIDDLE, unit] + units[LINE_OFFSET, unit], onward)
        error = slope * forms[ERROR, unit] + units[LINE_ERROR, unit]
        for output in range(width if error else np.uint64(0)):
            outputs[ERROR, output] += error * abs(onward[output])
        for row in range(FIRST_SLOPE, len(forms)):
            _add_multiple(outputs[row], slope * forms[row, unit], onward)


@vectorised
def _read_out(forms: Floats, units: Floats, count: np.uint64, weights: Floats) -> tuple[float, float]:
    """The middle and the radius of the one output, without its bias."""
    middle = 0.0
    radius = 0.0
    for unit in range(count):
        middle += weights[unit] * (units[LINE_SLOPE, unit] * forms[MIDDLE, unit] + units[LINE_OFFSET, unit])
        radius += abs(weights[unit]) * (units[LINE_SLOPE, unit] * forms[ERROR, unit] + units[LINE_ERROR, unit])
    for moves in forms[FIRST_SLOPE:]:
        total = 0.0
        for unit in range(count):
            total += weights[unit] * units[LINE_SLOPE, unit] * moves[unit]
        radius += abs(total)
    return middle, radius


@vectorised
def _lowest_by_slopes(
    forms: Floats, units: Floats, count: np.uint64, weights: Floats, is_tanh: bool, box: ModelBox, varying: Varying
) -> tuple[float, bool]:
    """The output at the corner that the slopes lead down to, less all that it could fall on the way across the box.

    A column whose slope keeps its sign is settled: `forms` is moved to its lower end. Also gives whether that happened
    to one column and not to another.
    """
    corner = units[AT_CORNER]
    for unit in range(count):
        corner[unit] = forms[MIDDLE, unit]
    lowest = 0.0
    row = FIRST_SLOPE
    has_moved = False
    has_doubt = False
    for position in varying.positions:
        if not (box.high[position] - box.low[position]) / 2:
            continue
        moves = forms[row]
        row += 1
        twice_middle = 0.0
        span = 0.0
        for unit in range(count):
            effect = weights[unit] * moves[unit]
            twice_middle += effect * (units[MOST_SLOPE, unit] + units[LEAST_SLOPE, unit])
            span += abs(effect) * (units[MOST_SLOPE, unit] - units[LEAST_SLOPE, unit])
        downhill = -1.0 if twice_middle > 0 else 1.0
        _add_multiple(corner, downhill, moves)
        fall = span - abs(twice_middle)
        box.is_settled[position] = fall <= 0 and len(box.lower) == 1
        if not fall <= 0:
            lowest -= fall
            has_doubt = True
        elif twice_middle:
            _add_multiple(forms[MIDDLE], downhill, moves)
            moves[:] = 0
            has_moved = True
    if is_tanh:
        for unit in range(count):
            lowest += weights[unit] * _tanh(corner[unit])
    else:
        for unit in range(count):
            lowest += weights[unit] * (0.0 if corner[unit] < 0 else corner[unit])
    return lowest, has_moved and has_doubt


@vectorised
def _add_multiple(total: Floats, amount: float, values: Floats) -> None:
    for at in range(np.uint64(len(values))):
        total[at] += amount * values[at]
