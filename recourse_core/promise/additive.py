"""Candidates for any model: tabulate what each column does alone, and combine the moves as if their gains added up.

One table serves every level of safety, which takes a few calls of the models where a search for each level would take
hundreds. Columns interact, so the table is made again around the most promising candidate.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.promise.safety import ForecastSurface, Outlook, Path
from recourse_core.search.incumbents import best_of_each
from recourse_core.search.scouts import best_rays
from recourse_core.search.sweeps import sweep
from recourse_core.search.task import SearchTask

ROUNDS = int(os.environ.get("ROUNDS", 2))
STEER = float(os.environ.get("STEER", 1))
FIRST_RAYS = 64
LATER_RAYS = 10
# Shares of a column's whole range in the first table, and of what the budget allows in the later ones.
FIRST_SHARES = np.array([1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
LATER_SHARES = np.array([0.05, 0.1, 0.16, 0.23, 0.31, 0.4, 0.5, 0.62, 0.78, 1])
# Later tables reach this multiple of the anchor's cost.
BUDGET = 1.6
# Tables are made around the candidate that is nearest to this safety, which most promises are close to.
ANCHOR_SAFETY = 2.0
# Every move counts as costlier by this share of a typical cost, or dozens of tiny ones would be made.
TOLL = 0.03
MAX_MOVES = 60


class _Table(NamedTuple):
    """Values that a column may take, person by person. Gains are against the person's own value of that column."""

    first: Ints
    """Where each person's rows start, with the total at the end."""
    columns: Ints
    values: Floats
    costs: Floats
    gains: Floats


def additive_path(task: SearchTask, surfaces: Sequence[ForecastSurface], levels: Floats) -> Path:
    """Candidates at about these levels of safety."""
    search = _Search(task, surfaces)
    search.propose(levels, FIRST_SHARES)
    for _ in range(ROUNDS - 1):
        search.move_anchors()
        search.propose(levels, LATER_SHARES)
    return Path.joined(search.found)


class _Search:
    def __init__(self, task: SearchTask, surfaces: Sequence[ForecastSurface]) -> None:
        self.task = task
        self.surfaces = surfaces
        self.anchors = task.moves.own.copy()
        self.budgets = np.full(len(task), np.inf)
        self.rays = best_rays(task, FIRST_RAYS)
        self.spreads = np.tile([surface.forecast.usual_spread for surface in surfaces], (len(task), 1))
        self.found: list[Path] = []

    def _rough_safety(self, who: Ints, points: Floats) -> Floats:
        """Safety, linearised at the anchor. The ratio itself would reward a wider spread wherever it is negative."""
        means, spreads = Outlook.at(self.surfaces, who, points)
        cautious = means - STEER * ANCHOR_SAFETY * (spreads - self.spreads[who])
        return np.round((cautious / self.spreads[who]).min(axis=1), 9)

    def propose(self, levels: Floats, shares: Floats) -> None:
        moves = self.task.moves
        table, starts = self._table(shares)
        toll = TOLL * self.task.space.typical_cost
        who, points = _combinations(table, moves.own, starts, levels, self.task.space.max_changes, toll)
        keeps_rules = moves.complete(who, points)[1]
        who, points = who[keeps_rules], points[keeps_rules]
        self.found.append(Path(who, points, *Outlook.at(self.surfaces, who, points)))

    def _table(self, shares: Floats) -> tuple[_Table, Floats]:
        """The table around the anchors, and the safety that it puts on each person's own point."""
        task, moves = self.task, self.task.moves
        options = sweep(moves, (task.everyone, moves.own), self.rays, self.budgets, shares)
        option_columns = task.space.rays[0][options.ray]
        # The anchor's own changes are options too. Undoing each of them shows what it gains.
        changers, changed = np.nonzero(moves.changed(task.everyone, self.anchors))
        owners = np.concatenate([options.who, changers])
        columns = np.concatenate([option_columns, changed])
        swept = options.points[np.arange(len(option_columns)), option_columns]
        points = self.anchors[owners]
        points[np.arange(len(owners)), columns] = np.concatenate([swept, moves.own[changers, changed]])

        # One call for all, person by person, since trees share work between the points of one person.
        who = np.concatenate([task.everyone, owners])
        order = np.argsort(who, kind="stable")
        safety = np.empty(len(who))
        safety[order] = self._rough_safety(who[order], np.vstack([self.anchors, points])[order])
        at_anchor, at_option, at_undone = np.split(safety, [len(task), len(task) + len(swept)])
        at_own = np.repeat(at_anchor[:, None], len(task.space.columns), axis=1)
        at_own[changers, changed] = at_undone

        values = np.concatenate([swept, self.anchors[changers, changed]])
        costs = np.concatenate([options.costs, moves.column_costs(task.everyone, self.anchors)[changers, changed]])
        gains = np.concatenate([at_option, at_anchor[changers]]) - at_own[owners, columns]
        is_allowed = moves.complete(owners, points)[1] | (np.arange(len(owners)) >= len(swept))
        self._narrow_rays(options.who, options.ray, gains[: len(swept)] / np.sqrt(options.costs))
        kept = np.flatnonzero(is_allowed & (gains > 0))
        kept = kept[np.argsort(owners[kept], kind="stable")]
        first = np.searchsorted(owners[kept], np.arange(len(task) + 1))
        starts = at_anchor - (at_anchor[:, None] - at_own).sum(axis=1)
        return _Table(first, columns[kept], values[kept], costs[kept], gains[kept]), starts

    def _narrow_rays(self, who: Ints, rays: Ints, merits: Floats) -> None:
        """Later tables take only the ways to move that served each person best in the first."""
        if self.rays.shape[1] <= LATER_RAYS:
            return
        leaders = best_of_each(who * len(self.task.space.rays[0]) + rays, merits, 1)
        kept = leaders[best_of_each(who[leaders], merits[leaders], LATER_RAYS)]
        self.rays = np.full((len(self.task), LATER_RAYS), -1)
        self.rays[who[kept], np.arange(len(kept)) - np.searchsorted(who[kept], who[kept])] = rays[kept]

    def move_anchors(self) -> None:
        """To each person's cheapest candidate that is safe enough, or else their safest."""
        found = Path.joined(self.found)
        costs = self.task.moves.cost(found.who, found.points)
        order = np.lexsort((costs, found.who))
        safety = found.safeties.min(axis=1)
        picks = order[best_of_each(found.who[order], np.minimum(safety[order], ANCHOR_SAFETY), 1)]
        who = found.who[picks]
        self.anchors[who] = found.points[picks]
        self.spreads[who] = found.spreads[picks]
        self.budgets[who] = np.where(safety[picks] >= ANCHOR_SAFETY, BUDGET * costs[picks], np.inf)


