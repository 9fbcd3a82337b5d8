"""Widens a box around each person's advice, one end at a time, as far as bounds can certify.

To move one end, the search takes the slab between that end and the person's limit, and cuts it into boxes until the
bounds certify each. It always works on the box that starts nearest to the advice. So when a box fails, or the budget
runs out, everything before that box is certified, and the end goes there.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import inlined, internal, kernel
from recourse_core.search.ranges.additive_bounds import add_constant_gains
from recourse_core.search.ranges.boxes import (
    HIGH,
    LOW,
    Additives,
    Columns,
    Examiner,
    Networks,
    Person,
    Trees,
    allowed,
    copy_box,
    cut_in_two,
    examine,
    set_box,
    show_to_model,
    show_to_rules,
)
from recourse_core.search.ranges.criteria import EACH_ACCEPTS, margin_of, surplus_in
from recourse_core.search.ranges.model_box import Varying
from recourse_core.search.ranges.network_bounds import add_constant_inputs
from recourse_core.search.ranges.tree_bounds import bound_trees
from recourse_core.search.rule_bounds.evaluation import follower_interval, turn_to
from recourse_core.search.task import TIE

# The memos of `TreeBounds`: all trees, those that vary in a person's widest box, and then one for each examined box.
ALL_TREES = 0
WIDEST = 1
FIRST_MEMO = 2

# The first end to move could take all the room that there is. So every change first goes at most as far again, then on
# to its limit, and only then back toward the person's own value.
AS_FAR_AGAIN = 0
TO_THE_LIMIT = 1
BACK = 2


class Advice(NamedTuple):
    """The fields of `Person`, and two more, with a row for each person."""

    factual: Floats
    below: Floats
    above: Floats
    points: Floats
    values: Floats
    """Their encoded row."""
    limits: Floats
    """LOW and HIGH for each changeable column, within which the range must stay."""


class Queue(NamedTuple):
    """The boxes of one slab that are yet to be certified. Its size is the budget of boxes for one end."""

    boxes: Floats
    parent_memos: Ints


@kernel
def widen(
    examiner: Examiner, advice: Advice, queue: Queue, trees: Trees, additive: Additives, networks: Networks
) -> Floats:
    """Each person's box, with the bounds that its followers take in it."""
    width = advice.points.shape[1]
    boxes = np.empty((len(advice.points), 2, queue.boxes.shape[2]))
    model_box = examiner.model_box
    all_sides = np.arange(boxes.shape[2])
    spare = np.empty(len(model_box.low) + len(all_sides), dtype=np.int64)
    for index in range(len(boxes)):
        box = boxes[index]
        limits = advice.limits[index]
        point = advice.points[index]
        turn_to(examiner.rules, index)
        for position, value in enumerate(advice.values[index]):
            model_box.low[position] = value
            model_box.high[position] = value

        # Whatever is constant in the widest box is worked out once.
        set_box(examiner.outer, limits[LOW], limits[HIGH], all_sides)
        show_to_rules(examiner.rules, examiner.outer, all_sides)
        show_to_model(examiner, examiner.outer, all_sides)
        varying = _varying(model_box.low, model_box.high, examiner.outer, spare)
        if trees is not None:
            bound_trees(trees, model_box, ALL_TREES, WIDEST)
        if additive is not None:
            add_constant_gains(additive, model_box, varying)
        if networks is not None:
            add_constant_inputs(networks, model_box, varying)

        set_box(box, point, point, all_sides)
        copy_box(examiner.outer, box, varying.sides)
        examine(examiner, varying, box, WIDEST, FIRST_MEMO, trees, additive, networks)
        needed = _needed_surplus(examiner)
        person = Person(advice.factual[index], advice.below[index], advice.above[index], point, varying, needed)
        for stage in (AS_FAR_AGAIN, TO_THE_LIMIT, BACK):
            for column in varying.sides:
                if column < width and needed >= -examiner.criterion.tolerance:
                    end, goal = _goal(examiner.columns, person, box, limits, column, stage)
                    if goal != box[end, column]:
                        _move_end(examiner, person, queue, box, column, end, goal, trees, additive, networks)

        show_to_rules(examiner.rules, box, varying.sides)
        for follower in range(box.shape[1] - width):
            box[LOW, width + follower], box[HIGH, width + follower], _ = follower_interval(examiner.rules, follower)
    return boxes


@kernel
def _varying(low: Floats, high: Floats, widest: Floats, spare: Ints) -> Varying:
    """Of the model's box and the widest one. The lists are written into `spare`."""
    positions = spare[: len(low)]
    sides = spare[len(low) :]
    open_sides = 0
    for side in range(widest.shape[1]):
        sides[open_sides] = side
        open_sides += widest[LOW, side] < widest[HIGH, side]
    count = 0
    for position in range(len(low)):
        if low[position] < high[position]:
            positions[count] = position
            count += 1
        else:
            positions[len(low) - 1 - (position - count)] = position
    return Varying(positions[:count], positions[count:], sides[:open_sides])


