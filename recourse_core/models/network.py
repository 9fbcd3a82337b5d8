"""Linear models and networks, with their preprocessing folded into the first layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Schema
from recourse_core.models.features import FeatureMap
from recourse_core.models.layers import Layers, widened
from recourse_core.models.scorer import SINGLE_PRECISION_MARGIN
from recourse_core.models.small_network import SmallNetwork, add_to_inputs, logit_after, network_units
from recourse_core.products import TILE_COLUMNS, TILE_ROWS, padded, product

# After its levels, a category has a slot for an unseen level and one for a missing value.
ODD_SLOTS = 2


@dataclass(frozen=True)
class Dense:
    """Layers on preprocessed features. Weights are `(inputs, outputs)`, and the last layer gives one log-odds."""

    weights: Sequence[Floats]
    biases: Sequence[Floats]
    activation: str = "relu"
    """`relu`, `tanh` or `logistic`."""

    def onto(self, features: FeatureMap) -> "Network":
        return self.on_slots(features.schema, features.base, features.effects)

    def on_slots(self, schema: Schema, base: Floats, effects: Floats) -> "Network":
        """The network on the columns of `schema`. `base` and `effects` are as in `FeatureMap`."""
        weights = [np.array(matrix, dtype=float) for matrix in self.weights]
        biases = [np.array(bias, dtype=float) for bias in self.biases]
        if self.activation == "logistic":
            # sigmoid(x) = 1/2 + tanh(x/2)/2
            for layer in range(len(weights) - 1):
                weights[layer] = weights[layer] / 2
                biases[layer] = biases[layer] / 2
                biases[layer + 1] += weights[layer + 1].sum(axis=0) / 2
                weights[layer + 1] /= 2
        table = effects @ weights[0]
        bias = base @ weights[0] + biases[0]
        # Numbers are measured in standard deviations from their mean, where single precision loses least.
        for column, slope_slot in zip(schema.columns, schema.first_slots, strict=False):
            if column.is_number:
                at_mean = (column.mean - column.low) * table[slope_slot]
                bias += at_mean
                table[slope_slot + 1] -= at_mean  # the slot of a missing value
                table[slope_slot] *= column.spread
        activation = "relu" if self.activation == "relu" else "tanh"
        # Single precision is for speed, which a network of one tile does not need.
        is_tiny = activation == "relu" and sum(map(len, weights[1:])) <= TILE_COLUMNS
        precision = np.float64 if len(weights) == 1 or is_tiny else np.float32
        return Network(
            table=table.astype(precision),
            bias=bias.astype(precision),
            weights=[matrix.astype(precision) for matrix in weights[1:]],
            biases=[each.astype(precision) for each in biases[1:]],
            activation=activation,
        )


@dataclass(frozen=True)
class Network:
    """`table` holds what each of the schema's slots adds to the first layer: for a slope, by standard deviation from
    the mean. A linear model has no later layers."""

    table: Floats
    bias: Floats
    weights: Sequence[Floats]
    biases: Sequence[Floats]
    activation: str
    is_smooth = True

    @property
    def is_linear(self) -> bool:
        return not self.weights

    @property
    def margin(self) -> float:
        return 0.0 if self.table.dtype == np.float64 else SINGLE_PRECISION_MARGIN

    @cached_property
    def layers(self) -> Layers:
        return Layers(self.weights, self.biases, self.activation)

    @cached_property
    def small(self) -> SmallNetwork | None:
        return SmallNetwork.of(self.weights, self.biases, self.activation)

    @cached_property
    def _first_layer(self) -> tuple[Floats, Floats]:
        return (self.table, self.bias) if self.is_linear else (widened(self.table), widened(self.bias))

    def rescaled(self, scale: float, shift: float) -> "Network":
        """The model whose log-odds are `scale` times these, plus `shift`."""
        scale = float(scale)  # unlike NumPy's, Python's floats leave single precision as it is
        shift = float(shift)
        if self.is_linear:
            return replace(self, table=self.table * scale, bias=self.bias * scale + shift)
        weights = [*self.weights[:-1], self.weights[-1] * scale]
        return replace(self, weights=weights, biases=[*self.biases[:-1], self.biases[-1] * scale + shift])

    def around(self, rows: Rows) -> "NetworkSurface":
        schema = rows.schema
        table, bias = self._first_layer
        entry = _Entry(table, schema.first_slots, schema.is_number, schema.spreads)
        return NetworkSurface(self, entry, rows.values, _own_inputs(entry, bias, schema.means, rows.values))


def side_by_side(networks: Sequence[Network]) -> Network:
    """Models of one shape, with at most one hidden layer, as one with an output for each."""
    table = np.hstack([network._first_layer[0] for network in networks])
    bias = np.hstack([network._first_layer[1] for network in networks])
    weights = [np.hstack(parts) for parts in zip(*(each.weights for each in networks), strict=True)]
    biases = [np.hstack(parts) for parts in zip(*(each.biases for each in networks), strict=True)]
    return Network(table, bias, weights, biases, networks[0].activation)


class _Entry(NamedTuple):
    """A network's first layer and the layout of its slots, for compiled code."""

    table: Floats
    first_slots: Ints
    is_number: Bools
    spreads: Floats


