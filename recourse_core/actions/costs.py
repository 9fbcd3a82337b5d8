"""What a change costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel
from recourse_core.data.schema import Column
from recourse_core.errors import InputError
from recourse_core.job import Comparison
from recourse_core.job.files import suggestion

# One at each whole percentile, from 0 to 100.
PERCENTILE_KNOTS = 101
# Halving this often finds a move's end to a sixteen-millionth of its length.
BISECTIONS = 24
# Newton's method settles in a few steps. This only guarantees an end.
MAX_NEWTON_STEPS = 200


class CostTable(NamedTuple):
    """The steps and costs of the changeable columns, as arrays that compiled code can read."""

    step: Floats
    """0 where any move is allowed."""
    rate: Floats
    """The cost of one unit of a number; where it has knots, of one unit outside them."""
    levels: Ints
    """0 for a number."""
    first_switch: Ints
    """Where each column's part of `switches` starts, with the total at the end."""
    switches: Floats
    """For each category, the cost from each level, or an unseen one, to each level. Infinite if not allowed."""
    first_knot: Ints
    """Where each column's part of `knots` starts, with the total at the end."""
    knots: Floats
    """Values and their cumulative costs, in two rows, for numbers whose cost is not proportional to the move."""


@helper
def _curve_at(knots: Floats, first: int, end: int, rate: float, value: float) -> float:
    """The cumulative cost at `value`: moving between two values costs the difference."""
    if value <= knots[0, first]:
        return knots[1, first] - rate * (knots[0, first] - value)
    if value >= knots[0, end - 1]:
        return knots[1, end - 1] + rate * (value - knots[0, end - 1])
    right = first + np.searchsorted(knots[0, first:end], value)
    share = (value - knots[0, right - 1]) / (knots[0, right] - knots[0, right - 1])
    return knots[1, right - 1] + share * (knots[1, right] - knots[1, right - 1])


@helper
def move_cost(knots: Floats, first: int, end: int, rate: float, start: float, value: float) -> float:
    """The cost of moving a number, whose knots, if it has any, run from `first` to `end`."""
    if first == end:
        return rate * abs(value - start)
    return abs(_curve_at(knots, first, end, rate, value) - _curve_at(knots, first, end, rate, start))


@helper
def reach(knots: Floats, first: int, end: int, rate: float, factual: float, far: float, budget: float) -> float:
    """How far toward `far` a number can move at a cost of at most `budget`."""
    if first == end:
        return factual + np.copysign(min(abs(far - factual), max(budget, 0.0) / rate), far - factual)
    if move_cost(knots, first, end, rate, factual, far) <= budget:
        return far
    near = factual
    for _ in range(BISECTIONS):
        middle = (near + far) / 2
        if move_cost(knots, first, end, rate, factual, middle) > budget:
            far = middle
        else:
            near = middle
    return near


@kernel
def column_costs(cost_table: CostTable, factual: Floats, indices: Ints, points: Floats) -> Floats:
    """What each column of each point costs the person that `indices` names."""
    rate = cost_table.rate
    levels = cost_table.levels
    first_switch = cost_table.first_switch
    switches = cost_table.switches
    first_knot = cost_table.first_knot
    knots = cost_table.knots
    costs = np.zeros(points.shape)
    for row in range(len(indices)):
        for column in range(points.shape[1]):
            own = factual[indices[row], column]
            value = points[row, column]
            if value == own or np.isnan(own):
                continue
            if levels[column]:
                is_level = 0 <= value < levels[column]
                at = first_switch[column] + int(own) * levels[column]
                costs[row, column] = switches[at + int(value)] if is_level else np.inf
            else:
                costs[row, column] = move_cost(
                    knots, first_knot[column], first_knot[column + 1], rate[column], own, value
                )
    return costs