@inlined
def _needed_surplus(examiner: Examiner) -> float:
    """Right after the advice itself was examined. A surplus under `TIE` may be rounding, but the advice has been
    checked by the real model, so its own surplus is always enough."""
    if examiner.criterion.kind == EACH_ACCEPTS:
        for model, total in enumerate(examiner.model_box.lower):
            examiner.counts[model] = margin_of(examiner.criterion, model, total) >= -TIE
    return np.minimum(surplus_in(examiner.criterion, examiner.model_box, examiner.counts, examiner.room).at_least, TIE)


@inlined
def _goal(columns: Columns, person: Person, box: Floats, limits: Floats, column: int, stage: int) -> tuple[int, float]:
    """Which end moves in this stage, and the allowed value that it tries for."""
    advised = person.point[column]
    move = advised - person.factual[column]
    end = HIGH if (move > 0) == (stage != BACK) else LOW
    limit = _last_allowed(columns, person, column, end, advised, limits[end, column])
    if stage == BACK:
        return end, limit
    as_far_again = _last_allowed(columns, person, column, end, advised, advised + move)
    as_far_again = min(as_far_again, limit) if end == HIGH else max(as_far_again, limit)
    if stage == AS_FAR_AGAIN:
        return end, as_far_again
    # An end that stopped short would stop there again.
    return end, limit if box[end, column] == as_far_again else box[end, column]


@inlined
def _last_allowed(columns: Columns, person: Person, column: int, end: int, start: float, stop: float) -> float:
    """The last allowed value on the way from `start` to `stop`, or else `start`."""
    if end == HIGH:
        return max(allowed(columns, person, column, stop, False), start)
    return min(allowed(columns, person, column, stop, True), start)


@internal
def _move_end(
    examiner: Examiner,
    person: Person,
    queue: Queue,
    box: Floats,
    column: int,
    end: int,
    goal: float,
    trees: Trees,
    additive: Additives,
    networks: Networks,
) -> None:
    """Moves one end of a certified box as far toward `goal` as the box stays certified."""
    columns = examiner.columns
    sides = person.varying.sides
    start = box[end, column]
    near = LOW if end == HIGH else HIGH
    sign = 1.0 if end == HIGH else -1.0
    copy_box(examiner.outer, box, sides)
    examiner.outer[end, column] = goal
    slab = queue.boxes[0]

    # Most ends that cannot move at all show it at the next allowed value, with the other columns as advised.
    set_box(slab, person.point, person.point, sides)
    slab[LOW, column] = slab[HIGH, column] = allowed(columns, person, column, np.nextafter(start, goal), end == HIGH)
    found = examine(examiner, person.varying, slab, WIDEST, FIRST_MEMO, trees, additive, networks)
    if found.surplus.at_most < person.needed:
        return

    copy_box(slab, examiner.outer, sides)
    slab[near, column] = start
    queue.parent_memos[0] = WIDEST
    waiting = 1
    for memo in range(FIRST_MEMO, len(queue.boxes)):
        at = _nearest(queue.boxes[:waiting], near, column)
        found = examine(
            examiner, person.varying, queue.boxes[at], queue.parent_memos[at], memo, trees, additive, networks
        )
        if found.surplus.at_least >= person.needed:
            waiting -= 1
            copy_box(queue.boxes[at], queue.boxes[waiting], sides)
            queue.parent_memos[at] = queue.parent_memos[waiting]
            if not waiting:
                box[end, column] = goal
                return
        elif cut_in_two(examiner, person, found, column, queue.boxes[at], queue.boxes[waiting]):
            queue.parent_memos[at] = memo
            queue.parent_memos[waiting] = memo
            waiting += 1
        else:
            break

    uncertified = queue.boxes[_nearest(queue.boxes[:waiting], near, column), near, column]
    last = _last_allowed(columns, person, column, end, start, np.nextafter(uncertified, -sign * np.inf))
    while (
        columns.is_single[columns.positions[column]] and last != start and sign * (np.float32(last) - uncertified) >= 0
    ):
        last = _last_allowed(columns, person, column, end, start, np.nextafter(last, start))
    box[end, column] = last


@inlined
def _nearest(boxes: Floats, near: int, column: int) -> int:
    """The box whose `near` end is nearest to the advice; of several, the latest."""
    sign = 1.0 if near == LOW else -1.0
    nearest = 0
    for at in range(1, len(boxes)):
        if sign * boxes[at, near, column] <= sign * boxes[nearest, near, column]:
            nearest = at
    return nearest
