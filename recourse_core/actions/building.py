"""From the job's keys and the training rows to an action set, with every default filled in and every key checked."""

import math

import numpy as np
import pandas as pd

from recourse_core.actions.action_set import ActionSet, LimitFormula
from recourse_core.actions.costs import CostTable, comparison_weights, median_deviation, percentile_knots, switch_costs
from recourse_core.actions.job_schema import stated_codes
from recourse_core.actions.parsing import Parser, levels_in
from recourse_core.actions.rules import joint_rules, policy_rules
from recourse_core.arrays import Floats
from recourse_core.data.rows import Rows
from recourse_core.data.schema import MAX_LEVELS, Column, Schema
from recourse_core.errors import InputError
from recourse_core.job import Action, Settings
from recourse_core.job.actions import NUMBER_KEYS
from recourse_core.job.files import suggestion

# A note names no more columns than this. A bureau's table can have hundreds with codes.
COLUMNS_IN_A_NOTE = 12


def build_action_set(settings: Settings, train: Rows) -> ActionSet:
    """The action set of a job."""
    schema = train.schema
    for column in schema.columns:
        if member := next((name for name in column.members if name in settings.actions), None):
            raise InputError(f"actions: {member!r} is in the one-hot group {column.name!r}; name the group instead")
    if derived := next((name for name in settings.rules.derived if name in settings.actions), None):
        raise InputError(f"actions: {derived!r} is derived, so it changes only through its formula")
    positions = sorted(schema.position(name, "actions") for name in settings.actions)
    columns = [schema.columns[position] for position in positions]
    hardness = comparison_weights([each.name for each in columns], settings.comparisons) if settings.comparisons else {}

    actions = []
    rates = []
    switches = []
    knots = []
    ranks = {}
    for position, column in zip(positions, columns, strict=True):
        action = settings.actions[column.name]
        action = action.model_copy(update={"weight": action.weight * hardness.get(column.name, 1.0)})
        rate = 0.0
        curve = np.empty((2, 0))
        costs = np.empty(0)
        if column.is_number:
            action = _number_defaults(action, column)
            rate, curve = _number_cost(settings.cost, column, column.amounts(train.values[:, position]))
        else:
            action = _category_defaults(action, column, train.source)
            codes = [column.code(level) for level in action.order or action.values or ()]
            if action.order:
                ranks[column.name] = np.full(len(column.levels), np.nan)
                ranks[column.name][codes] = np.arange(len(codes))
            allowed = np.isin(np.arange(len(column.levels)), codes)
            costs = switch_costs(allowed, ranks.get(column.name), action.direction, action.number("max_change")).ravel()
        actions.append(action)
        rates.append(rate * action.weight)
        switches.append(costs * action.weight)
        knots.append(curve * [[1], [action.weight]])

    cost_table = CostTable(
        step=np.array([action.step or action.precision or 0.0 for action in actions], dtype=float),
        rate=np.array(rates, dtype=float),
        levels=np.array([len(column.levels) for column in columns], dtype=np.int64),
        first_switch=np.cumsum([0, *map(len, switches)]),
        switches=np.concatenate([np.empty(0), *switches]),
        first_knot=np.cumsum([0, *(curve.shape[1] for curve in knots)]),
        knots=np.ascontiguousarray(np.concatenate([np.empty((2, 0)), *knots], axis=1)),
    )
    limit_formulas = [
        LimitFormula(at, key, Parser(schema, ranks, f"actions.{columns[at].name}.{key}").formula(text))
        for at, action in enumerate(actions)
        for key, text in action.formulas().items()
    ]
    return ActionSet(
        schema=schema,
        columns=np.array(positions, dtype=np.int64),
        actions=tuple(actions),
        cost_table=cost_table,
        rules=joint_rules(settings.rules, train, ranks),
        max_changes=min(settings.rules.max_changes or len(columns), len(columns)),
        policy_rules=policy_rules(settings.policy, train, ranks),
        limit_formulas=tuple(limit_formulas),
        notes=(*_notes_on_codes(settings, schema), *_notes_on_levels(settings, train)),
    )


