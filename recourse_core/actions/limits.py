"""How far each person may move each number: the job's limits, worked out for them and put on the column's grid."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.grid import STEP_SLACK, nearest_allowed, stepped
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, inlined, kernel
from recourse_core.data.precision import SINGLE_DUST
from recourse_core.data.rows import Rows, integer_limits


class Limits(NamedTuple):
    """For each person and column. All are NaN where a number is missing."""

    lowest: Floats
    highest: Floats
    least_move: Floats


# The rows of stated limits. The first four are those of `ActionSet.bounds`.
_MIN, _MAX, _DOWN, _UP, _MIN_CHANGE = range(5)
_ROW_OF_KEY = {"min": _MIN, "max": _MAX, "min_change": _MIN_CHANGE}


def limits_for(action_set: ActionSet, rows: Rows, factual: Floats) -> Limits:
    """The limits as stated, off the grid. They always hold the person's own value."""
    stated = _stated_limits(action_set, rows, factual)
    lowest = np.maximum(np.minimum(stated[:, _MIN], factual), factual - stated[:, _DOWN])
    highest = np.minimum(np.maximum(stated[:, _MAX], factual), factual + stated[:, _UP])
    return Limits(lowest, highest, np.broadcast_to(stated[:, _MIN_CHANGE], factual.shape).copy())


def ranges_for(action_set: ActionSet, rows: Rows, factual: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The `low`, `high`, `below` and `above` of `RowBounds`: `limits_for`, on the grid and within the table's types."""
    table = action_set.cost_table
    stated = _stated_limits(action_set, rows, factual)
    # A one-hot group is no column of the table, and so has no type.
    storable = _storable_ranges(action_set.whole_numbers, tuple(map(rows.dtypes.get, action_set.names)))
    return _ranges_on_grid(table.step, table.levels, action_set.is_round, factual, stated, storable)


def _stated_limits(action_set: ActionSet, rows: Rows, factual: Floats) -> Floats:
    """By person, kind of limit and column. Where no limit depends on the person, one person stands for all."""
    if not action_set.limit_formulas and not action_set.coded_columns:
        return action_set.common_limits
    stated = np.repeat(action_set.common_limits, len(rows), axis=0)
    for limit in action_set.limit_formulas:
        values = limit.formula({name: _amounts(rows, name) for name in limit.formula.columns})
        is_known = np.isfinite(values)
        # A limit that cannot be worked out allows no move that it would have bounded.
        if limit.key == "max_change":
            room = np.where(is_known, np.maximum(values, 0), 0)
            for way in (_DOWN, _UP):
                stated[:, way, limit.column] = np.minimum(stated[:, way, limit.column], room)
        else:
            unknown = -np.inf if limit.key == "max" else np.inf
            stated[:, _ROW_OF_KEY[limit.key], limit.column] = np.where(is_known, values, unknown)
    for at, column in action_set.coded_columns:
        stated[column.is_code(factual[:, at]), _DOWN : _UP + 1, at] = 0
    return stated


def _amounts(rows: Rows, name: str) -> Floats:
    """A column, with its codes as missing: 30% of the code -7 is no limit."""
    values = rows.as_typed(name)
    return np.where(rows.schema.by_name[name].is_code(values), np.nan, values)


@lru_cache(maxsize=16)
def _storable_ranges(whole_numbers: tuple[bool, ...], dtypes: tuple[Any, ...]) -> Floats:
    """A row for each column, with the least and the greatest value that its type can hold if it stays an integer."""
    ranges = [
        integer_limits(dtype) if is_whole and dtype.kind in "iu" else (-np.inf, np.inf)
        for is_whole, dtype in zip(whole_numbers, dtypes, strict=True)
    ]
    return np.array(ranges, dtype=float).reshape(-1, 2)


@helper
def _first_above(factual: float, least_move: float, step: float, is_round: bool) -> float:
    """The least allowed value over `factual`. `is_round` counts the steps from 0, and not from `factual`."""
    if not step:
        return factual + least_move
    origin = factual
    if is_round:
        origin = stepped(0.0, np.rint(factual / step), step)
        # 0.2999999821 stands for 0.3, so 0.3 would be no move.
        if abs(origin - factual) <= min(SINGLE_DUST * abs(factual), step / 10) and factual != np.floor(factual):
            factual = origin
    steps_to_pass = 1.0 if origin <= factual else 0.0
    return stepped(origin, max(steps_to_pass, np.ceil((factual - origin + least_move) / step - STEP_SLACK)), step)


@kernel
def _ranges_on_grid(
    step: Floats, levels: Ints, is_round: Bools, factual: Floats, stated: Floats, storable: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    ranges = np.empty((4, factual.shape[0], factual.shape[1]))
    # Unsigned indices spare the test for negative ones.
    for row in range(np.uint64(factual.shape[0])):
        person = row if len(stated) > 1 else np.uint64(0)
        for column in range(np.uint64(factual.shape[1])):
            own = low = high = below = above = factual[row, column]
            size = step[column]
            least_move = max(stated[person, _MIN_CHANGE, column], 0.0)
            if levels[column] and own == own:
                low = 0.0
                high = max(levels[column] - 1, own)
            elif own == own:
                # Someone outside the limits may stay, or move toward them.
                low = max(min(stated[person, _MIN, column], own), own - stated[person, _DOWN, column])
                high = min(max(stated[person, _MAX, column], own), own + stated[person, _UP, column])
                low = max(low, storable[column, 0])
                high = min(high, storable[column, 1])
                if np.isinf(least_move):
                    low = high = own
                    least_move = 0.0
                # The two commonest cases need no rounding: a number without steps, and a whole number.
                if size == 1 and not least_move and _are_whole(own, low, high):
                    below = own - 1
                    above = own + 1
                elif size or least_move:
                    below = 0.0 - _first_above(-own, least_move, size, is_round[column])
                    above = _first_above(own, least_move, size, is_round[column])
                    low = nearest_allowed(low, own, below, above, size, False)
                    high = nearest_allowed(high, own, below, above, size, False)
            ranges[0, row, column] = low
            ranges[1, row, column] = high
            ranges[2, row, column] = below
            ranges[3, row, column] = above
    return ranges[0], ranges[1], ranges[2], ranges[3]


@inlined
def _are_whole(own: float, low: float, high: float) -> bool:
    return bool((np.floor(own) == own) & (np.floor(low) == low) & (np.floor(high) == high))
