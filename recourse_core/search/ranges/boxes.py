"""The boxes of the range search: how one is examined, and how it is cut in two.

A box is an array of two rows, LOW and HIGH. It has a side for each changeable column, and then one for each follower,
which is unbounded unless a tree's split has cut it. Most sides are one value all through a person's search, and
only the others are copied and read.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.grid import allowed_at_least, allowed_at_most
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, internal
from recourse_core.search.ranges.additive_bounds import AdditiveBounds, bound_additive
from recourse_core.search.ranges.criteria import Criterion, Surplus, surplus_in
from recourse_core.search.ranges.model_box import Cut, ModelBox, Varying
from recourse_core.search.ranges.network_bounds import NetworkBounds, bound_networks
from recourse_core.search.ranges.tree_bounds import TreeBounds, bound_trees
from recourse_core.search.rule_bounds.evaluation import Evaluator, Verdict, evaluate, follower_interval

LOW = 0
HIGH = 1

# One of these three holds the models. The others are None, and Numba then leaves their code out.
Trees = TreeBounds | None
Additives = AdditiveBounds | None
Networks = NetworkBounds | None


class Columns(NamedTuple):
    positions: Ints
    """Each changeable column's place in the schema."""
    steps: Floats
    rates: Floats
    """The cost of one unit, which makes the widths of different columns comparable."""
    sides: Ints
    """For each column of the schema, the side of a box that the model reads it from, or -1."""
    is_single: Bools
    """For each column of the schema, whether the table rounds it to single precision."""


class Examiner(NamedTuple):
    """What to certify, and room to do it in."""

    columns: Columns
    criterion: Criterion
    rules: Evaluator
    model_box: ModelBox
    outer: Floats
    """The whole range that is being certified, of which the examined boxes are parts."""
    counts: Floats
    room: Floats
    """These two are for `surplus_in`."""


class Person(NamedTuple):
    factual: Floats
    below: Floats
    above: Floats
    """With `Columns.steps`, these give the values that an end may take. See `actions.grid`."""
    point: Floats
    varying: Varying
    needed: float
    """The surplus that certifies a box."""


class Finding(NamedTuple):
    surplus: Surplus
    cut: Cut
    doubtful_step: int
    """As in the rules' `Verdict`."""


@internal
def examine(
    examiner: Examiner,
    varying: Varying,
    box: Floats,
    parent: int,
    memo: int,
    trees: Trees,
    additive: Additives,
    networks: Networks,
) -> Finding:
    """A box in which a rule may be broken is never certified, and one that holds no point always is."""
    cut = Cut(-1, 0.0)
    verdict = show_to_rules(examiner.rules, box, varying.sides)
    if not show_to_model(examiner, box, varying.sides):
        return Finding(Surplus(np.inf, np.inf), cut, -1)
    if trees is not None:
        cut = bound_trees(trees, examiner.model_box, parent, memo)
    if additive is not None:
        bound_additive(additive, examiner.model_box, varying)
    if networks is not None:
        bound_networks(networks, examiner.model_box, varying)
    surplus = surplus_in(examiner.criterion, examiner.model_box, examiner.counts, examiner.room)
    if verdict.doubtful_step >= 0:
        surplus = Surplus(-np.inf, surplus.at_most if verdict.may_hold else -np.inf)
    return Finding(surplus, cut, verdict.doubtful_step)


@inlined
def show_to_rules(rules: Evaluator, box: Floats, sides: Ints) -> Verdict:
    """Only these `sides` may have changed since the last call."""
    for column in sides:
        if column < len(rules.low):
            rules.low[column] = box[LOW, column]
            rules.high[column] = box[HIGH, column]
    return evaluate(rules)


