"""A task as arrays, for the additive solver's kernels."""

from dataclasses import replace

import numpy as np

from recourse_core.actions.forms import rounding_of
from recourse_core.actions.row_bounds import ROUNDING, RowBounds
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import Records
from recourse_core.data.precision import SINGLE_DUST
from recourse_core.data.schema import Schema
from recourse_core.models.additive import Additive
from recourse_core.models.heads import Heads
from recourse_core.models.network import Network
from recourse_core.models.piecewise import Piecewise, Stretches
from recourse_core.models.scorer import Scorer
from recourse_core.search.solvers.additive.heads import HeadVariables
from recourse_core.search.solvers.additive.linear import ranges_of
from recourse_core.search.solvers.additive.pricing import VARIABLE
from recourse_core.search.solvers.additive.segments import Number, build_segments
from recourse_core.search.solvers.additive.state import Columns, LinearRules, People
from recourse_core.search.task import SearchTask

# A number without steps moves by at least this many of its standard deviations, so that no change is mere rounding.
LEAST_MOVE = 1e-9


def variables_of(row_bounds: RowBounds, heads: int) -> Records:
    action_set = row_bounds.action_set
    width = len(action_set.columns)
    steps = [*action_set.cost_table.step, *map(rounding_of, action_set.rules.followers), *[0.0] * heads]
    variables = np.zeros(len(steps), dtype=VARIABLE)
    variables["index"] = np.arange(len(variables))
    variables["levels"][:width] = action_set.cost_table.levels
    variables["slot"] = _first_slots(row_bounds, heads)[:-1]
    variables["is_follower"][width:] = True
    variables["step"] = steps
    return variables


def _first_slots(row_bounds: RowBounds, heads: int = 0) -> Ints:
    """Where each variable starts in a row of weights, with the total at the end."""
    action_set = row_bounds.action_set
    others = len(action_set.rules.followers) + heads
    return np.append(action_set.first_slopes, action_set.first_slopes[-1] + 1 + np.arange(others))


def _positions(row_bounds: RowBounds) -> tuple[Ints, list[bool]]:
    """Each variable's place in the schema, and whether the model reads it.

    A changeable column that a link drags too is two variables. The chosen value has the cost, and the follower
    has the gain.
    """
    action_set = row_bounds.action_set
    followers = [action_set.schema.positions[follower.name] for follower in action_set.rules.followers]
    is_read = [position not in followers for position in action_set.columns] + [True] * len(followers)
    return np.array([*action_set.columns, *followers], dtype=np.int64), is_read


def as_additive(model: Scorer, schema: Schema) -> Additive:
    """The gains of the columns themselves. A model with heads has none: its heads have all the gain."""
    if isinstance(model, Heads):
        return as_additive(model.parts[0], schema).rescaled(0.0, 0.0)
    if isinstance(model, Network):
        return Additive.of_linear(model, schema)
    assert isinstance(model, Additive)
    return model


def columns_of(row_bounds: RowBounds, model: Additive, heads: HeadVariables) -> Columns:
    action_set = row_bounds.action_set
    cost_table = action_set.cost_table
    level_gains = np.zeros(action_set.first_slopes[-1])
    numbers: list[Number | None] = []
    for index, (position, is_read) in enumerate(zip(*_positions(row_bounds), strict=True)):
        column = action_set.schema.columns[position]
        gain = model.curve(position)
        if gain is None:
            slots = slice(*action_set.first_slopes[index : index + 2])
            level_gains[slots] = model.gain(position, np.arange(len(column.levels), dtype=float))
            numbers.append(None)
            continue
        stretches = model.stretches(position)
        if not is_read:
            gain = Piecewise.line(0.0, 0.0)
            stretches = gain.stretches()
        if column.name in row_bounds.rows.singles:
            gain = replace(gain, ends=_before_rounding_to_single(gain.ends))
            stretches = Stretches(_before_rounding_to_single(stretches.ends), stretches.shapes)
        number = Number(gain, stretches, np.array([[column.mean], [0.0]]), 0.0, np.empty(0))
        if index < len(action_set.columns):
            knots = cost_table.knots[:, slice(*cost_table.first_knot[index : index + 2])]
            number = number._replace(outer_rate=cost_table.rate[index], barred=action_set.holes[index])
            number = number._replace(cost_knots=knots) if knots.size else number
        numbers.append(number)
    numbers += [Number(*gain, np.zeros((2, 1)), 0.0, np.empty(0)) for gain in heads.gains]
    return Columns(build_segments(numbers), level_gains, cost_table, action_set.max_changes)


