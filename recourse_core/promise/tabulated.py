"""Candidates for any model, from a table of what each column does alone.

1. Try some values of each column, and note what each does to the forecast's mean and variance.
2. For each level of safety, combine those moves as if their effects added up (knapsack.py), and score the result.
3. Columns do interact, so do both again around the most promising candidate, which is called the anchor.
4. Where scores rise in steps, trim what the candidates change beyond need (trimming.py).

One table serves every level, so this takes a few calls of the models where a search for each level would take hundreds.
The replays use this same search, so the promise allows for its errors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.data.rows import differs
from recourse_core.promise.knapsack import TOLL, Limits, Options, Start, cheapest_combinations
from recourse_core.promise.safety import DECIMALS, ForecastSurface, Moves, Outlook, ScoredPoints
from recourse_core.promise.trimming import trimmed
from recourse_core.search.solvers.incumbents import best_of_each
from recourse_core.search.solvers.pilot_sample import best_rays
from recourse_core.search.solvers.sweeps import sweep
from recourse_core.search.task import SearchTask

# The ways to move one column ("rays", see sweeps.py) that each table tries. They cap the time on wide tables.
FIRST_RAYS = 64
SECOND_RAYS = 16
# The first table does not know how far a column must move, so it doubles its way through the whole range.
FIRST_SHARES = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
# It only has to find an anchor, so a low, a usual and a high level of safety will do.
FIRST_LEVELS = np.array([1.0, 2.2, 3.5])
# The anchor is the cheapest candidate with this safety, which most promises of 5% are close to.
ANCHOR_SAFETY = 2.0
# The second table reaches this multiple of the anchor's cost, to leave room for the levels above the anchor's.
BUDGET = 1.4
# It tries these shares of the longest move that the budget allows, closer together where moves are small.
SECOND_SHARES = np.array([0.03, 0.07, 0.12, 0.19, 0.28, 0.4, 0.55, 0.75, 1])
# The table is not exact, so each choice aims this much past its level.
OVERSHOOT = 0.03
# `Start.least_variances`, as a share of the anchor's variance.
LEAST_VARIANCE = 0.5


def tabulated_candidates(
    task: SearchTask, surfaces: Sequence[ForecastSurface], levels: Floats, enough: float, starts: Floats
) -> ScoredPoints:
    """Candidates at about these levels of safety. `starts` are people's own points, moved to meet any policy."""
    search = _Search(task, surfaces, starts)
    first = search.candidates(FIRST_LEVELS, FIRST_SHARES)
    search.move_anchors(first)
    found = ScoredPoints.joined([first, search.candidates(levels + OVERSHOOT, SECOND_SHARES)])
    if task.scorer.is_smooth:
        return found
    order = by_person_and_cost(found.indices, task.row_bounds.cost(found.indices, found.points))
    picks = order[_may_be_advice(found.indices[order], found.safeties.min(axis=1)[order], levels, enough)]
    return ScoredPoints.joined([found, trimmed(task, surfaces, found.take(picks), starts)])


@kernel
def _may_be_advice(indices: Ints, safeties: Floats, levels: Floats, enough: float) -> Bools:
    """Of candidates by person and cost: a person's cheapest at `enough`, or else their cheapest at each level and
    their safest."""
    is_picked = np.zeros(len(indices), dtype=np.bool_)
    start = 0
    while start < len(indices):
        end = start
        highest = -np.inf
        while end < len(indices) and indices[end] == indices[start]:
            highest = max(highest, safeties[end])
            end += 1
        for at in range(len(levels) if highest >= enough else 0, len(levels) + 1):
            level = levels[at] if at < len(levels) else min(enough, highest)
            for row in range(start, end):
                if safeties[row] >= level:
                    is_picked[row] = True
                    break
        start = end
    return is_picked


@kernel
def by_person_and_cost(indices: Ints, costs: Floats) -> Ints:
    """The order that `np.lexsort((costs, indices))` gives, far sooner where each person has few candidates."""
    people = 0
    for person in indices:
        people = max(people, person + 1)
    firsts = np.zeros(people + 1, dtype=np.int64)
    for person in indices:
        firsts[person + 1] += 1
    for person in range(people):
        firsts[person + 1] += firsts[person]
    counts = np.zeros(people, dtype=np.int64)
    order = np.empty(len(indices), dtype=np.int64)
    for row, person in enumerate(indices):
        place = firsts[person] + counts[person]
        counts[person] += 1
        while place > firsts[person] and costs[order[place - 1]] > costs[row]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = row
    return order