@inlined
def show_to_model(examiner: Examiner, box: Floats, sides: Ints) -> bool:
    """Fills in the model's box, after `show_to_rules`. Gives False if no point has its followers within the box."""
    columns = examiner.columns
    model_box = examiner.model_box
    for column in sides[: len(sides) - len(examiner.rules.program.follower_positions)]:
        position = columns.positions[column]
        low = box[LOW, column]
        high = box[HIGH, column]
        # Rounding to single precision can carry a value just out of the range, and over a threshold.
        if columns.is_single[position]:
            low = min(low, np.float32(low)) if low == examiner.outer[LOW, column] else low
            high = max(high, np.float32(high)) if high == examiner.outer[HIGH, column] else high
        model_box.low[position] = low
        model_box.high[position] = high
    for follower, position in enumerate(examiner.rules.program.follower_positions):
        low, high, _ = follower_interval(examiner.rules, follower)
        if columns.is_single[position]:
            low = min(low, np.float32(low))
            high = max(high, np.float32(high))
        model_box.low[position] = np.maximum(low, box[LOW, columns.sides[position]])
        model_box.high[position] = np.minimum(high, box[HIGH, columns.sides[position]])
        if model_box.low[position] > model_box.high[position]:
            return False
    return True


@inlined
def cut_in_two(
    examiner: Examiner, person: Person, found: Finding, moving: int, box: Floats, upper_half: Floats
) -> bool:
    """Leaves the lower half in `box`, or gives False if no cut could get it certified. An end of `moving` is sought."""
    width = len(person.point)
    fails_everywhere = found.surplus.at_most < person.needed
    # The points that a cut follower leaves may start further on than the box does.
    has_cut_follower = False
    for side in range(width, box.shape[1]):
        has_cut_follower |= box[LOW, side] > -np.inf or box[HIGH, side] < np.inf
    if fails_everywhere and not has_cut_follower:
        return False

    side = -1
    threshold = found.cut.threshold
    if found.cut.position >= 0 and found.doubtful_step < 0 and not fails_everywhere:
        side = examiner.columns.sides[found.cut.position]
    if side < 0 or not box[LOW, side] <= threshold < box[HIGH, side]:
        side, threshold = _middle_of_widest(examiner, person, found.doubtful_step, moving, box)
    if side < 0:
        return False
    copy_box(upper_half, box, person.varying.sides)
    box[HIGH, side] = threshold
    upper_half[LOW, side] = np.nextafter(threshold, np.inf)
    return True


@inlined
def _middle_of_widest(
    examiner: Examiner, person: Person, doubtful_step: int, moving: int, box: Floats
) -> tuple[int, float]:
    """A column and a threshold, or -1 if no column has an allowed value inside. A rule in doubt picks its columns."""
    widest = -1
    widest_cost = 0.0
    threshold = 0.0
    followers = box.shape[1] - len(person.point)
    for column in person.varying.sides[: len(person.varying.sides) - followers]:
        is_settled = examiner.model_box.is_settled[examiner.columns.positions[column]]
        if is_settled and column != moving and doubtful_step < 0 and not followers:
            continue
        advised = person.point[column]
        low = box[LOW, column]
        high = box[HIGH, column]
        cost = (high - low) * examiner.columns.rates[column]
        if cost > widest_cost and (doubtful_step < 0 or examiner.rules.program.reads[doubtful_step, column]):
            middle = allowed(examiner.columns, person, column, (low + high) / 2, False)
            if middle <= low:
                middle = allowed(examiner.columns, person, column, (low + high) / 2, True)
            if low < middle < high:
                widest = column
                widest_cost = cost
                # The allowed value goes with the half that is nearer to the advice, so that it can become an end.
                threshold = middle if middle >= advised else np.nextafter(middle, -np.inf)
    return widest, threshold


@inlined
def allowed(columns: Columns, person: Person, column: int, value: float, is_upward: bool) -> float:
    """The first allowed value from `value` up, or from it down."""
    grid = (person.factual[column], person.below[column], person.above[column], columns.steps[column])
    return allowed_at_least(value, *grid) if is_upward else allowed_at_most(value, *grid)


@inlined
def set_box(box: Floats, low: Floats, high: Floats, sides: Ints) -> None:
    """With unbounded followers."""
    for side in sides:
        box[LOW, side] = low[side] if side < len(low) else -np.inf
        box[HIGH, side] = high[side] if side < len(low) else np.inf


@inlined
def copy_box(box: Floats, source: Floats, sides: Ints) -> None:
    for side in sides:
        box[LOW, side] = source[LOW, side]
        box[HIGH, side] = source[HIGH, side]
