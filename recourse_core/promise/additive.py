"""Candidates for any model: tabulate what each column does alone, and combine the moves as if their effects added up.

One table serves every level of safety, which takes a few calls of the models where a search for each level would take
hundreds. Columns interact, so the table is made again around the most promising candidate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.promise.safety import ForecastSurface, Outlook, Path
from recourse_core.search.solvers.incumbents import best_of_each
from recourse_core.search.solvers.pilot_sample import best_rays
from recourse_core.search.solvers.sweeps import sweep
from recourse_core.search.task import SearchTask

FIRST_RAYS = 64
LATER_RAYS = 16
# Shares of a column's whole range in the first table, and of what the budget allows in the second.
FIRST_SHARES = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
LATER_SHARES = np.array([0.03, 0.07, 0.12, 0.19, 0.28, 0.4, 0.55, 0.75, 1])
# The second table reaches this multiple of the anchor's cost.
BUDGET = 1.4
# It is made around the candidate that is nearest to this safety, which most promises are close to.
ANCHOR_SAFETY = 2.0
FIRST_LEVELS = np.array([1.0, 2.2, 3.5])
# The table is not exact, so each choice aims this much past its level.
OVERSHOOT = 0.03
# Every move counts as costlier by this share of a typical cost, or dozens of tiny ones would be made.
TOLL = 0.03
# Effects on the variance can add up to less than nothing. It is held to this share of the anchor's.
LEAST_VARIANCE = 0.5
MAX_MOVES = 80


class _Table(NamedTuple):
    """Values that a column may take, person by person, and what each does against the person's own value.

    Means and variances have a column for each source of updates.
    """

    first: Ints
    """Where each person's options start, with the total at the end."""
    columns: Ints
    values: Floats
    costs: Floats
    mean_gains: Floats
    variance_gains: Floats


class _Start(NamedTuple):
    """What the table takes each person's own point to have."""

    points: Floats
    means: Floats
    variances: Floats
    least_variances: Floats


class _Limits(NamedTuple):
    max_changes: int
    toll: float
    is_divisible: Bools
    """The columns in which the last move may stop part of the way."""


def additive_path(task: SearchTask, surfaces: Sequence[ForecastSurface], levels: Floats) -> Path:
    """Candidates at about these levels of safety."""
    search = _Search(task, surfaces)
    search.solve(FIRST_LEVELS, FIRST_SHARES)
    search.move_anchors()
    search.solve(levels + OVERSHOOT, LATER_SHARES)
    return Path.joined(search.found)


class _Search:
    def __init__(self, task: SearchTask, surfaces: Sequence[ForecastSurface]) -> None:
        self.task = task
        self.surfaces = surfaces
        self.anchors = task.row_bounds.factual.copy()
        self.budgets = np.full(len(task), np.inf)
        self.rays = best_rays(task, FIRST_RAYS)
        self.found: list[Path] = []

    def solve(self, levels: Floats, shares: Floats) -> None:
        action_set = self.task.action_set
        # Between two values that were tried, only a smooth model's score can be told.
        is_divisible = (action_set.cost_table.levels == 0) & self.task.scorer.is_smooth
        limits = _Limits(action_set.max_changes, TOLL * action_set.typical_cost, is_divisible)
        indices, points = _combinations(*self._table(shares), levels, limits)
        points = self.task.row_bounds.snap(indices, points)
        keeps_rules = self.task.row_bounds.complete(indices, points)[1]
        indices = indices[keeps_rules]
        points = points[keeps_rules]
        self.found.append(Path(indices, points, *Outlook.at(self.surfaces, indices, points)))

    def _moments(self, indices: Ints, points: Floats) -> Floats:
        """By point: the means, then the variances, of each source."""
        # Person by person, since trees share work between the points of one person.
        order = np.argsort(indices, kind="stable")
        means, spreads = Outlook.at(self.surfaces, indices[order], points[order])
        moments = np.empty((len(indices), 2, len(self.surfaces)))
        moments[order] = np.round(np.stack([means, spreads**2], axis=1), 9)
        return moments

    def _table(self, shares: Floats) -> tuple[_Table, _Start]:
        task = self.task
        row_bounds = self.task.row_bounds
        swept = sweep(row_bounds, (task.everyone, row_bounds.factual), self.rays, self.budgets, shares)
        swept_columns = task.action_set.rays[0][swept.ray]
        swept_values = swept.points[np.arange(len(swept.indices)), swept_columns]
        # The anchor's own changes are options too. Undoing each of them shows what it does.
        changers, changed = np.nonzero(row_bounds.changed(task.everyone, self.anchors))
        owners = np.concatenate([swept.indices, changers])
        columns = np.concatenate([swept_columns, changed])
        points = self.anchors[owners]
        points[np.arange(len(owners)), columns] = np.concatenate([swept_values, row_bounds.factual[changers, changed]])

        moments = self._moments(np.concatenate([task.everyone, owners]), np.vstack([self.anchors, points]))
        at_anchor, at_swept, at_undone = np.split(moments, [len(task), len(task) + len(swept.indices)])
        anchor_gains = np.zeros((*self.anchors.shape, *moments.shape[1:]))
        anchor_gains[changers, changed] = at_anchor[changers] - at_undone
        gains = anchor_gains[owners, columns]
        gains[: len(swept.indices)] += at_swept - at_anchor[swept.indices]
        at_own = at_anchor - anchor_gains.sum(axis=1)
        start = _Start(row_bounds.factual, at_own[:, 0].copy(), at_own[:, 1].copy(), LEAST_VARIANCE * at_anchor[:, 1])

        mean_gains = gains[:, 0].max(axis=1)
        self._narrow_rays(swept.indices, swept.ray, mean_gains[: len(swept.indices)] / np.sqrt(swept.costs))
        is_allowed = row_bounds.complete(owners, points)[1] | (np.arange(len(owners)) >= len(swept.indices))
        kept = np.flatnonzero(is_allowed & (mean_gains > 0))
        kept = kept[np.argsort(owners[kept], kind="stable")]
        anchor_costs = row_bounds.column_costs(task.everyone, self.anchors)[changers, changed]
        table = _Table(
            first=np.searchsorted(owners[kept], np.arange(len(task) + 1)),
            columns=columns[kept],
            values=np.concatenate([swept_values, self.anchors[changers, changed]])[kept],
            costs=np.concatenate([swept.costs, anchor_costs])[kept],
            mean_gains=gains[kept, 0],
            variance_gains=gains[kept, 1],
        )
        return table, start

    def _narrow_rays(self, indices: Ints, rays: Ints, merits: Floats) -> None:
        """The second table takes only the ways to move that served each person best in the first."""
        if self.rays.shape[1] <= LATER_RAYS:
            return
        leaders = best_of_each(indices * len(self.task.action_set.rays[0]) + rays, merits, 1)
        kept = leaders[best_of_each(indices[leaders], merits[leaders], LATER_RAYS)]
        self.rays = np.full((len(self.task), LATER_RAYS), -1)
        self.rays[indices[kept], np.arange(len(kept)) - np.searchsorted(indices[kept], indices[kept])] = rays[kept]

    def move_anchors(self) -> None:
        """To each person's cheapest candidate that is safe enough, or else their safest."""
        found = Path.joined(self.found)
        costs = self.task.row_bounds.cost(found.indices, found.points)
        order = np.lexsort((costs, found.indices))
        safety = found.safeties.min(axis=1)
        picks = order[best_of_each(found.indices[order], np.minimum(safety[order], ANCHOR_SAFETY), 1)]
        indices = found.indices[picks]
        self.anchors[indices] = found.points[picks]
        self.budgets[indices] = np.where(safety[picks] >= ANCHOR_SAFETY, BUDGET * costs[picks], np.inf)