@kernel
def _combinations(
    table: _Table, own: Floats, starts: Floats, levels: Floats, max_changes: int, toll: float
) -> tuple[Ints, Floats]:
    """For each person and level, a cheap choice of one value a column that gains enough: a multiple-choice knapsack.

    It takes the move that gains most for its cost, again and again, and before each looks for one move that would
    finish the job. Where a level is out of reach, it gives the choice that gains most.
    """
    width = own.shape[1]
    owners = np.empty(len(own) * (len(levels) + 1), dtype=np.int64)
    points = np.empty((len(owners), width))
    count = 0
    for person in range(len(own)):
        point = own[person].copy()
        costs = np.zeros(width)
        gains = np.zeros(width)
        finished = np.empty((len(levels), width))
        finished_costs = np.full(len(levels), np.inf)
        for _ in range(MAX_MOVES):
            spent = costs.sum()
            reached = starts[person] + gains.sum()
            has_room = (costs > 0).sum() < max_changes
            move = -1
            merit = 0.0
            for option in range(table.first[person], table.first[person + 1]):
                column = table.columns[option]
                gain = table.gains[option] - gains[column]
                if gain <= 0 or not (has_room or costs[column] > 0):
                    continue
                extra = table.costs[option] - costs[column]
                for level in range(len(levels)):
                    if levels[level] > reached + gain:
                        break
                    if spent + extra < finished_costs[level]:
                        finished_costs[level] = spent + extra
                        finished[level] = point
                        finished[level, column] = table.values[option]
                if gain > merit * (max(extra, 0.0) + toll):
                    move = option
                    merit = gain / (max(extra, 0.0) + toll)
            if move < 0 or reached >= levels[-1]:
                break
            column = table.columns[move]
            point[column] = table.values[move]
            costs[column] = table.costs[move]
            gains[column] = table.gains[move]
        for level in range(len(levels)):
            is_out_of_reach = finished_costs[level] == np.inf
            is_repeat = level > 0 and finished_costs[level] == finished_costs[level - 1]
            if not is_repeat and (not is_out_of_reach or costs.sum() > 0):
                owners[count] = person
                points[count] = point if is_out_of_reach else finished[level]
                count += 1
    return owners[:count], points[:count]
