"""Candidate points that change one column of a given point, and random points for when those all fail.

A *ray* is one way to change one column: a number up, a number down, or a category to one level. `ActionSet.rays` lists
them. A *sweep* tries some points along each of some rays.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable, move_cost, reach
from recourse_core.actions.grid import nearest_allowed
from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.search.task import SearchTask

# A move to the very end of a budget may exceed it by this share, through rounding alone.
BUDGET_SLACK = 1e-9
# A random point puts a number at one end of its range with this chance. Most models are monotone in most columns, and
# so score highest at an end.
AT_AN_END = 0.6


class Sweep(NamedTuple):
    """One entry for each candidate."""

    origin: Ints
    """The index of the point that it came from."""
    ray: Ints
    indices: Ints
    """Whose it is."""
    points: Floats
    costs: Floats


class _Origins(NamedTuple):
    """One entry for each point to sweep from."""

    indices: Ints
    points: Floats
    column_costs: Floats
    budgets: Floats


class _Bounds(NamedTuple):
    factual: Floats
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    max_changes: int


class _Rays(NamedTuple):
    column: Ints
    sign: Floats
    level: Floats


def sweep(row_bounds: RowBounds, origins: tuple[Ints, Floats], rays: Ints, budgets: Floats, shares: Floats) -> Sweep:
    """From each origin, along each of its rays: these shares of the longest move that its budget allows.

    `origins` is whose each point is, and the points. `rays` has a row for each origin, or one row for all of them; its
    entries index `action_set.rays`, with -1 for none. Moves are measured from the person's own value.
    """
    action_set = row_bounds.action_set
    indices, points = origins
    return _sweep(
        action_set.cost_table,
        _Rays(*action_set.rays),
        _Bounds(
            row_bounds.factual,
            row_bounds.low,
            row_bounds.high,
            row_bounds.below,
            row_bounds.above,
            action_set.max_changes,
        ),
        _Origins(indices, points, row_bounds.column_costs(indices, points), budgets),
        rays,
        shares,
    )


def sweep_from_own(row_bounds: RowBounds, indices: Ints, rays: Ints, shares: Floats) -> Sweep:
    """From each person's cheapest point: these shares of the way to their limits."""
    origins = (indices, cheapest_points(row_bounds, indices))
    return sweep(row_bounds, origins, rays, np.full(len(indices), np.inf), shares)


def cheapest_points(row_bounds: RowBounds, indices: Ints) -> Floats:
    """Each person's own point, with the least move in any number that the policy does not let stay."""
    factual = row_bounds.factual[indices]
    return row_bounds.snap(indices, factual) if row_bounds.must_change.any() else factual


@kernel
def _sweep(
    cost_table: CostTable, all_rays: _Rays, bounds: _Bounds, origins: _Origins, rays: Ints, shares: Floats
) -> Sweep:
    width = bounds.factual.shape[1]
    most = len(origins.indices) * rays.shape[1] * len(shares)
    found_origins = np.empty(most, dtype=np.int64)
    found_rays = np.empty(most, dtype=np.int64)
    points = np.empty((most, width))
    costs = np.empty(most)
    knots = cost_table.knots
    count = 0
    for origin, person in enumerate(origins.indices):
        total_cost = 0.0
        changes = 0
        for column in range(width):
            total_cost += origins.column_costs[origin, column]
            changes += origins.column_costs[origin, column] > 0
        for at in range(rays.shape[1]):
            ray = rays[origin if len(rays) > 1 else 0, at]
            column = all_rays.column[ray]
            factual = bounds.factual[person, column]
            low = bounds.low[person, column]
            high = bounds.high[person, column]
            is_new_change = origins.column_costs[origin, column] == 0
            if ray < 0 or not low < high or (is_new_change and changes >= bounds.max_changes):
                continue
            others_cost = total_cost - origins.column_costs[origin, column]
            budget = origins.budgets[origin] - others_cost
            levels = cost_table.levels[column]
            rate = cost_table.rate[column]
            first_knot = cost_table.first_knot[column]
            end_knot = cost_table.first_knot[column + 1]
            farthest = all_rays.level[ray]
            if not levels:
                limit = high if all_rays.sign[ray] > 0 else low
                farthest = reach(knots, first_knot, end_knot, rate, factual, limit, budget)
            grid = (factual, bounds.below[person, column], bounds.above[person, column], cost_table.step[column])
            previous = factual
            for share in shares:
                if levels:
                    value = farthest
                    cost = cost_table.switches[cost_table.first_switch[column] + int(factual) * levels + int(value)]
                else:
                    value = nearest_allowed(factual + share * (farthest - factual), *grid, False)
                    value = min(max(value, low), high)
                    cost = move_cost(knots, first_knot, end_knot, rate, factual, value)
                is_new = value != previous and value != origins.points[origin, column]
                if is_new and cost <= budget * (1 + BUDGET_SLACK) and cost < np.inf:
                    for other in range(width):
                        points[count, other] = origins.points[origin, other]
                    points[count, column] = value
                    costs[count] = others_cost + cost
                    found_origins[count] = origin
                    found_rays[count] = ray
                    count += 1
                previous = value
    found_origins = found_origins[:count]
    return Sweep(found_origins, found_rays[:count], origins.indices[found_origins], points[:count], costs[:count])


def random_points(task: SearchTask, indices: Ints, count: int) -> tuple[Ints, Floats, Floats]:
    """`count` points for each of `indices`, spread over their ranges: whose each one is, the points and their costs.

    Everyone gets the same pattern, drawn from the job's seed, so that advice does not depend on the batch.
    """
    row_bounds = task.row_bounds
    action_set = task.action_set
    random = np.random.default_rng(task.problem.settings.seed)
    shape = (count, len(action_set.columns))
    shares = np.where(random.random(shape) < AT_AN_END, random.integers(0, 2, shape), random.random(shape))
    turns = random.random(shape).argsort(axis=1)
    # The root favours points with many changes, since single changes have failed already.
    is_moved = turns < np.ceil(action_set.max_changes * np.sqrt(random.random((count, 1))))

    owners = np.repeat(indices, count)
    factual = row_bounds.factual[owners]
    low = row_bounds.low[owners]
    points = low + np.tile(shares, (len(indices), 1)) * (row_bounds.high[owners] - low)
    rays = _Rays(*action_set.rays)
    for column in np.flatnonzero(action_set.cost_table.levels):
        offered = rays.level[rays.column == column]
        points[:, column] = np.tile(random.choice(offered, count), len(indices)) if len(offered) else factual[:, column]
    points = row_bounds.snap(owners, np.where(np.tile(is_moved, (len(indices), 1)), points, factual))
    points = np.where(np.isinf(row_bounds.column_costs(owners, points)), factual, points)
    return owners, points, row_bounds.cost(owners, points)
