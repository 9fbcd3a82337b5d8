"""A tree ensemble as one person can reach it: the leaves that some allowed change lands in, and on what conditions."""

import numpy as np

from recourse_core.actions.costs import CostTable, move_cost
from recourse_core.actions.row_bounds import stepped
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import helper, inlined, kernel
from recourse_core.models.forest import Nodes, goes_left

MAX_LEVELS = 62
# A condition, or one side of a box, is a row of floats and a mask of levels. A number's mask is all ones, and a
# category's ends are 0. COST is that of the cheapest value that meets it, and NEAREST is that value.
LOW, HIGH, COST, NEAREST = range(4)
COLUMN, MASK = range(2)
# A leaf's tree, and its range of conditions.
TREE, FIRST, END = range(3)


@helper
def cheapest_level(cost_table: CostTable, column: int, factual: float, mask: int) -> tuple[float, float]:
    """The cost and the code of the cheapest level in `mask`."""
    if (mask >> int(factual)) & 1:
        return 0.0, factual
    cost = np.inf
    nearest = factual
    size = cost_table.levels[column]
    for level in range(size):
        its = cost_table.switches[cost_table.first_switch[column] + int(factual) * size + level]
        if (mask >> level) & 1 and its < cost:
            cost = its
            nearest = float(level)
    return cost, nearest


@kernel
def whole_box(cost_table: CostTable, factual: Floats, low: Floats, high: Floats) -> tuple[Floats, Ints]:
    box = np.zeros((len(factual), 4))
    masks = np.full(len(factual), -1)
    for column in range(len(factual)):
        box[column, NEAREST] = factual[column]
        if not cost_table.levels[column]:
            box[column, LOW] = low[column]
            box[column, HIGH] = high[column]
        elif low[column] < high[column]:
            masks[column] = np.int64(1) << int(factual[column])
            for level in range(cost_table.levels[column]):
                if cheapest_level(cost_table, column, factual[column], np.int64(1) << level)[0] < np.inf:
                    masks[column] |= np.int64(1) << level
    return box, masks


@inlined
def split_sides(nodes: Nodes, cost_table: CostTable, split: int, column: int, factual: float, sides: Floats) -> int:
    """Fills in a number's last allowed value on the left, its first on the right, and their costs; or gives a
    category's mask of the levels that go left."""
    if cost_table.levels[column]:
        mask = np.int64(0)
        for level in range(cost_table.levels[column] + 1):
            mask |= np.int64(nodes.level_left[nodes.first_level[split] + level]) << level
        return int(mask)
    threshold = min(max(nodes.threshold[split], -1e100), 1e100)
    step = cost_table.step[column]
    rate = cost_table.rate[column]
    if step:
        count = np.rint((threshold - factual) / step)
        count -= stepped(factual, count, step) > threshold
        left = stepped(factual, count, step)
        right = stepped(factual, count + 1, step)
    else:
        # Far enough from the threshold to survive a round trip through single precision.
        fine = 2e-7 * abs(threshold) + 1e-9 / rate
        left = threshold - fine
        right = threshold + fine
        left, right = (max(left, factual), right) if factual <= threshold else (left, min(right, factual))
    first = cost_table.first_knot[column]
    end = cost_table.first_knot[column + 1]
    sides[split, 0] = left
    sides[split, 1] = right
    sides[split, 2] = move_cost(cost_table.knots, first, end, rate, factual, right if factual <= threshold else left)
    return -1


