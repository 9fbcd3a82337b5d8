"""How far each person may move each number: the job's limits, worked out for them and put on the column's grid."""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.grid import STEP_SLACK, nearest_allowed, stepped
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel
from recourse_core.data.precision import SINGLE_DUST
from recourse_core.data.rows import Rows, integer_limits


class Limits(NamedTuple):
    """For each person and column. All are NaN where a number is missing."""

    lowest: Floats
    highest: Floats
    least_move: Floats


def limits_for(action_set: ActionSet, rows: Rows, factual: Floats) -> Limits:
    """The limits as stated, off the grid. They always hold the person's own value."""
    stated = dict(zip(("min", "max", "down", "up"), action_set.bounds, strict=True))
    stated["min_change"] = action_set.least_moves
    if action_set.limit_formulas:
        stated = {key: np.tile(values, (len(rows), 1)) for key, values in stated.items()}
    for limit in action_set.limit_formulas:
        values = limit.formula({name: _amounts(rows, name) for name in limit.formula.columns})
        is_known = np.isfinite(values)
        # A limit that cannot be worked out allows no move that it would have bounded.
        if limit.key == "max_change":
            for way in ("down", "up"):
                room = np.where(is_known, np.maximum(values, 0), 0)
                stated[way][:, limit.column] = np.minimum(stated[way][:, limit.column], room)
        else:
            stated[limit.key][:, limit.column] = np.where(is_known, values, -np.inf if limit.key == "max" else np.inf)
    # Someone outside the limits may stay, or move toward them.
    lowest = np.maximum(np.minimum(stated["min"], factual), factual - stated["down"])
    highest = np.minimum(np.maximum(stated["max"], factual), factual + stated["up"])
    for at, position in enumerate(action_set.columns):
        if (column := action_set.schema.columns[position]).codes:
            is_code = column.is_code(factual[:, at])
            lowest[is_code, at] = highest[is_code, at] = factual[is_code, at]
    return Limits(lowest, highest, np.broadcast_to(stated["min_change"], factual.shape).copy())


def _amounts(rows: Rows, name: str) -> Floats:
    """A column, with its codes as missing: 30% of the code -7 is no limit."""
    values = rows.as_typed(name)
    return np.where(rows.schema.by_name[name].is_code(values), np.nan, values)


def fit_to_types(action_set: ActionSet, rows: Rows, limits: Limits) -> None:
    """Narrows the limits of whole numbers to what the table's integer types can hold."""
    for at, name in enumerate(action_set.names):
        step = action_set.cost_table.step[at]
        if step and step % 1 == 0 and (dtype := rows.dtypes[name]).kind in "iu":
            least, most = integer_limits(dtype)
            np.maximum(limits.lowest[:, at], float(least), out=limits.lowest[:, at])
            np.minimum(limits.highest[:, at], float(most), out=limits.highest[:, at])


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
def ranges_on_grid(
    step: Floats, levels: Ints, is_round: Bools, factual: Floats, limits: Limits
) -> tuple[Floats, Floats, Floats, Floats]:
    """The `low`, `high`, `below` and `above` of `RowBounds`."""
    low = factual.copy()
    high = factual.copy()
    below = factual.copy()
    above = factual.copy()
    for row in range(factual.shape[0]):
        for column in range(factual.shape[1]):
            own = factual[row, column]
            if np.isnan(own):
                continue
            if levels[column]:
                low[row, column] = 0
                high[row, column] = max(levels[column] - 1, own)
                continue
            size = step[column]
            least_move = max(limits.least_move[row, column], 0.0)
            is_frozen = np.isinf(least_move)
            least_move = 0.0 if is_frozen else least_move
            under = 0.0 - _first_above(-own, least_move, size, is_round[column])
            over = _first_above(own, least_move, size, is_round[column])
            below[row, column] = under
            above[row, column] = over
            if not is_frozen:
                low[row, column] = nearest_allowed(limits.lowest[row, column], own, under, over, size, False)
                high[row, column] = nearest_allowed(limits.highest[row, column], own, under, over, size, False)
    return low, high, below, above
