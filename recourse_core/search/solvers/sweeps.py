"""Candidate points that change one column of a given point, and far-flung points for when those all fail."""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable, move_cost
from recourse_core.actions.row_bounds import RowBounds, reach, snapped
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.search.task import SearchTask


class Sweep(NamedTuple):
    origin: Ints
    """The index of the point that each candidate came from."""
    ray: Ints
    indices: Ints
    points: Floats
    costs: Floats


def sweep(row_bounds: RowBounds, origins: tuple[Ints, Floats], rays: Ints, budgets: Floats, shares: Floats) -> Sweep:
    """From each origin, along each of its row of `rays`: these shares of the longest move that its budget allows.

    `rays` index `action_set.rays`, with -1 for none; one row serves every origin.
    """
    action_set = row_bounds.action_set
    ranges = row_bounds.factual, row_bounds.low, row_bounds.high
    indices, points = origins
    return Sweep(
        *_sweep(
            action_set.cost_table,
            ranges,
            action_set.rays,
            (indices, points, row_bounds.column_costs(indices, points)),
            rays,
            (budgets, shares, action_set.max_changes),
        )
    )


def all_rays(row_bounds: RowBounds) -> Ints:
    return np.arange(len(row_bounds.action_set.rays[0]))[None]


@kernel
def _sweep(
    cost_table: CostTable,
    ranges: tuple[Floats, Floats, Floats],
    ray_table: tuple[Ints, Floats, Floats],
    origins: tuple[Ints, Floats, Floats],
    rays: Ints,
    limits: tuple[Floats, Floats, int],
) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    step, rate, levels, first_switch, switches, first_knot, knots = cost_table
    (owns, lows, highs) = ranges
    (ray_columns, signs, ray_levels) = ray_table
    (indices, starts, start_costs) = origins
    (budgets, shares, max_changes) = limits
    most = len(indices) * rays.shape[1] * len(shares)
    width = owns.shape[1]
    count = 0
    labels = np.empty((3, most), dtype=np.int64)
    points = np.empty((most, width))
    costs = np.empty(most)
    for origin in range(len(indices)):
        person = indices[origin]
        total = 0.0
        changes = 0
        for column in range(width):
            total = total + start_costs[origin, column]
            changes = changes + (start_costs[origin, column] > 0)
        for index in range(rays.shape[1]):
            ray = rays[origin if len(rays) > 1 else 0, index]
            column = ray_columns[ray]
            factual = owns[person, column]
            low = lows[person, column]
            high = highs[person, column]
            spent = start_costs[origin, column]
            if ray < 0 or not low < high or (spent == 0 and changes >= max_changes):
                continue
            left = budgets[origin] - (total - spent)
            far = ray_levels[ray]
            last = factual
            first = first_knot[column]
            end = first_knot[column + 1]
            if not levels[column]:
                far = reach(knots, first, end, rate[column], factual, high if signs[ray] > 0 else low, left)
            for share in shares:
                if levels[column]:
                    value = far
                    cost = switches[first_switch[column] + int(factual) * levels[column] + int(far)]
                else:
                    value = min(
                        max(snapped(factual, factual + share * (far - factual), step[column], False), low), high
                    )
                    cost = move_cost(knots, first, end, rate[column], factual, value)
                if value != last and value != starts[origin, column] and cost <= left * (1 + 1e-9) and cost < np.inf:
                    for other in range(width):
                        points[count, other] = starts[origin, other]
                    points[count, column] = value
                    costs[count] = total - spent + cost
                    labels[0, count] = origin
                    labels[1, count] = ray
                    labels[2, count] = person
                    count += 1
                last = value
    return labels[0, :count], labels[1, :count], labels[2, :count], points[:count], costs[:count]


def scattered(task: SearchTask, indices: Ints, count: int) -> tuple[Ints, Floats, Floats]:
    """Up to `count` allowed points for each of `indices`, spread over their ranges, with their owners and costs.

    Everyone gets the same pattern, drawn from the job's seed.
    """
    row_bounds = task.row_bounds
    action_set = task.action_set
    random = np.random.default_rng(task.problem.settings.seed)
    shape = count, len(action_set.columns)
    shares = np.where(random.random(shape) < 0.6, random.integers(0, 2, shape), random.random(shape))
    places = random.random(shape).argsort(axis=1)
    is_moved = places < np.ceil(action_set.max_changes * np.sqrt(random.random((count, 1))))
    owners = np.repeat(indices, count)
    low = row_bounds.low[owners]
    high = row_bounds.high[owners]
    factual = row_bounds.factual[owners]
    points = low + np.tile(shares, (len(indices), 1)) * (high - low)
    for column in np.flatnonzero(action_set.cost_table.levels):
        offered = action_set.rays[2][action_set.rays[0] == column]
        points[:, column] = np.tile(random.choice(offered, count), len(indices)) if len(offered) else factual[:, column]
    points = row_bounds.snap(owners, np.where(np.tile(is_moved, (len(indices), 1)), points, factual))
    points = np.where(np.isinf(row_bounds.column_costs(owners, points)), factual, points)
    return owners, points, row_bounds.cost(owners, points)
