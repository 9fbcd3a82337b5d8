"""Combining single moves into advice that reaches a level of safety: a multiple-choice knapsack, solved greedily.

Each person has a list of options, each of which sets one column to one value. At most one option is taken for each
column. Their effects on the forecast's mean and variance are taken to add up.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel

# Each move raises the safety, so the search ends by itself. This only caps its time where there are many columns.
MAX_MOVES = 80
# Gains below this are rounding.
LEAST_GAIN = 1e-12
# `Limits.toll`, as a share of a typical cost.
TOLL = 0.03


class Options(NamedTuple):
    """Everyone's options, person by person. Costs and gains are against the person's starting point."""

    first: Ints
    """Where each person's options start, with the total at the end."""
    columns: Ints
    values: Floats
    costs: Floats
    mean_gains: Floats
    variance_gains: Floats
    """Both have a row for each source of updates."""


class Start(NamedTuple):
    """Each person's point before any option is taken, and its forecast, with a column for each source of updates."""

    points: Floats
    is_changed: Bools
    """Where that is not the person's own value, because the policy made it move."""
    means: Floats
    variances: Floats
    least_variances: Floats
    """Effects on the variance can add up to less than nothing, so it is held to this."""


class Limits(NamedTuple):
    max_changes: int
    toll: float
    """Every move counts as this much costlier, or dozens of tiny ones would be made."""
    is_divisible: Bools
    """The columns in which the last move may stop part of the way."""


class _Choice(NamedTuple):
    """The options that one person has taken so far."""

    point: Floats
    is_changed: Bools
    means: Floats
    variances: Floats
    held_costs: Floats
    """For each of the person's options, the cost of the option that it would replace; 0 if there is none."""
    held_mean_gains: Floats
    held_variance_gains: Floats
    surpluses: Floats
    """For each of the person's options, the surplus if it were taken next."""


@kernel
def cheapest_combinations(options: Options, start: Start, levels: Floats, limits: Limits) -> tuple[Ints, Floats]:
    """For each person and level, a cheap point that reaches it, or else the one that comes nearest; and whose it is."""
    people, width = start.points.shape
    sources = start.means.shape[1]
    most = 0
    for person in range(people):
        most = max(most, options.first[person + 1] - options.first[person])
    choice = _Choice(
        point=np.empty(width),
        is_changed=np.empty(width, dtype=np.bool_),
        means=np.empty(sources),
        variances=np.empty(sources),
        held_costs=np.empty(most),
        held_mean_gains=np.empty((sources, most)),
        held_variance_gains=np.empty((sources, most)),
        surpluses=np.empty(most),
    )
    owners = np.empty(people * len(levels), dtype=np.int64)
    points = np.empty((len(owners), width))
    count = 0
    for person in range(people):
        for level in levels:
            _reset(choice, start, person)
            _choose(options, choice, person, level, start.least_variances[person], limits, points[count])
            is_repeat = count > 0 and owners[count - 1] == person and is_same(points[count], points[count - 1])
            if not is_repeat and not is_same(points[count], start.points[person]):
                owners[count] = person
                count += 1
    return owners[:count], points[:count]


@inlined
def _reset(choice: _Choice, start: Start, person: int) -> None:
    copy_into(start.points[person], choice.point)
    copy_into(start.is_changed[person], choice.is_changed)
    copy_into(start.means[person], choice.means)
    copy_into(start.variances[person], choice.variances)
    choice.held_costs.fill(0)
    choice.held_mean_gains.fill(0)
    choice.held_variance_gains.fill(0)


