"""Branch and bound over boxes of allowed values, which finds the cheapest point and proves it so.

Within a box, each tree can give at most its best leaf among those that cost less to reach than the incumbent. If those
leaves fall short of the target, the box is dropped. If the box's cheapest point reaches the target, that is the box's
optimum. Otherwise the box is cut in two, at a condition that keeps some tree from its best leaf.

A model with several heads has these totals for each head, and pools them. `box_rules` adds followers and rules.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Bools, Floats
from recourse_core.compiled import Record, Records, inlined, internal, kernel, record
from recourse_core.search.pooling import pooled
from recourse_core.search.rule_bounds.evaluation import Evaluator, Verdict, turn_to
from recourse_core.search.rule_bounds.program import Program
from recourse_core.search.solvers.incumbents import CHEAPER
from recourse_core.search.solvers.trees.box_rules import apply_rules, halfway_condition
from recourse_core.search.solvers.trees.boxes import (
    SIDE,
    Allowance,
    backtrack,
    keep_levels,
    left_over,
    narrow,
    whole_box,
)
from recourse_core.search.solvers.trees.ensemble import Ensemble
from recourse_core.search.solvers.trees.leaves import LeafTable, reachable_leaves, side_bit
from recourse_core.search.solvers.trees.people import People, Person, person_at
from recourse_core.search.solvers.trees.scan import ScanRoom, best_cut, scan

# The cuts that may lead to a box. It bounds the memory of one call, and whoever needs more gets no proof.
MAX_CUTS = 400
# Work is counted in leaves looked at. A box counts as this many more, and as many more as its rules have steps, so that
# boxes with few leaves are not free.
BOX_WORK = 20

# Half of a box that is yet to be searched. The whole box's open leaves are the table's from `first` to `end`.
_PENDING = record(depth=np.int64, first=np.int64, end=np.int64)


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


class Workspace(NamedTuple):
    """Room for one person's search."""

    table: LeafTable
    rules: Evaluator
    pending: Records
    pending_sides: Records
    trail: Records
    fixed_totals: Floats
    """For the whole box, and then for each box on the path: each head's total of the trees with only one leaf there."""
    scan: ScanRoom
    terms: Floats

    @classmethod
    def of(cls, ensemble: Ensemble, rules: Program) -> "Workspace":
        sides = rules.reads.shape[1] + len(rules.follower_steps)
        table = LeafTable.for_ensemble(ensemble.nodes, sides)
        heads = len(ensemble.pooling.heads)
        return cls(
            table=table,
            rules=Evaluator.of(rules),
            pending=np.empty(MAX_CUTS + 3, dtype=_PENDING),
            pending_sides=np.empty(MAX_CUTS + 3, dtype=SIDE),
            trail=np.empty(MAX_CUTS + 1, dtype=SIDE),
            fixed_totals=np.empty((MAX_CUTS + 2, heads)),
            scan=ScanRoom.of(ensemble, sides),
            terms=np.empty(heads),
        )


@kernel
def branch_and_bound(
    ensemble: Ensemble, cost_table: CostTable, people: People, limits: Limits, room: Workspace, answers: Answers
) -> None:
    """Improves `answers`, and marks those whose search ran to its end."""
    for index in range(len(people.values)):
        person = person_at(people, index)
        box = whole_box(cost_table, person, len(room.rules.program.follower_steps))
        spare = left_over(Allowance(CHEAPER * answers.costs[index], limits.max_changes), box)
        turn_to(room.rules, index)
        if spare.cost <= 0 or spare.changes < 0 or not apply_rules(room.rules, cost_table, person, box, spare).may_hold:
            answers.proved[index] = True
            continue
        count = reachable_leaves(ensemble, cost_table, person, box, spare, room.table, room.fixed_totals[0])
        if count >= 0:
            answers.proved[index] = _search(ensemble, cost_table, person, box, count, limits, room, answers, index)


@internal
def _search(
    ensemble: Ensemble,
    cost_table: CostTable,
    person: Person,
    box: Records,
    count: int,
    limits: Limits,
    room: Workspace,
    answers: Answers,
    index: int,
) -> bool:
    """Depth first, from the first `count` leaves of the table. Gives whether it ran to its end."""
    width = len(person.factual)
    rule_steps = len(room.rules.program.steps)
    follower_sides = 0
    for follower in range(width, len(box)):
        follower_sides |= side_bit(follower)
    changed_sides = -1  # all of them
    first = 0
    end = count
    depth = 0
    waiting = 0
    work = 0
    is_complete = True
    while True:
        spare = left_over(Allowance(CHEAPER * answers.costs[index], limits.max_changes), box)
        verdict = Verdict(spare.cost > 0 and spare.changes >= 0, -1)
        if verdict.may_hold and rule_steps:
            work += rule_steps
            verdict = apply_rules(room.rules, cost_table, person, box, spare)
        if end + (end - first) > len(room.table.leaves) or depth >= MAX_CUTS:
            is_complete = False
        elif verdict.may_hold:
            work += end - first + BOX_WORK
            fixed_totals = room.fixed_totals[depth + 1]
            for head in range(len(fixed_totals)):
                fixed_totals[head] = room.fixed_totals[depth, head]
            scanned = scan(room.table, first, end, box, width, changed_sides, spare, fixed_totals, room.scan)
            if pooled(ensemble.pooling, room.scan.at_most, room.terms) >= person.needed:
                is_enough = pooled(ensemble.pooling, room.scan.at_nearest, room.terms) >= person.needed
                cut = -1 if is_enough else best_cut(room.table.conditions, room.scan, scanned.chances)
                if is_enough and verdict.doubtful_step < 0:
                    _record(box, answers, index)
                elif _push_halves(cost_table, person, box, cut, verdict, room, waiting):
                    for half in room.pending[waiting : waiting + 2]:
                        half.depth = depth
                        half.first = end
                        half.end = scanned.end
                    waiting += 2

        if not waiting or work > limits.max_work:
            return is_complete and not waiting
        waiting -= 1
        half = room.pending[waiting]
        backtrack(box, room.trail, depth, half.depth)
        narrow(box, room.trail, half.depth, room.pending_sides[waiting])
        depth = half.depth + 1
        first = half.first
        end = half.end
        changed_sides = side_bit(room.pending_sides[waiting].column) | follower_sides


@inlined
def _record(box: Records, answers: Answers, index: int) -> None:
    answers.costs[index] = 0
    for column in range(answers.points.shape[1]):
        answers.costs[index] += box[column].cost
        answers.points[index, column] = box[column].nearest


@inlined
def _push_halves(
    cost_table: CostTable, person: Person, box: Records, cut: int, verdict: Verdict, room: Workspace, waiting: int
) -> bool:
    """Puts the sides of the box's two halves on the stack. Gives False if there is nothing to cut.

    `cut` is a condition of a leaf, or else -1 to cut for the rule that the box's cheapest point breaks.
    """
    sides = room.pending_sides
    condition = sides[waiting + 2]  # the next place is free
    follower = room.table.conditions[cut].column - len(person.factual) if cut >= 0 else -1
    if cut >= 0 and follower < 0:
        condition = room.table.conditions[cut]
    else:
        step = room.rules.program.follower_steps[follower] if cut >= 0 else verdict.doubtful_step
        if step < 0 or not halfway_condition(room.rules, cost_table, person, box, step, condition):
            return False
    # The cheaper half is pushed last, and so searched first.
    for at, meets_condition in ((waiting, True), (waiting + 1, False)):
        sides[at] = box[condition.column]
        _halve(cost_table, person, sides[at], condition, meets_condition)
    return True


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
