"""From a task to each person's rays, and from the amounts along them back to points."""

from typing import Any, NamedTuple, cast

import numpy as np

from recourse_core.actions.grid import stepped
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.models.network import Network, NetworkSurface
from recourse_core.models.scorer import SINGLE_PRECISION_MARGIN
from recourse_core.models.small_network import SmallNetwork, logit_after, network_units
from recourse_core.search.solvers.additive.knapsack import Ranges
from recourse_core.search.solvers.additive.linear import ranges_of
from recourse_core.search.solvers.pilot_sample import best_rays
from recourse_core.search.solvers.small_networks.local_search import search
from recourse_core.search.solvers.small_networks.state import OWN_INPUTS, RAY, TOTALS, State
from recourse_core.search.task import Proposal, SearchTask

TRADE_ROUNDS = 4
# On a wide table, the ways to move a number are narrowed twice: to those that gained the pilot sample most, and then to
# those that gain the person most. Whoever finds nothing with these is searched again with all of them.
SCREENED_RAYS = 64
NUMBER_RAYS = 20
# The halvings that find the least rate among those.
HALVINGS = 8


class _Columns(NamedTuple):
    """The changeable columns: their place in the network's first layer, their costs and their rays."""

    table: Floats
    first_slots: Ints
    spreads: Floats
    positions: Ints
    steps: Floats
    rates: Floats
    levels: Ints
    first_switch: Ints
    switches: Floats
    ray_columns: Ints
    ray_signs: Floats
    ray_levels: Floats


def is_small_network(task: SearchTask) -> bool:
    """Whether `search_small_network` can take the task. It needs each number's cost to be proportional to its move."""
    is_proportional = not task.action_set.cost_table.knots.size
    return isinstance(task.scorer, Network) and task.scorer.small is not None and is_proportional


def search_small_network(task: SearchTask) -> Proposal:
    """It knows of no rule across columns. An answer with more changes than the job allows counts as not found."""
    action_set = task.action_set
    surface = cast(NetworkSurface, task.surface)
    entry = surface.entry
    # Plain tuples, since Numba takes several microseconds to recognise each named one.
    points, found = _search_everyone(
        tuple(cast(SmallNetwork, surface.network.small)),
        (
            entry.table,
            entry.first_slots,
            entry.spreads,
            action_set.columns,
            *action_set.cost_table[:5],
            *action_set.rays,
        ),
        tuple(ranges_of(task.row_bounds)),
        best_rays(task, SCREENED_RAYS)[0],
        surface.inputs,
        task.people,
        task.targets,
        action_set.typical_cost,
        max(1, round(TRADE_ROUNDS * task.effort)),
    )
    if not task.scorer.margin:
        _step_back_to_ties(task, points, found)
    if action_set.max_changes < len(action_set.columns):
        found &= task.row_bounds.changed(task.everyone, points).sum(axis=1) <= action_set.max_changes
    return Proposal.unproved(points, found)


def _step_back_to_ties(task: SearchTask, points: Floats, found: Bools) -> None:
    """The search keeps a margin for single precision, but a network in double precision accepts an exact tie."""
    row_bounds = task.row_bounds
    steps = task.action_set.cost_table.step
    moves = points - row_bounds.factual
    indices, columns = np.nonzero(found[:, None] & (steps > 0) & (np.abs(moves) > 0))
    if not len(indices):
        return
    shorter = points[indices]
    shorter[np.arange(len(indices)), columns] -= np.sign(moves[indices, columns]) * steps[columns]
    shorter = row_bounds.snap(indices, shorter, outward=False)
    logits, keeps_rules = task.logits(indices, shorter)
    is_accepted = keeps_rules & task.reaches(indices, logits)
    points[indices[is_accepted]] = shorter[is_accepted]


@kernel
def _search_everyone(
    network_fields: tuple[Any, ...],
    column_fields: tuple[Any, ...],
    range_fields: tuple[Any, ...],
    likely_rays: Ints,
    inputs: Floats,
    people: Ints,
    targets: Floats,
    stride: float,
    rounds: int,
) -> tuple[Floats, Bools]:
    network = SmallNetwork(*network_fields)
    columns = _Columns(*column_fields)
    ranges = Ranges(*range_fields)
    count, width = ranges.factual.shape
    rays = len(columns.ray_signs)
    state = State(
        network,
        np.zeros((rays, inputs.shape[1]), dtype=np.float32),
        network_units(network, OWN_INPUTS + 1),
        np.zeros(rays + 1, dtype=RAY),
        np.zeros(width),
        np.zeros(1, dtype=TOTALS),
    )
    number_rays = _write_number_rows(state.rows, columns)
    totals = state.totals[0]
    points = np.zeros((count, width))
    found = np.zeros(count, dtype=np.bool_)
    rates = np.zeros(len(likely_rays), dtype=np.float32)
    for person in range(count):
        point = points[person]
        for is_narrowed in (number_rays > 1.5 * NUMBER_RAYS, False):
            _start(state, columns, ranges, person, inputs[people[person]], point)
            # Someone who is at their target already, or all but, is left to the search that can prove or settle a tie.
            if not totals.logit < targets[person] - SINGLE_PRECISION_MARGIN:
                break
            # The driver scores the point with sums in another order, which may round differently.
            totals.target = targets[person] + SINGLE_PRECISION_MARGIN
            least_rate = (
                _screen(state, columns, ranges, person, point, stride, likely_rays, rates) if is_narrowed else 0.0
            )
            totals.rays = 0
            for at in range(len(likely_rays) if is_narrowed else rays):
                row = likely_rays[at] if is_narrowed else at
                if not is_narrowed or rates[at] >= least_rate or not columns.ray_signs[row]:
                    _add_ray(state, columns, ranges, person, point, row)
            found[person] = search(state, stride, rounds)
            if found[person] or not is_narrowed:
                break
        if found[person]:
            _write_point(state, columns, ranges, person, point)
    return points, found