def _notes_on_codes(settings: Settings, schema: Schema) -> tuple[str, ...]:
    stated = stated_codes(settings, list(schema.by_name))
    guessed = [column for column in schema.by_name.values() if column.codes and column.name not in stated]
    if not guessed:
        return ()
    guessed.sort(key=lambda column: column.name not in settings.actions)
    listed = [f"{', '.join(f'{code:.0f}' for code in column.codes)} in {column.name}" for column in guessed]
    if len(listed) > COLUMNS_IN_A_NOTE:
        listed[COLUMNS_IN_A_NOTE:] = [f"values in {len(listed) - COLUMNS_IN_A_NOTE:,} more columns"]
    return (
        f"These values were taken as codes, not amounts, so advice never moves into or out of them: "
        f"{'; '.join(listed)}. Set `codes` to say otherwise.",
    )


def _notes_on_levels(settings: Settings, train: Rows) -> list[str]:
    extras = {column.name: column for column in train.schema.extras}
    named = dict.fromkeys(pair for text in settings.policy for pair in levels_in(text, "policy"))
    return [
        f"The policy names {level!r} in {name}, which no row of `train` has. Check its spelling."
        for name, level in named
        if name in extras and extras[name].code(level) not in train.column(name)
    ]


def _number_defaults(action: Action, column: Column) -> Action:
    low = action.min
    if low is None:
        # A stated limit beyond the whole training range leaves the other limit no room but itself.
        low = min(column.low, action.max) if isinstance(action.max, float) else column.low
    high = action.max
    if high is None:
        high = max(column.high, low) if isinstance(low, float) else column.high
    grid = {} if action.step or action.precision is not None else _default_grid(action, column)
    action = action.model_copy(update={"min": low, "max": high, **grid})
    reach = action.number("max_change")
    if reach and reach < (step := action.step or action.precision or 0):
        raise InputError(f"actions.{column.name}: max_change {reach:g} is less than one step of {step:g}")
    return action


def _default_grid(action: Action, column: Column) -> dict[str, float]:
    spacing = float(np.spacing(max(abs(column.low), abs(column.high))))
    if column.whole and 4 * spacing > 1:
        return {"step": 4 * spacing}  # near 2**53 and beyond, floats cannot count in ones
    precision = column.precision
    if (reach := action.number("max_change")) and reach < precision:
        # A move must fit within `max_change`, so round hundreds give way. Whole numbers stay whole.
        precision = max(float(f"1e{math.floor(math.log10(reach))}"), float(column.whole))
    return {"precision": precision}


def _number_cost(cost: str, column: Column, values: Floats) -> tuple[float, Floats]:
    """The `rate` and the `knots` of the cost table."""
    if cost == "percentile":
        return 1 / (column.high - column.low or column.spread), percentile_knots(values)
    return 1 / (median_deviation(values, column) if cost == "mad" else column.spread), np.empty((2, 0))


def _category_defaults(action: Action, column: Column, train: pd.DataFrame) -> Action:
    where = f"actions.{column.name}"
    if not column.levels:
        raise InputError(f"{where}: it is neither a number nor a category of at most {MAX_LEVELS:,} levels")
    if action.has_number_keys:
        raise InputError(
            f"{where}: {NUMBER_KEYS} are for numbers, and this is a category with levels such as "
            f"{column.levels[0]!r} and {column.levels[-1]!r}"
        )
    for level in action.order or action.values or ():
        if column.code(level) == len(column.levels):
            raise InputError(f"{where}: `train` has no level {level!r}{suggestion(str(level), column.levels)}")
    if action.order:
        return action
    listed = sorted(column.code(level) for level in action.values or column.levels)
    levels = [column.levels[code] for code in listed]
    is_ordered = not column.members and getattr(train[column.name].dtype, "ordered", False)
    if action.direction == "any" and action.max_change is None and (action.values or not is_ordered):
        return action.model_copy(update={"values": levels})
    if is_ordered or not any(isinstance(level, str) for level in levels):
        return action.model_copy(update={"order": levels, "values": None})
    raise InputError(f"{where}: direction and max_change need the levels' `order`")
