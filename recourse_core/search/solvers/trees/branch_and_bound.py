"""The engine for tree ensembles: branch and bound over boxes of allowed values.

Within a box, each tree can give at most its best leaf that is reachable for less than the incumbent's cost. If those
fall short of the target, the box is dropped. If the box's cheapest point reaches the target, it is the box's optimum.
"""

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel
from recourse_core.models.forest import Forest, Nodes
from recourse_core.search.solvers.blackbox import search_beam
from recourse_core.search.solvers.incumbents import Incumbents
from recourse_core.search.solvers.trees.cells import Grid, Standing
from recourse_core.search.solvers.trees.leaves import (
    COLUMN,
    COST,
    END,
    FIRST,
    HIGH,
    LOW,
    MASK,
    NEAREST,
    TREE,
    cheapest_level,
    reachable_leaves,
    whole_box,
)
from recourse_core.search.solvers.trees.local_search import hop
from recourse_core.search.task import TIE, Proposal, SearchTask

# The budget for one try for one person, in leaves looked at.
MAX_WORK = 400_000
MAX_LEAVES = 400_000
# With more columns than this a proof is seldom within reach, and trying hardly ever finds a cheaper point.
PROVABLE_COLUMNS = 16
MAX_SURVEYS = 30
_DEPTH = 400


def search_trees(task: SearchTask) -> Proposal:
    """Local search first, since a cheap valid point rules out most leaves. Its trades wait for a failed proof."""
    best = Incumbents(task)
    narrowness = min(1, PROVABLE_COLUMNS / len(task.action_set.columns))
    _hop(best, task.everyone, 0 if narrowness == 1 else int(MAX_SURVEYS * task.effort))
    _prove(best, task.everyone, task.effort * narrowness**2)
    if task.effort < 1:
        return best.proposal()
    if narrowness == 1 and len(indices := np.flatnonzero(~best.proved)):
        _hop(best, indices, MAX_SURVEYS)
    if len(indices := best.lacking):
        found = search_beam(task.take(indices))
        best.record(indices, found.points, task.row_bounds.cost(indices, found.points), found.found)
        _prove(best, indices, 1)
    return best.proposal()


def _hop(best: Incumbents, indices: Ints, surveys: int) -> None:
    task = best.task.take(indices)
    forest = best.task.scorer
    assert isinstance(forest, Forest)
    row_bounds = task.row_bounds
    grid = Grid.of(forest, task.action_set)
    found = Incumbents(task)
    people = (
        row_bounds.rows.values,
        row_bounds.factual,
        row_bounds.low,
        row_bounds.high,
        forest.leaf_total(task.targets - TIE),
    )
    limits = task.action_set.max_changes, surveys, task.action_set.typical_cost
    hop(
        (forest.nodes, grid, task.action_set.cost_table), Standing.on(grid), people, limits, (found.points, found.costs)
    )
    has_point = np.isfinite(found.costs)
    best.offer(indices[has_point], found.points[has_point])


def _prove(best: Incumbents, indices: Ints, effort: float) -> None:
    task = best.task
    row_bounds = best.task.row_bounds
    forest = best.task.scorer
    assert isinstance(forest, Forest)
    people = (
        row_bounds.rows.values,
        task.action_set.columns,
        row_bounds.low,
        row_bounds.high,
        forest.leaf_total(task.targets - TIE),
    )
    limits = task.action_set.max_changes, int(MAX_WORK * effort)
    points = best.points.copy()
    costs = best.costs.copy()
    _search_all(forest.nodes, task.action_set.cost_table, people, indices, limits, (points, costs, best.proved))
    # Boxes keep a hair's distance from each threshold, and can be wrong about a point between two that are closer.
    indices = np.flatnonzero(costs < best.costs)
    best.proved[indices] &= best.offer(indices, points[indices])[1]


@kernel
def _search_all(
    nodes: Nodes,
    cost_table: CostTable,
    people: tuple[Floats, Ints, Floats, Floats, Floats],
    indices: Ints,
    limits: tuple[int, int],
    best: tuple[Floats, Floats, Bools],
) -> None:
    values, columns, lows, highs, needs = people
    points, costs, proved = best
    size = min(len(nodes.leaves), MAX_LEAVES) + 1
    most = size * min(len(columns), 8) + 1024
    room = np.empty((size, 3), dtype=np.int64), np.empty(size), np.empty((most, 4)), np.empty((most, 2), dtype=np.int64)
    lists = np.empty(size * 24 + 4096, dtype=np.int32)
    for person in indices:
        factual = values[person][columns]
        place = np.full(values.shape[1], -1)
        for at in range(len(columns)):
            place[columns[at]] = at if lows[person, at] < highs[person, at] else -1
        box, masks = whole_box(cost_table, factual, lows[person], highs[person])
        budget = costs[person] * (1 - 1e-9)
        count, constant = reachable_leaves(
            nodes, cost_table, (values[person], place, box, masks), (budget, limits[0]), room
        )
        if count >= 0:
            goal = needs[person] - constant, costs[person], count
            costs[person], proved[person] = _branch(
                cost_table, room, lists, (factual, box, masks), goal, limits, points[person]
            )