@kernel
def longest_strides(cost_table: CostTable, points: Floats, others: Floats) -> Floats:
    """For each pair of points, the cost of the column in which they differ most."""
    rate = cost_table.rate
    levels = cost_table.levels
    first_switch = cost_table.first_switch
    switches = cost_table.switches
    strides = np.zeros(len(points))
    for row in range(len(points)):
        for column in range(points.shape[1]):
            one = points[row, column]
            other = others[row, column]
            size = levels[column]
            if one == other or np.isnan(one):
                continue
            stride = rate[column] * abs(one - other)
            if size:
                # The cheaper way between two levels. The highest code may be an unseen level, which nobody moves to.
                higher = int(max(one, other))
                lower = int(min(one, other))
                stride = switches[first_switch[column] + higher * size + lower]
                if higher < size:
                    stride = min(stride, switches[first_switch[column] + lower * size + higher])
            strides[row] = max(strides[row], stride)
    return strides


@kernel
def total_costs(costs: Floats, max_changes: int) -> Floats:
    """The cost of each point; infinite if it changes too many columns."""
    totals = np.empty(len(costs))
    for row in range(len(costs)):
        total = 0.0
        changes = 0
        for column in range(costs.shape[1]):
            total += costs[row, column]
            changes += costs[row, column] > 0
        totals[row] = total if changes <= max_changes else np.inf
    return totals


def median_deviation(values: Floats, column: Column) -> float:
    """The median absolute deviation. Where most values are equal it is 0, and the standard deviation stands in."""
    known = values[np.isfinite(values)]
    return (float(np.median(np.abs(known - np.median(known)))) if len(known) else 0.0) or column.spread


def percentile_knots(values: Floats) -> Floats:
    """Observed values at each percentile, and the share of rows at or below each."""
    known = np.sort(values[np.isfinite(values)])
    if not len(known):
        return np.empty((2, 0))
    at = np.unique(np.quantile(known, np.linspace(0, 1, PERCENTILE_KNOTS), method="inverted_cdf"))
    return np.array([at, np.searchsorted(known, at, side="right") / len(known)])


def switch_costs(allowed: Bools, ranks: Floats | None, direction: str, max_change: float | None) -> Floats:
    """Unweighted costs between levels. `ranks` is each level's place in the order, NaN if it has none."""
    count = len(allowed)
    costs = np.ones((count + 1, count))
    if ranks is not None:
        passed = ranks[None, :] - np.append(ranks, np.nan)[:, None]
        is_legal = {"up": passed > 0, "down": passed < 0, "any": ~np.isnan(passed)}[direction]
        costs = np.where(is_legal & (np.abs(passed) <= (max_change or np.inf)), np.abs(passed), np.inf)
    costs[:, ~allowed] = np.inf
    costs[np.arange(count), np.arange(count)] = 0
    return costs


def comparison_weights(columns: Sequence[str], comparisons: Sequence[Comparison]) -> dict[str, float]:
    """Bradley-Terry strengths of being hard to change, with a mean of 1.

    Each column also wins and loses half a game against a column of strength 1, so that one that was never judged
    harder is cheap but not free.
    """
    wins = np.zeros((len(columns), len(columns)))
    for answer in comparisons:
        for name in (answer.harder, answer.easier):
            if name not in columns:
                raise InputError(f"comparisons: {name!r} is not under `actions`{suggestion(name, columns)}")
        if answer.harder == answer.easier:
            raise InputError(f"comparisons: {answer.harder!r} is compared with itself")
        wins[columns.index(answer.harder), columns.index(answer.easier)] += answer.count
    games = wins + wins.T
    skill = np.zeros(len(columns))  # the strengths' logarithms, fitted by Newton's method
    for _ in range(MAX_NEWTON_STEPS):
        beats = 1 / (1 + np.exp(skill[None, :] - skill[:, None]))
        beats_average = 1 / (1 + np.exp(-skill))
        slope = wins.sum(axis=1) + 0.5 - (games * beats).sum(axis=1) - beats_average
        coupling = games * beats * beats.T
        curvature = np.diag(coupling.sum(axis=1) + beats_average * (1 - beats_average)) - coupling
        newton = np.linalg.solve(curvature, slope)
        skill += newton / max(1.0, np.abs(newton).max())
        if np.abs(newton).max() < 1e-12:
            break
    return dict(zip(columns, (np.exp(skill) / np.exp(skill).mean()).tolist(), strict=True))