@dataclass(frozen=True)
class NetworkSurface:
    network: Network
    entry: _Entry
    values: Floats
    inputs: Floats
    """Each person's first-layer inputs as they are. The fixed columns' share is never computed again."""
    _packed: dict[bytes, tuple[Floats, int]] = field(default_factory=dict)
    """For each set of columns that was asked for, its rows of the first layer as `product` wants them."""

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        return self.each_logits(indices, columns, points)[:, 0]

    def linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        logits, slopes = self.each_linearised(indices, columns, points)
        return logits[:, 0], slopes[:, 0]

    def each_logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        """A column for each of the models that stand side by side."""
        return self._run(indices, columns, points, None)

    def each_linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The slopes are by point, model and entry. Linear models have one set for all points."""
        if self.network.is_linear:
            return self.each_logits(indices, columns, points), self.linear_slopes(columns)[None]
        if (key := columns.tobytes()) not in self._packed:
            rates = _slope_rows(self.entry, columns)
            self._packed[key] = _packed_by_model(rates, self.network.layers.last), len(rates)
        panels, entries = self._packed[key]
        slopes = np.empty((len(indices), len(panels), entries))
        return self._run(indices, columns, points, (panels, slopes)), slopes

    def logits_with(self, indices: Ints, position: int, values: Floats) -> Floats | None:
        """Each person's log-odds with each of the values in one column. None unless the network is a small one."""
        if (small := self.network.small) is None:
            return None
        return _logits_with(tuple(small), self.entry, self.values, self.inputs, indices, position, values)

    def linear_slopes(self, columns: Ints) -> Floats:
        """A row for each of the linear models that stand side by side."""
        return np.ascontiguousarray(_slope_rows(self.entry, columns).T)

    def _run(self, indices: Ints, columns: Ints, points: Floats, slopes: tuple[Floats, Floats] | None) -> Floats:
        """The logits. `slopes` has the columns' packed rows, and the array to write their slopes into."""
        if self.network.is_linear:
            return _moved_inputs(self.entry, self.values, self.inputs, indices, columns, points, len(indices))
        layers = self.network.layers
        logits = np.empty((len(indices), len(layers.last)))
        for start in range(0, len(indices), layers.pass_rows):
            part = slice(start, min(start + layers.pass_rows, len(indices)))
            size = padded(part.stop - start, TILE_ROWS)
            found, outputs = layers.run(
                _moved_inputs(self.entry, self.values, self.inputs, indices[part], columns, points[part], size)
            )
            logits[part] = found[: part.stop - start]
            if slopes is not None:
                panels, written = slopes
                _project(layers.gradients(outputs), panels, written[part])
        return logits

    def ceiling(self, indices: Ints, columns: Ints, low: Floats, high: Floats) -> Floats:
        """Log-odds that no point between `low` and `high` exceeds, by interval arithmetic."""
        lower, upper = self._input_bounds(indices, columns, low, high)
        activate = np.tanh if self.network.activation == "tanh" else partial(np.maximum, 0)
        for weights, bias in zip(self.network.weights, self.network.biases, strict=True):
            lower = activate(lower[:, : len(weights)])
            upper = activate(upper[:, : len(weights)])
            centre = (upper + lower) / 2 @ weights + bias
            radius = (upper - lower) / 2 @ np.abs(weights)
            lower = centre - radius
            upper = centre + radius
        return upper[:, 0] + self.network.margin

    def _input_bounds(self, indices: Ints, columns: Ints, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest that each input of the first layer can be."""
        rates = _slope_rows(self.entry, columns)
        own = self.values[np.ix_(indices, columns)]
        lower = self.inputs[indices].astype(float)
        upper = lower.copy()
        row = 0
        for at, position in enumerate(columns):
            first_slot, end_slot = self.entry.first_slots[position : position + 2]
            if self.entry.is_number[position]:
                ends = [np.nan_to_num(side[:, at] - own[:, at])[:, None] * rates[row] for side in (low, high)]
                row += 1
            else:
                levels = rates[row : row + end_slot - first_slot - ODD_SLOTS]
                is_free = (low[:, at] < high[:, at])[:, None]
                current = self.entry.table[first_slot + np.nan_to_num(own[:, at]).astype(int)]
                ends = [np.where(is_free, side(levels, axis=0) - current, 0) for side in (np.nanmin, np.nanmax)]
                row += len(levels)
            lower += np.minimum(np.minimum(*ends), 0)
            upper += np.maximum(np.maximum(*ends), 0)
        return lower, upper


@kernel
def _slope_rows(entry: _Entry, columns: Ints) -> Floats:
    """What one unit of each number, and each level of each category, adds to the first layer."""
    count = 0
    for column in columns:
        slots = entry.first_slots[column + 1] - entry.first_slots[column]
        count += 1 if entry.is_number[column] else slots - ODD_SLOTS
    rates = np.empty((count, entry.table.shape[1]))
    row = 0
    for column in columns:
        is_number = entry.is_number[column]
        first = entry.first_slots[column]
        for slot in range(first, first + 1 if is_number else entry.first_slots[column + 1] - ODD_SLOTS):
            for unit in range(rates.shape[1]):
                rates[row, unit] = entry.table[slot, unit] / (entry.spreads[column] if is_number else 1.0)
            row += 1
    return rates


@helper
def _add_row(inputs: Floats, row: int, amount: float, table: Floats, slot: int) -> None:
    # Unsigned indices spare the test for negative ones, and a linear model is spared the set-up of a vector loop.
    to = np.uint64(row)
    source = np.uint64(slot)
    if table.shape[1] == 1:
        inputs[to, 0] += amount * table[source, 0]
    else:
        for unit in range(np.uint64(table.shape[1])):
            inputs[to, unit] += amount * table[source, unit]


@kernel
def _own_inputs(entry: _Entry, bias: Floats, means: Floats, values: Floats) -> Floats:
    """The first layer's inputs for each row."""
    table, first_slots, is_number, spreads = entry
    inputs = np.empty((len(values), len(bias)), dtype=table.dtype)
    width = values.shape[1]
    slots = np.zeros(width, dtype=np.uint64)
    amounts = np.zeros(width, dtype=table.dtype)
    scales = 1 / spreads
    for row in range(np.uint64(len(values))):
        for column in range(np.uint64(width)):
            value = values[row, column]
            slot = first_slots[column]
            amount = 1.0
            if value != value:
                slot = first_slots[np.int64(column) + 1] - 1
            elif is_number[column]:
                amount = (value - means[column]) * scales[column]
            else:
                slot += int(value)
            slots[column] = slot
            amounts[column] = amount
        if len(bias) == 1:
            total = bias[0]
            for column in range(np.uint64(width)):
                total += amounts[column] * table[slots[column], 0]
            inputs[row, 0] = total
            continue
        for unit in range(np.uint64(len(bias))):
            inputs[row, unit] = bias[unit]
        # Four columns at a time, since storing the sums takes longer than adding to them.
        for at in range(0, width - 3, 4):
            a, b, c, d = amounts[at], amounts[at + 1], amounts[at + 2], amounts[at + 3]
            i, j, k, m = slots[at], slots[at + 1], slots[at + 2], slots[at + 3]
            for unit in range(np.uint64(len(bias))):
                before = inputs[row, unit]
                inputs[row, unit] = (
                    before + a * table[i, unit] + b * table[j, unit] + c * table[k, unit] + d * table[m, unit]
                )
        for at in range(width - width % 4, width):
            _add_row(inputs, np.int64(row), amounts[at], table, np.int64(slots[at]))
    return inputs


@kernel
def _moved_inputs(
    entry: _Entry, values: Floats, own: Floats, indices: Ints, columns: Ints, points: Floats, size: int
) -> Floats:
    """The first layer's inputs for each point, from its person's `own`, with rows of zeros up to `size`."""
    table, first_slots, is_number, spreads = entry
    inputs = np.empty((size, own.shape[1]), dtype=own.dtype)
    one = own.dtype.type(1)
    inputs[len(indices) :] = 0
    for row in range(len(indices)):
        person = np.uint64(indices[row])
        for unit in range(np.uint64(own.shape[1])):
            inputs[np.uint64(row), unit] = own[person, unit]
        for at in range(len(columns)):
            column = np.uint64(columns[at])
            old = values[person, column]
            new = points[row, at]
            first = first_slots[column]
            if new == old or old != old or new != new:
                continue
            if is_number[column]:
                _add_row(inputs, row, own.dtype.type((new - old) / spreads[column]), table, first)
            else:
                _add_row(inputs, row, -one, table, first + int(old))
                _add_row(inputs, row, one, table, first + int(new))
    return inputs


@kernel
def _logits_with(
    fields: tuple[Any, ...], entry: _Entry, rows: Floats, own: Floats, indices: Ints, position: int, values: Floats
) -> Floats:
    network = SmallNetwork(*fields)
    first = entry.first_slots[position]
    table = entry.table[first : entry.first_slots[position + 1]].astype(np.float32)
    units = network_units(network, 3)
    scale = 1 / entry.spreads[position]
    logits = np.empty((len(indices), len(values)))
    for row, person in enumerate(indices):
        old = rows[person, position]
        for unit in range(np.uint64(own.shape[1])):
            units[0, unit] = own[person, unit]
        is_switched = not entry.is_number[position] and old == old
        if is_switched:
            add_to_inputs(units, table, int(old), -1.0)
        for at, value in enumerate(values):
            amount = 1.0 if is_switched else (value - old) * scale if old == old else 0.0
            logits[row, at] = logit_after(network, units, table, int(value) if is_switched else 0, amount)
    return logits


@kernel
def _packed_by_model(rates: Floats, last: Floats) -> Floats:
    """For each model, its units' columns of `rates`, transposed and laid out as `product` wants them."""
    models = len(last)
    units = rates.shape[1] // len(last)
    panels = np.zeros((models, -(-len(rates) // TILE_COLUMNS), units, TILE_COLUMNS), dtype=last.dtype)
    for at in range(len(rates)):
        for model in range(models):
            for unit in range(units):
                panels[model, at // TILE_COLUMNS, unit, at % TILE_COLUMNS] = rates[at, model * units + unit]
    return panels


@kernel
def _project(gradients: Floats, panels: Floats, slopes: Floats) -> None:
    """Writes each model's slopes by column, from its gradients at the first layer's inputs."""
    units = panels.shape[2]
    for model in range(len(panels)):
        found = product(gradients, panels[model], model * units)
        for row in range(len(slopes)):
            for at in range(slopes.shape[2]):
                slopes[row, model, at] = found[row, at]