@kernel
def _branch(
    cost_table: CostTable,
    room: tuple[Ints, Floats, Floats, Ints],
    lists: Ints,
    start: tuple[Floats, Floats, Ints],
    goal: tuple[float, float, int],
    limits: tuple[int, int],
    point: Floats,
) -> tuple[float, bool]:
    """Depth first. Leaves the best point in `point`, and gives its cost and whether the search ran to its end."""
    leaves, leaf_values, conditions, labels = room
    (factual, box, masks) = start
    (need, best, count) = goal
    (max_changes, max_work) = limits
    # A waiting node: its depth, its side's column and mask, and its parent's range in `lists`; then the side itself
    # and the total of the parent's settled trees.
    todo = np.empty((_DEPTH + 3, 5), dtype=np.int64)
    todo_sides = np.empty((_DEPTH + 3, 5))
    undo = np.empty((_DEPTH + 1, 2), dtype=np.int64)
    undo_sides = np.empty((_DEPTH + 1, 4))
    lists[:count] = np.arange(count)
    first = 0
    end = count
    settled = 0.0
    depth = 0
    waiting = 0
    work = 0
    is_complete = True
    while True:
        spent = 0.0
        changes = 0
        for column in range(len(box)):
            spent = spent + box[column, COST]
            changes = changes + (box[column, COST] > 0)
        allowance = best * (1 - 1e-9) - spent
        if end + (end - first) > len(lists) or depth >= _DEPTH:
            is_complete = False
        elif allowance > 0 and changes <= max_changes:
            work += end - first + 20
            kept = end
            at = first
            here = 0.0
            ceiling = 0.0
            widest = 0.0
            hope = -1
            while at < end:
                tree = leaves[lists[at], TREE]
                tree_start = kept
                current = 0.0
                top = -np.inf
                top_condition = -1
                while at < end and leaves[lists[at], TREE] == tree:
                    leaf = lists[at]
                    extra = 0.0
                    more = changes
                    dearest = -1.0
                    unmet = -1
                    for condition in range(leaves[leaf, FIRST], leaves[leaf, END]):
                        column = labels[condition, COLUMN]
                        if (
                            conditions[condition, LOW] > box[column, HIGH]
                            or conditions[condition, HIGH] < box[column, LOW]
                        ):
                            extra = np.inf
                            break
                        added = conditions[condition, COST] - box[column, COST]
                        is_unmet = added > 0
                        if labels[condition, MASK] != -1:
                            added = max(added, 0.0) if labels[condition, MASK] & masks[column] else np.inf
                            is_unmet = not (labels[condition, MASK] >> int(box[column, NEAREST])) & 1
                        if is_unmet:
                            extra = extra + added
                            more = more + (box[column, COST] == 0)
                            if added > dearest:
                                dearest = added
                                unmet = condition
                    if extra < allowance and more <= max_changes:
                        lists[kept] = leaf
                        kept += 1
                        current = leaf_values[leaf] if unmet < 0 else current
                        if leaf_values[leaf] > top:
                            top = leaf_values[leaf]
                            top_condition = unmet
                    at += 1
                if kept - tree_start <= 1:
                    kept = tree_start
                    settled = settled + top
                else:
                    here = here + current
                    ceiling = ceiling + top
                    if top - current > widest and top_condition >= 0:
                        widest = top - current
                        hope = top_condition
            if settled + here >= need:
                best = spent
                point[:] = box[:, NEAREST]
            elif settled + ceiling >= need and hope >= 0:
                column = labels[hope, COLUMN]
                for side in (0, 1):
                    todo[waiting, 0] = depth
                    todo[waiting, 1] = column
                    todo[waiting, 3] = end
                    todo[waiting, 4] = kept
                    todo[waiting, 2] = _half(
                        cost_table,
                        column,
                        factual[column],
                        box[column],
                        masks[column],
                        (conditions[hope], labels[hope, MASK], side == 0),
                        todo_sides[waiting],
                    )
                    todo_sides[waiting, 4] = settled
                    waiting += 1
        if waiting == 0 or work > max_work:
            return best, is_complete and waiting == 0
        waiting -= 1
        while depth > todo[waiting, 0]:
            depth -= 1
            masks[undo[depth, COLUMN]] = undo[depth, MASK]
            for field in range(4):
                box[undo[depth, COLUMN], field] = undo_sides[depth, field]
        column = todo[waiting, 1]
        first = todo[waiting, 3]
        end = todo[waiting, 4]
        settled = todo_sides[waiting, 4]
        undo[depth, COLUMN] = column
        undo[depth, MASK] = masks[column]
        masks[column] = todo[waiting, 2]
        for field in range(4):
            undo_sides[depth, field] = box[column, field]
            box[column, field] = todo_sides[waiting, field]
        depth += 1


@helper
def _half(
    cost_table: CostTable,
    column: int,
    factual: float,
    side: Floats,
    mask: int,
    cut: tuple[Floats, int, bool],
    half: Floats,
) -> int:
    """Fills `half` with the part of a side that reaches a condition, or that stops short of it. Gives its mask."""
    condition, condition_mask, is_far = cut
    half[LOW] = side[LOW]
    half[HIGH] = side[HIGH]
    half[COST] = side[COST]
    half[NEAREST] = side[NEAREST]
    if cost_table.levels[column]:
        mask &= condition_mask if is_far else ~condition_mask
        half[COST], half[NEAREST] = cheapest_level(cost_table, column, factual, mask)
        return mask
    edge = condition[NEAREST]
    is_up = edge > factual
    if is_far:
        half[LOW if is_up else HIGH] = edge
        half[COST] = condition[COST]
        half[NEAREST] = edge
    else:
        half[HIGH if is_up else LOW] = np.nextafter(edge, factual)
    return mask
