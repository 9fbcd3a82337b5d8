"""Branch and bound over boxes of allowed values, which finds the cheapest point and proves it so.

Within a box, each tree can give at most its best leaf among those that cost less to reach than the incumbent. If those
leaves fall short of the target, the box is dropped. If the box's cheapest point reaches the target, that is the box's
optimum. Otherwise the box is cut in two, at a condition of the leaf that would gain most.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.models.forest import Nodes
from recourse_core.search.solvers.incumbents import CHEAPER
from recourse_core.search.solvers.trees.boxes import (
    ANY_LEVEL,
    SIDE,
    Record,
    Records,
    backtrack,
    has_level,
    keep_levels,
    narrow,
    whole_box,
)
from recourse_core.search.solvers.trees.leaves import Allowance, LeafTable, reachable_leaves
from recourse_core.search.solvers.trees.people import People, Person, person_at

# These bound the memory of one call: the cuts that lead to a box, and the room for the lists of leaves along that
# path, as a multiple of the ensemble's leaves. Whoever needs more gets no proof.
MAX_CUTS = 400
LIST_ROOM = 24
# Work is counted in leaves looked at. A box counts as this many more, so that boxes with few leaves are not free.
BOX_WORK = 20

# Half of a box that is yet to be searched.
_PENDING = np.dtype(
    [
        ("depth", np.int64),
        ("first", np.int64),  # the leaves that were open in the whole box are `lists[first:end]`
        ("end", np.int64),
        ("fixed_total", np.float64),  # of the trees that had only one leaf there
    ]
)


class Limits(NamedTuple):
    max_changes: int
    max_work: int
    """For one person."""


class Answers(NamedTuple):
    """Each person's cheapest valid point so far, which the search improves in place."""

    points: Floats
    costs: Floats
    """Infinite without a point."""
    proved: Bools


class _Scan(NamedTuple):
    """What a look at the open leaves of one box shows."""

    end: int
    """Where the list of the leaves that are still open ends."""
    fixed_total: float
    """Of the trees that turned out to have only one leaf."""
    at_nearest: float
    """The other trees' total at the box's cheapest point."""
    at_most: float
    """The total of their best leaves."""
    cut: int
    """The condition to cut the box at, or -1."""


@kernel
def branch_and_bound(
    nodes: Nodes,
    cost_table: CostTable,
    columns: Ints,
    people: People,
    limits: Limits,
    table: LeafTable,
    answers: Answers,
) -> None:
    """Improves `answers`, and marks those whose search ran to its end. `columns` are the changeable ones."""
    lists = np.empty(LIST_ROOM * len(table.leaves) + 4096, dtype=np.int32)
    place = np.full(people.values.shape[1], -1)
    for index in range(len(people.values)):
        person = person_at(people, index)
        for column, position in enumerate(columns):
            place[position] = column if person.low[column] < person.high[column] else -1
        box = whole_box(cost_table, person)
        allowed = Allowance(CHEAPER * answers.costs[index], limits.max_changes)
        count, fixed_total = reachable_leaves(nodes, cost_table, person, box, place, allowed, table)
        if count >= 0:
            lists[:count] = np.arange(count)
            _search(cost_table, person, box, table, lists, count, fixed_total, limits, answers, index)