class _Moments(NamedTuple):
    """A row for each point, and a column for each source of updates."""

    means: Floats
    variances: Floats

    @classmethod
    def of(cls, outlook: Outlook) -> "_Moments":
        return cls(np.round(outlook.means, DECIMALS), np.round(outlook.spreads**2, DECIMALS))


class _Trials(NamedTuple):
    """Moves from the anchors, and where they lead."""

    first: Ints
    """Where each person's moves start, with the total at the end."""
    moves: Moves
    moments: _Moments
    costs: Floats
    """The cost of the option that each stands for, against the person's start."""


class _Search:
    def __init__(self, task: SearchTask, surfaces: Sequence[ForecastSurface], starts: Floats) -> None:
        self.task = task
        self.surfaces = surfaces
        self.starts = starts
        self.start_costs = task.row_bounds.column_costs(task.everyone, starts)
        self.anchors = starts.copy()
        self.budgets = np.full(len(task), np.inf)
        rays = best_rays(task, FIRST_RAYS)[0]
        self.rays = rays[np.any([surface.may_help(rays) for surface in surfaces], axis=0)][None]

    def candidates(self, levels: Floats, shares: Floats) -> ScoredPoints:
        """Makes a table around the anchors, and scores its best combination for each level."""
        action_set = self.task.action_set
        row_bounds = self.task.row_bounds
        # Between two values that were tried, only a smooth model's score can be told.
        is_divisible = (action_set.cost_table.levels == 0) & self.task.scorer.is_smooth
        limits = Limits(action_set.max_changes, TOLL * action_set.typical_cost, is_divisible)
        indices, points = cheapest_combinations(*self._table(shares), levels, limits)
        points = row_bounds.snap(indices, points)
        keeps_rules = row_bounds.complete(indices, points)[1]
        return ScoredPoints.at(self.surfaces, indices[keeps_rules], points[keeps_rules])

    def move_anchors(self, found: ScoredPoints) -> None:
        """To each person's cheapest candidate that is safe enough, or else their safest."""
        costs = self.task.row_bounds.cost(found.indices, found.points)
        order = by_person_and_cost(found.indices, costs)
        safety = found.safeties.min(axis=1)
        picks = order[best_of_each(found.indices[order], np.minimum(safety[order], ANCHOR_SAFETY), 1)]
        indices = found.indices[picks]
        self.anchors[indices] = found.points[picks]
        self.budgets[indices] = np.where(safety[picks] >= ANCHOR_SAFETY, BUDGET * costs[picks], np.inf)

    def _table(self, shares: Floats) -> tuple[Options, Start]:
        everyone = self.task.everyone
        row_bounds = self.task.row_bounds
        swept = sweep(row_bounds, (everyone, row_bounds.factual), self.rays, self.budgets, shares)
        columns = self.task.action_set.rays[0][swept.ray]
        moves = Moves(swept.indices, columns, swept.points[np.arange(len(columns)), columns])
        is_allowed = np.ones(len(columns), dtype=bool)
        if self.task.action_set.reads:
            is_allowed = row_bounds.complete(moves.indices, moves.made_from(self.anchors))[1]

        # The anchor's own changes are options too. Undoing each of them shows what it does.
        changers, changed = np.nonzero(differs(self.anchors, self.starts))
        undoing = Moves(changers, changed, self.starts[changers, changed])
        undone_costs = row_bounds.column_costs(everyone, self.anchors)[changers, changed]

        staying = Moves(everyone, np.full(len(everyone), -1), np.zeros(len(everyone)))
        at_anchor, after_undoing, after_moves = self._moments([staying, undoing, moves])
        tried = self._trials(moves, after_moves, swept.costs)
        undone = self._trials(undoing, after_undoing, undone_costs)
        options, at_start, gains = _tabulate(self.anchors, at_anchor, tried, is_allowed, undone)
        if self.rays.shape[1] > SECOND_RAYS:
            self._narrow_rays(swept.indices, swept.ray, gains / np.sqrt(swept.costs))
        least_variances = LEAST_VARIANCE * at_anchor.variances
        return options, Start(self.starts, self.start_costs > 0, at_start.means, at_start.variances, least_variances)

    def _moments(self, lists: Sequence[Moves]) -> list[_Moments]:
        """After each list's moves. They are scored together, since one person's points go down a tree as a group."""
        joined = Moves(*map(np.concatenate, zip(*lists, strict=True)))
        order = np.argsort(joined.indices, kind="stable")
        found = _Moments.of(Outlook.after(self.surfaces, self.anchors, Moves(*(each[order] for each in joined))))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        parts = np.split(places, np.cumsum([len(moves.indices) for moves in lists[:-1]]))
        return [_Moments(*(each.take(part, axis=0) for each in found)) for part in parts]

    def _trials(self, moves: Moves, moments: _Moments, costs: Floats) -> _Trials:
        first = np.searchsorted(moves.indices, np.arange(len(self.task) + 1))
        return _Trials(first, moves, moments, costs - self.start_costs[moves.indices, moves.columns])

    def _narrow_rays(self, indices: Ints, rays: Ints, merits: Floats) -> None:
        """The second table takes only the rays that served each person best in the first."""
        leaders = best_of_each(indices * len(self.task.action_set.rays[0]) + rays, merits, 1)
        kept = leaders[best_of_each(indices[leaders], merits[leaders], SECOND_RAYS)]
        ranks = np.arange(len(kept)) - np.searchsorted(indices[kept], indices[kept])
        self.rays = np.full((len(self.task), SECOND_RAYS), -1)
        self.rays[indices[kept], ranks] = rays[kept]