@kernel
def reachable_leaves(
    nodes: Nodes,
    cost_table: CostTable,
    person: tuple[Floats, Ints, Floats, Ints],
    limits: tuple[float, int],
    room: tuple[Ints, Floats, Floats, Ints],
) -> tuple[int, float]:
    """Fills `room` (leaves, their values, conditions, their columns and masks) with what costs less than the budget.

    `person` is their values, each schema column's place in the box or -1, and the box. Gives the number of leaves,
    or -1 if they do not fit, and the total of the trees that have only one.
    """
    values, place, box, masks = person
    (budget, max_changes) = limits
    (leaves, leaf_values, conditions, labels) = room
    branches = nodes.branches
    column_of = nodes.column
    splits = len(nodes.column)
    # For each split: 0 until seen, 1 or 2 if this person can only go left or right, 3 if both may be open.
    verdicts = np.zeros(splits, dtype=np.int8)
    sides = np.empty((splits, 3))
    left_masks = np.empty(splits, dtype=np.int64)
    depth_limit = 1024
    todo = np.empty((depth_limit, 4), dtype=np.int64)
    todo_sides = np.empty((depth_limit, 4))
    undo = np.empty((depth_limit, 2), dtype=np.int64)
    undo_sides = np.empty((depth_limit, 4))
    factual = box[:, NEAREST].copy()
    listed = np.full(len(box), -1)
    count = 0
    used = 0
    constant = 0.0
    for tree in range(len(nodes.roots)):
        node = np.int64(nodes.roots[tree])
        depth = 0
        waiting = 0
        first_leaf = count
        first_used = used
        spent = 0.0
        changes = 0
        while True:
            while node >= 0:
                split = branches[node, 0]
                column = place[column_of[split]]
                if verdicts[split] == 0:
                    verdicts[split] = 1 if goes_left(nodes, split, values[column_of[split]]) else 2
                    if column >= 0:
                        left_masks[split] = split_sides(nodes, cost_table, split, column, factual[column], sides)
                        verdicts[split] = (
                            3 if cost_table.levels[column] or sides[split, 2] < budget else verdicts[split]
                        )
                if verdicts[split] < 3:
                    node = np.int64(branches[node, verdicts[split]])
                    continue
                if max(waiting, depth) + 2 >= depth_limit:
                    return -1, 0.0
                for child in (1, 2):
                    low = box[column, LOW]
                    high = box[column, HIGH]
                    cost = box[column, COST]
                    nearest = box[column, NEAREST]
                    mask = masks[column]
                    if cost_table.levels[column]:
                        mask &= left_masks[split] if child == 1 else ~left_masks[split]
                        cost, nearest = cheapest_level(cost_table, column, factual[column], mask)
                    else:
                        low, high = (
                            (low, min(high, sides[split, 0])) if child == 1 else (max(low, sides[split, 1]), high)
                        )
                        if not low <= nearest <= high:
                            cost = sides[split, 2]
                            nearest = sides[split, child - 1]
                    is_new_change = cost > 0 and box[column, COST] == 0
                    if (
                        low <= high
                        and spent + cost - box[column, COST] < budget
                        and changes + is_new_change <= max_changes
                    ):
                        todo[waiting, 0] = branches[node, child]
                        todo[waiting, 1] = depth
                        todo[waiting, 2] = column
                        todo[waiting, 3] = mask
                        todo_sides[waiting, LOW] = low
                        todo_sides[waiting, HIGH] = high
                        todo_sides[waiting, COST] = cost
                        todo_sides[waiting, NEAREST] = nearest
                        waiting += 1
                break
            if node < 0:
                if count == len(leaves) or used + depth > len(conditions):
                    return -1, 0.0
                leaves[count, TREE] = tree
                leaves[count, FIRST] = used
                leaf_values[count] = nodes.leaves[~node]
                for level in range(depth):
                    column = undo[level, COLUMN]
                    if (
                        listed[column] < leaves[count, FIRST]
                        or listed[column] >= used
                        or labels[listed[column], COLUMN] != column
                    ):
                        for field in range(4):
                            conditions[used, field] = box[column, field]
                        labels[used, COLUMN] = column
                        labels[used, MASK] = masks[column]
                        listed[column] = used
                        used += 1
                leaves[count, END] = used
                count += 1
            while depth > (todo[waiting - 1, 1] if waiting else 0):
                depth -= 1
                column = undo[depth, COLUMN]
                spent -= box[column, COST] - undo_sides[depth, COST]
                changes -= box[column, COST] > 0 and undo_sides[depth, COST] == 0
                masks[column] = undo[depth, MASK]
                for field in range(4):
                    box[column, field] = undo_sides[depth, field]
            if waiting == 0:
                break
            waiting -= 1
            node = todo[waiting, 0]
            column = todo[waiting, 2]
            spent += todo_sides[waiting, COST] - box[column, COST]
            changes += todo_sides[waiting, COST] > 0 and box[column, COST] == 0
            undo[depth, COLUMN] = column
            undo[depth, MASK] = masks[column]
            masks[column] = todo[waiting, 3]
            for field in range(4):
                undo_sides[depth, field] = box[column, field]
                box[column, field] = todo_sides[waiting, field]
            depth += 1
        if count == first_leaf + 1:
            count = first_leaf
            used = first_used
            constant = constant + leaf_values[first_leaf]
    return count, constant