@kernel
def _combinations(table: _Table, start: _Start, levels: Floats, limits: _Limits) -> tuple[Ints, Floats]:
    """For each person and level, a cheap point that reaches it, or else the one that comes nearest."""
    people, width = start.points.shape
    owners = np.empty(people * len(levels), dtype=np.int64)
    points = np.empty((len(owners), width))
    count = 0
    for person in range(people):
        for level in levels:
            _choose(table, start, person, level, limits, points[count])
            is_repeat = count > 0 and owners[count - 1] == person and _is_same(points[count], points[count - 1])
            if not is_repeat and not _is_same(points[count], start.points[person]):
                owners[count] = person
                count += 1
    return owners[:count], points[:count]


@inlined
def _is_same(point: Floats, other: Floats) -> bool:
    is_same = True
    for column in range(len(point)):
        is_same &= not abs(point[column] - other[column]) > 0
    return is_same


@kernel
def _choose(table: _Table, start: _Start, person: int, level: float, limits: _Limits, found: Floats) -> None:
    """Writes one value a column into `found`: a multiple-choice knapsack, solved greedily.

    It takes the move that gains most for its cost, again and again, and before each looks for one move that would
    finish the job.
    """
    point = start.points[person].copy()
    choice = np.full(len(point), -1)
    found_cost = np.inf
    means = start.means[person].copy()
    variances = start.variances[person].copy()
    least = start.least_variances[person]
    spent = 0.0
    changes = 0
    for _ in range(MAX_MOVES):
        surplus = _surplus(table, means, variances, least, level, -1, -1)
        move = -1
        merit = 0.0
        for option in range(table.first[person], table.first[person + 1]):
            column = table.columns[option]
            held = choice[column]
            if held < 0 and changes >= limits.max_changes:
                continue
            extra = table.costs[option] - (table.costs[held] if held >= 0 else 0.0)
            after = _surplus(table, means, variances, least, level, option, held)
            if after >= 0:
                share = surplus / (surplus - after) if limits.is_divisible[column] and surplus < 0 else 1.0
                if spent + share * extra < found_cost:
                    found_cost = spent + share * extra
                    found[:] = point
                    found[column] = table.values[option] - (1 - share) * (table.values[option] - point[column])
            elif spent + extra < found_cost and after - surplus > merit * (max(extra, 0.0) + limits.toll) + 1e-12:
                move = option
                merit = (after - surplus) / (max(extra, 0.0) + limits.toll)
        if move < 0:
            break
        column = table.columns[move]
        changes += choice[column] < 0
        for option, sign in ((move, 1.0), (choice[column], -1.0)):
            if option >= 0:
                spent += sign * table.costs[option]
                for source in range(len(means)):
                    means[source] += sign * table.mean_gains[option, source]
                    variances[source] += sign * table.variance_gains[option, source]
        choice[column] = move
        point[column] = table.values[move]
    if found_cost == np.inf:
        found[:] = point


@inlined
def _surplus(
    table: _Table, means: Floats, variances: Floats, least: Floats, level: float, taken: int, dropped: int
) -> float:
    """The log-odds by which the most doubtful source clears `level`, once one option replaces another."""
    surplus = np.inf
    for source in range(len(means)):
        mean = means[source]
        variance = variances[source]
        if taken >= 0:
            mean += table.mean_gains[taken, source]
            variance += table.variance_gains[taken, source]
        if dropped >= 0:
            mean -= table.mean_gains[dropped, source]
            variance -= table.variance_gains[dropped, source]
        surplus = min(surplus, mean - level * np.sqrt(max(variance, least[source])))
    return surplus