@kernel
def _tabulate(
    anchors: Floats, at_anchor: _Moments, tried: _Trials, is_allowed: Bools, undone: _Trials
) -> tuple[Options, _Moments, Floats]:
    """The options that raise some source's mean, the moments that they start from, and each tried move's best gain.

    A move was tried from the anchor. Its gain against the start adds what the anchor's own value of that column gains.
    """
    people, sources = at_anchor.means.shape
    most = len(tried.costs) + len(undone.costs)
    options = Options(
        first=np.zeros(people + 1, dtype=np.int64),
        columns=np.empty(most, dtype=np.int64),
        values=np.empty(most),
        costs=np.empty(most),
        mean_gains=np.empty((sources, most)),
        variance_gains=np.empty((sources, most)),
    )
    at_start = _Moments(at_anchor.means.copy(), at_anchor.variances.copy())
    best_gains = np.empty(len(tried.costs))
    anchor_gains = _Moments(np.empty((anchors.shape[1], sources)), np.empty((anchors.shape[1], sources)))
    count = 0
    for person in range(people):
        anchor_gains.means.fill(0)
        anchor_gains.variances.fill(0)
        for row in range(undone.first[person], undone.first[person + 1]):
            column = undone.moves.columns[row]
            for source in range(sources):
                mean_gain = at_anchor.means[person, source] - undone.moments.means[row, source]
                variance_gain = at_anchor.variances[person, source] - undone.moments.variances[row, source]
                anchor_gains.means[column, source] = mean_gain
                anchor_gains.variances[column, source] = variance_gain
                at_start.means[person, source] -= mean_gain
                at_start.variances[person, source] -= variance_gain

        # Each option is written at `count`, which moves on only if the option is kept.
        for row in range(tried.first[person], tried.first[person + 1]):
            column = tried.moves.columns[row]
            _write(options, count, column, tried.moves.values[row], tried.costs[row], anchor_gains)
            best_gains[row] = -np.inf
            for source in range(sources):
                options.mean_gains[source, count] += tried.moments.means[row, source] - at_anchor.means[person, source]
                options.variance_gains[source, count] += (
                    tried.moments.variances[row, source] - at_anchor.variances[person, source]
                )
                best_gains[row] = max(best_gains[row], options.mean_gains[source, count])
            count += is_allowed[row] and best_gains[row] > 0
        for row in range(undone.first[person], undone.first[person + 1]):
            column = undone.moves.columns[row]
            _write(options, count, column, anchors[person, column], undone.costs[row], anchor_gains)
            is_gain = False
            for source in range(sources):
                is_gain |= anchor_gains.means[column, source] > 0
            count += is_gain
        options.first[person + 1] = count
    return options, at_start, best_gains


@inlined
def _write(options: Options, at: int, column: int, value: float, cost: float, anchor_gains: _Moments) -> None:
    """Writes an option that has the gains of the anchor's value in its column."""
    options.columns[at] = column
    options.values[at] = value
    options.costs[at] = cost
    for source in range(len(options.mean_gains)):
        options.mean_gains[source, at] = anchor_gains.means[column, source]
        options.variance_gains[source, at] = anchor_gains.variances[column, source]