def _before_rounding_to_single(ends: Floats) -> Floats:
    """For each end, the greatest value that is still at most that once the table has stored it in single precision."""
    with np.errstate(over="ignore"):
        nearest = ends.astype(np.float32)
    under = np.where(nearest > ends, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    return (under.astype(float) + np.nextafter(under, np.float32(np.inf))) / 2


def people_of(task: SearchTask, model: Additive, heads: HeadVariables) -> People:
    row_bounds = task.row_bounds
    action_set = task.action_set
    width = len(action_set.columns)
    positions, is_read = _positions(row_bounds)
    factual = np.hstack([row_bounds.rows.values[:, positions], heads.factual])
    own_gains = [model.gain(position, factual[:, at]) * is_read[at] for at, position in enumerate(positions)]
    own_gains += [gain(values) for (gain, _), values in zip(heads.gains, heads.factual.T, strict=True)]

    ranges = ranges_of(row_bounds)
    spreads = action_set.schema.spreads[action_set.columns]
    least_moves = np.where(action_set.cost_table.step > 0, 0, LEAST_MOVE * spreads)
    below, above = _neighbours(factual[:, width:], variables_of(row_bounds, len(heads.gains))["step"][width:])
    unlimited = np.where(np.isnan(factual[:, width:]), np.nan, np.inf)
    return People(
        factual=np.ascontiguousarray(factual),
        low=np.hstack([ranges.low, -unlimited]),
        high=np.hstack([ranges.high, unlimited]),
        below=np.hstack([np.minimum(ranges.below, ranges.factual - least_moves), below]),
        above=np.hstack([np.maximum(ranges.above, ranges.factual + least_moves), above]),
        own_gains=np.column_stack(own_gains),
        needs=heads.needs,
        head_weights=_head_weights(task, heads),
    )


def _head_weights(task: SearchTask, heads: HeadVariables) -> Floats:
    row_bounds = task.row_bounds
    schema = task.action_set.schema
    first_slots = _first_slots(row_bounds)
    weights = np.zeros((len(task), len(heads.gains), first_slots[-1]))
    for part, mixing in zip(task.scorer.parts, heads.mixing.T, strict=True) if isinstance(task.scorer, Heads) else ():
        model = as_additive(part, schema)
        for index, (position, is_read) in enumerate(zip(*_positions(row_bounds), strict=True)):
            if (line := model.curve(position)) is not None:
                effects = np.full((1, 1), line.coefficients[0, 1] * is_read)
            else:
                levels = np.arange(len(schema.columns[position].levels), dtype=float)
                effects = model.gain(position, levels) - model.gain(position, row_bounds.rows.values[:, [position]])
            weights[:, :, first_slots[index] : first_slots[index + 1]] += mixing[:, None] * effects[:, None]
    # A level that the model cannot score has no gain either, which rules it out.
    return np.nan_to_num(weights)


def linear_rules(row_bounds: RowBounds) -> LinearRules:
    action_set = row_bounds.action_set
    constraints = row_bounds.constraints()
    forms = row_bounds.follower_forms()
    # The rules read a value in single precision as it was typed, which is a little off the value that is stored.
    singles = row_bounds.singles
    sizes = np.nan_to_num(np.abs(row_bounds.factual[:, None, singles]))
    drift = SINGLE_DUST * (np.abs(constraints.weights[:, :, action_set.first_slopes[singles]]) * sizes).sum(axis=2)
    dust = (SINGLE_DUST if row_bounds.rows.singles else ROUNDING) * np.abs(forms.factual)
    return LinearRules(
        weights=constraints.weights,
        slack=constraints.slack + drift,
        numerator=forms.numerator,
        denominator=forms.denominator,
        is_ratio=forms.is_ratio,
        play=np.where(forms.is_linear, 0.0, forms.rounding / 2) + dust,
        sources=forms.sources,
    )


def _neighbours(values: Floats, rounding: Floats) -> tuple[Floats, Floats]:
    """The next values that followers can take below and above these, which need not be rounded themselves."""
    per_unit = np.rint(1 / np.where(rounding > 0, rounding, 1))
    units = values * per_unit
    units = np.where(np.abs(units - np.rint(units)) <= SINGLE_DUST * np.abs(units), np.rint(units), units)
    below = np.where(rounding > 0, (np.ceil(units) - 1) / per_unit, np.nextafter(values, -np.inf))
    above = np.where(rounding > 0, (np.floor(units) + 1) / per_unit, np.nextafter(values, np.inf))
    return below, above