@kernel
def _search(
    cost_table: CostTable,
    person: Person,
    box: Records,
    table: LeafTable,
    lists: Ints,
    count: int,
    fixed_total: float,
    limits: Limits,
    answers: Answers,
    index: int,
) -> None:
    """Depth first. `lists` is a stack: each box on the current path has its open leaves there, after its parent's."""
    pending = np.empty(MAX_CUTS + 3, dtype=_PENDING)
    pending_sides = np.empty(MAX_CUTS + 3, dtype=SIDE)
    trail = np.empty(MAX_CUTS + 1, dtype=SIDE)
    first = 0
    end = count
    depth = 0
    waiting = 0
    work = 0
    is_complete = True
    while True:
        cost = 0.0
        changes = 0
        for side in box:
            cost += side.cost
            changes += side.cost > 0
        spare = Allowance(CHEAPER * answers.costs[index] - cost, limits.max_changes - changes)

        if end + (end - first) > len(lists) or depth >= MAX_CUTS:
            is_complete = False
        elif spare.cost > 0 and spare.changes >= 0:
            work += end - first + BOX_WORK
            scan = _scan(table, box, spare, lists, first, end)
            fixed_total += scan.fixed_total
            if fixed_total + scan.at_nearest >= person.needed:
                answers.costs[index] = cost
                for side in box:
                    answers.points[index, side.column] = side.nearest
            elif fixed_total + scan.at_most >= person.needed and scan.cut >= 0:
                condition = table.conditions[scan.cut]
                # The cheaper half is pushed last, and so searched first.
                for meets_condition in (True, False):
                    half = pending[waiting]
                    half.depth = depth
                    half.first = end
                    half.end = scan.end
                    half.fixed_total = fixed_total
                    pending_sides[waiting] = box[condition.column]
                    _halve(cost_table, person, pending_sides[waiting], condition, meets_condition)
                    waiting += 1

        if not waiting or work > limits.max_work:
            answers.proved[index] = is_complete and not waiting
            return
        waiting -= 1
        half = pending[waiting]
        backtrack(box, trail, depth, half.depth)
        narrow(box, trail, half.depth, pending_sides[waiting])
        depth = half.depth + 1
        first = half.first
        end = half.end
        fixed_total = half.fixed_total


@inlined
def _scan(table: LeafTable, box: Records, spare: Allowance, lists: Ints, first: int, end: int) -> _Scan:
    """Goes through the leaves in `lists[first:end]`, and lists after them those that are still open in this box."""
    kept = end
    fixed_total = 0.0
    at_nearest = 0.0
    at_most = 0.0
    largest_gain = 0.0
    cut = -1
    at = first
    while at < end:
        tree = table.leaves[lists[at]].tree
        first_kept = kept
        current = 0.0
        best = -np.inf
        best_unmet = -1
        while at < end and table.leaves[lists[at]].tree == tree:
            leaf = table.leaves[lists[at]]
            needs, unmet = _way_to(leaf, table.conditions, box)
            if needs.cost < spare.cost and needs.changes <= spare.changes:
                lists[kept] = lists[at]
                kept += 1
                if unmet < 0:
                    current = leaf.value
                if leaf.value > best:
                    best = leaf.value
                    best_unmet = unmet
            at += 1
        if kept - first_kept <= 1:
            kept = first_kept
            fixed_total += best
            continue
        at_nearest += current
        at_most += best
        if best - current > largest_gain and best_unmet >= 0:
            largest_gain = best - current
            cut = best_unmet
    return _Scan(kept, fixed_total, at_nearest, at_most, cut)


@inlined
def _way_to(leaf: Record, conditions: Records, box: Records) -> tuple[Allowance, int]:
    """The least cost and changes that lead from the box's cheapest point to a leaf, and the costliest of the leaf's
    conditions that this point does not meet, or -1."""
    cost = 0.0
    changes = 0
    highest_cost = -1.0
    unmet = -1
    for at in range(leaf.first, leaf.end):
        condition = conditions[at]
        side = box[condition.column]
        if condition.low > side.high or condition.high < side.low:
            return Allowance(np.inf, changes), unmet
        extra = condition.cost - side.cost
        is_unmet = extra > 0
        if condition.levels != ANY_LEVEL:
            extra = max(extra, 0.0) if condition.levels & side.levels else np.inf
            is_unmet = not has_level(condition.levels, side.nearest)
        if is_unmet:
            cost += extra
            changes += side.cost == 0
            if extra > highest_cost:
                highest_cost = extra
                unmet = at
    return Allowance(cost, changes), unmet


@inlined
def _halve(cost_table: CostTable, person: Person, side: Record, condition: Record, meets_condition: bool) -> None:
    """Narrows `side` to the values that go at least as far as a condition asks, or to those that stop short of it."""
    factual = person.factual[side.column]
    if cost_table.levels[side.column]:
        keep_levels(cost_table, factual, side, condition.levels if meets_condition else ~condition.levels)
        return
    is_upward = condition.nearest > factual
    if meets_condition:
        side.nearest = condition.nearest
        side.cost = condition.cost
        if is_upward:
            side.low = condition.nearest
        else:
            side.high = condition.nearest
    elif is_upward:
        side.high = np.nextafter(condition.nearest, factual)
    else:
        side.low = np.nextafter(condition.nearest, factual)