@inlined
def _write_number_rows(rows: Floats, columns: _Columns) -> int:
    """They are the same for everyone. Gives their count."""
    count = 0
    for row, column in enumerate(columns.ray_columns):
        if columns.ray_signs[row]:
            position = columns.positions[column]
            scale = columns.ray_signs[row] / (columns.spreads[position] * columns.rates[column])
            slopes = columns.table[columns.first_slots[position]]
            for unit in range(np.uint64(len(slopes))):
                rows[row, unit] = scale * slopes[unit]
            count += 1
    return count


@inlined
def _start(state: State, columns: _Columns, ranges: Ranges, person: int, inputs: Floats, point: Floats) -> None:
    """At the person's own point, with the least move in any number that the policy does not let stay."""
    totals = state.totals[0]
    for unit in range(np.uint64(len(inputs))):
        state.units[0, unit] = inputs[unit]
    for column in range(np.uint64(len(point))):
        own = point[column] = ranges.factual[person, column]
        state.amounts[column] = 0.0
        if own < ranges.low[person, column] or own > ranges.high[person, column]:
            point[column] = min(max(own, ranges.low[person, column]), ranges.high[person, column])
            position = columns.positions[column]
            size = (point[column] - own) / columns.spreads[position]
            for unit in range(np.uint64(len(inputs))):
                state.units[0, unit] += size * columns.table[columns.first_slots[position], unit]
    for unit in range(np.uint64(len(inputs))):
        state.units[OWN_INPUTS, unit] = state.units[0, unit]
    totals.cost = 0.0
    totals.own_logit = totals.logit = logit_after(state.network, state.units, state.units, OWN_INPUTS, 0.0)


@inlined
def _room(columns: _Columns, ranges: Ranges, person: int, point: Floats, row: int) -> float:
    """The cost of the longest move along a number's ray."""
    column = np.uint64(columns.ray_columns[row])
    limit = ranges.high[person, column] if columns.ray_signs[row] > 0 else ranges.low[person, column]
    return float(abs(limit - point[column]) * columns.rates[column])


@inlined
def _screen(
    state: State,
    columns: _Columns,
    ranges: Ranges,
    person: int,
    point: Floats,
    stride: float,
    rows: Ints,
    rates: Floats,
) -> float:
    """Writes what a typical move along each number's ray gains for its cost, and gives the least rate to keep."""
    own_logit = state.totals[0].logit
    highest = np.float32(0)
    for at, row in enumerate(rows):
        amount = min(stride, _room(columns, ranges, person, point, row)) if columns.ray_signs[row] else 0.0
        rate = (logit_after(state.network, state.units, state.rows, row, amount) - own_logit) / amount
        rates[at] = rate if amount > 0 else -1.0
        highest = max(highest, rates[at])
    lowest = np.float32(0)
    for _ in range(HALVINGS):
        middle = (lowest + highest) / np.float32(2)
        count = 0
        for row in range(np.uint64(len(rates))):
            count += rates[row] >= middle
        lowest, highest = (middle, highest) if count >= NUMBER_RAYS else (lowest, middle)
    return float(lowest)


@inlined
def _add_ray(state: State, columns: _Columns, ranges: Ranges, person: int, point: Floats, row: int) -> None:
    """Unless the person has no room along it."""
    totals = state.totals[0]
    column = columns.ray_columns[row]
    ray = state.rays[totals.rays]
    ray.row = row
    ray.column = column
    ray.amount = ray.best = ray.room = 0.0
    if columns.ray_signs[row]:
        rate = columns.rates[column]
        first = ranges.above[person, column] if columns.ray_signs[row] > 0 else ranges.below[person, column]
        ray.step = columns.steps[column] * rate
        ray.first = abs(first - point[column]) * rate if point[column] == ranges.factual[person, column] else ray.step
        ray.room = _room(columns, ranges, person, point, row)
    elif ranges.low[person, column] < ranges.high[person, column]:
        own = int(point[column])
        level = int(columns.ray_levels[row])
        cost = columns.switches[columns.first_switch[column] + own * columns.levels[column] + level]
        if 0 < cost < np.inf:
            ray.first = ray.step = ray.room = cost
            first_slot = columns.first_slots[columns.positions[column]]
            old = columns.table[first_slot + own]
            new = columns.table[first_slot + level]
            effect = state.rows[row]
            scale = np.float32(1 / cost)
            for unit in range(np.uint64(len(effect))):
                effect[unit] = scale * (new[unit] - old[unit])
    ray.steps_per_cost = 1 / ray.step if ray.step else 0.0
    totals.rays += ray.room > 0


@inlined
def _write_point(state: State, columns: _Columns, ranges: Ranges, person: int, point: Floats) -> None:
    """Exactly on the grid and within the limits, which amounts in cost are only up to rounding."""
    for at in range(state.totals[0].rays):
        ray = state.rays[at]
        if not ray.amount:
            continue
        column = ray.column
        sign = columns.ray_signs[ray.row]
        if not sign:
            point[column] = columns.ray_levels[ray.row]
            continue
        first = ranges.above[person, column] if sign > 0 else ranges.below[person, column]
        limit = ranges.high[person, column] if sign > 0 else ranges.low[person, column]
        value = point[column] + sign * ray.amount / columns.rates[column]
        if ray.step:
            value = stepped(first, np.rint((value - first) / columns.steps[column]), columns.steps[column])
        point[column] = limit if ray.amount == ray.room else sign * min(max(sign * value, sign * first), sign * limit)