@inlined
def _choose(
    options: Options, choice: _Choice, person: int, level: float, least_variances: Floats, limits: Limits, found: Floats
) -> None:
    """Takes the option that gains most for its cost, again and again. Before each, it looks for one option that would
    finish the job, and keeps the cheapest such point in `found`."""
    first = options.first[person]
    end = options.first[person + 1]
    columns = options.columns[first:end]
    costs = options.costs[first:end]
    found_cost = np.inf
    spent = 0.0
    changes = 0
    for is_changed in choice.is_changed:
        changes += is_changed
    for _ in range(MAX_MOVES):
        surplus = _weigh_options(options, choice, first, end, level, least_variances)
        has_room = changes < limits.max_changes
        best = -1
        best_merit = 0.0
        finisher = -1
        finisher_share = 1.0
        for at in range(end - first):
            if not (has_room or choice.is_changed[columns[at]]):
                continue
            extra = costs[at] - choice.held_costs[at]
            after = choice.surpluses[at]
            if after >= 0:
                share = surplus / (surplus - after) if limits.is_divisible[columns[at]] and surplus < 0 else 1.0
                if spent + share * extra < found_cost:
                    found_cost = spent + share * extra
                    finisher = at
                    finisher_share = share
            elif spent + extra < found_cost:
                price = max(extra, 0.0) + limits.toll
                if after - surplus > best_merit * price + LEAST_GAIN:
                    best = at
                    best_merit = (after - surplus) / price
        if finisher >= 0:
            copy_into(choice.point, found)
            value = options.values[first + finisher]
            found[columns[finisher]] = value - (1 - finisher_share) * (value - choice.point[columns[finisher]])
        if best < 0:
            break
        changes += not choice.is_changed[columns[best]]
        spent = spent + costs[best] - choice.held_costs[best]
        _take(options, choice, first, end, best)
    if found_cost == np.inf:
        copy_into(choice.point, found)


@inlined
def _weigh_options(
    options: Options, choice: _Choice, first: int, end: int, level: float, least_variances: Floats
) -> float:
    """Fills `choice.surpluses`, and gives the surplus as it is now.

    A surplus is the log-odds by which the most doubtful source clears `level`.
    """
    surplus = np.inf
    surpluses = choice.surpluses
    for source in range(len(least_variances)):
        mean = choice.means[source]
        variance = choice.variances[source]
        least = least_variances[source]
        surplus = min(surplus, mean - level * np.sqrt(max(variance, least)))
        mean_gains = options.mean_gains[source, first:end]
        variance_gains = options.variance_gains[source, first:end]
        held_mean_gains = choice.held_mean_gains[source]
        held_variance_gains = choice.held_variance_gains[source]
        # This loop has no branch, so that it compiles to vector instructions.
        for at in range(end - first):
            spread = np.sqrt(max(variance + variance_gains[at] - held_variance_gains[at], least))
            after = mean + mean_gains[at] - held_mean_gains[at] - level * spread
            surpluses[at] = after if source == 0 else min(surpluses[at], after)
    return surplus


@inlined
def _take(options: Options, choice: _Choice, first: int, end: int, taken: int) -> None:
    """Takes the person's option number `taken`, in place of any other in its column."""
    option = first + taken
    columns = options.columns[first:end]
    column = columns[taken]
    choice.point[column] = options.values[option]
    choice.is_changed[column] = True
    _set_in_column(choice.held_costs, columns, column, options.costs[option])
    for source in range(len(choice.means)):
        mean_gain = options.mean_gains[source, option]
        variance_gain = options.variance_gains[source, option]
        choice.means[source] = choice.means[source] + mean_gain - choice.held_mean_gains[source, taken]
        choice.variances[source] = choice.variances[source] + variance_gain - choice.held_variance_gains[source, taken]
        _set_in_column(choice.held_mean_gains[source], columns, column, mean_gain)
        _set_in_column(choice.held_variance_gains[source], columns, column, variance_gain)


@inlined
def _set_in_column(held: Floats, columns: Ints, column: int, value: float) -> None:
    for at in range(len(columns)):
        held[at] = value if columns[at] == column else held[at]


@inlined
def copy_into(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@inlined
def is_same(point: Floats, other: Floats) -> bool:
    """Missing values count as equal."""
    are_same = True
    for column in range(len(point)):
        are_same &= not abs(point[column] - other[column]) > 0
    return are_same
