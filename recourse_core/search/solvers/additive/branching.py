"""The cheapest amounts on a set of curves that gain enough, by branch and bound.

A node limits each amount to an interval. Its lower bound is the usual one for a knapsack: buy gain along the curves'
convex hulls, cheapest first, until there is enough. That leaves at most one curve part of the way along an edge.
Rounding that one up gives an answer, and the two children rule the part-way amount out.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Ints
from recourse_core.compiled import Record, Records, helper, inlined, record
from recourse_core.search.solvers.additive.curves import (
    allowed_from,
    allowed_up_to,
    amount_for,
    find_next_edge,
    gain_and_cost,
    is_straight,
)

# How a person's search ends. From `FOUND` on there is an answer.
OUT_OF_REACH = 0
GAVE_UP = 1
FOUND = 2
PROVED = 3

# Log-odds by which a move without steps clears its target, so that rounding cannot undo it.
CLEARANCE = 1e-8
# Gains, and shares of a cost, that differ by less than this are equal but for rounding.
_TIE = 1e-10
# Most answers take only a few edges, and for those a scan of the curves is quicker than building a heap.
_SCANS = 6

INTERVAL = record(depth=int, curve=int, low=float, high=float)


class Budget(NamedTuple):
    max_nodes: int
    gap: float
    """The share of the cost that is not worth branching for. An answer that stops there is not proved."""


class Tree(NamedTuple):
    """Scratch arrays for a depth-first search."""

    waiting: Records
    """The nodes still to visit: each is its parent, at `depth`, with one curve's interval narrowed."""
    trail: Records
    """The intervals to restore on the way back up."""
    heap: Ints


class _Split(NamedTuple):
    """Two children: one with the curve's amount up to `below`, and one from `above`. The curve is -1 for none."""

    curve: int
    below: float
    above: float


@helper
def solve(curves: Records, knots: Records, need: float, spare_changes: int, budget: Budget, tree: Tree) -> int:
    """Leaves the answer in each curve's `best`, and gives the outcome. `need` is the gain to reach."""
    best_cost = np.inf
    waiting = 0
    depth = 0
    nodes = 0
    _gain_all_that_is_allowed(curves, spare_changes)
    while True:
        nodes += 1
        bound, partial, missing = _relax(curves, knots, tree.heap[: len(curves)], need, spare_changes)
        if bound < best_cost * (1 - _TIE):
            cost = bound
            split = _Split(-1, 0.0, 0.0)
            if partial >= 0:
                cost, split = _finish_edge(curves, partial, knots, bound, missing)
            if spare_changes < len(curves) and _changes(curves) > spare_changes:
                split = _split_on_a_change(curves, knots)
            elif cost < best_cost:
                best_cost = cost
                for curve in curves:
                    curve.best = curve.amount
                if nodes == 1 < budget.max_nodes and split.curve >= 0:
                    if best_cost - bound < budget.gap * best_cost:
                        return FOUND
                    _drop_costly_steps(curves, curves[partial].price, best_cost - bound)
            if split.curve >= 0:
                curve = curves[split.curve]
                for low, high in ((curve.low, split.below), (split.above, curve.high)):
                    _set_interval(tree.waiting[waiting], depth, split.curve, low, high)
                    waiting += low <= high

        if waiting == 0 or nodes >= budget.max_nodes:
            if best_cost == np.inf:
                return GAVE_UP if waiting else OUT_OF_REACH
            return FOUND if waiting else PROVED
        waiting -= 1
        depth = _enter(tree.waiting[waiting], curves, tree.trail, depth)


@inlined
def _set_interval(interval: Record, depth: int, curve: int, low: float, high: float) -> None:
    interval.depth = depth
    interval.curve = curve
    interval.low = low
    interval.high = high


@inlined
def _enter(node: Record, curves: Records, trail: Records, depth: int) -> int:
    """Goes back up to the node's parent, and down into the node. Gives the new depth."""
    while depth > node.depth:
        depth -= 1
        curves[trail[depth].curve].low = trail[depth].low
        curves[trail[depth].curve].high = trail[depth].high
    curve = curves[node.curve]
    _set_interval(trail[depth], depth, node.curve, curve.low, curve.high)
    curve.low = node.low
    curve.high = node.high
    return depth + 1


@helper
def _relax(curves: Records, knots: Records, heap: Ints, need: float, spare_changes: int) -> tuple[float, int, float]:
    """The node's bound, the curve that it leaves part-way along an edge or -1, and the gain still missing there."""
    cost = 0.0
    for curve in curves:
        curve.amount = curve.low
        if curve.low > 0:
            forced_gain, forced_cost = gain_and_cost(curve, knots, curve.low)
            need -= forced_gain
            cost += forced_cost
            spare_changes -= int(not curve.is_changed)
        find_next_edge(curve, knots)
    if spare_changes < len(curves) and not _is_within_cap(curves, knots, need, spare_changes):
        return np.inf, -1, need
    edges_taken = 0
    while need > _TIE:
        cheapest = _cheapest(curves, heap, edges_taken)
        edges_taken += 1
        if cheapest < 0 or curves[cheapest].price == np.inf:
            return np.inf, -1, need
        curve = curves[cheapest]
        if curve.edge_gain > need + _TIE:
            return cost + curve.price * need, cheapest, need
        need -= curve.edge_gain
        cost += curve.price * curve.edge_gain
        curve.amount = curve.edge_end
        find_next_edge(curve, knots)
    return cost, -1, 0.0


@inlined
def _cheapest(curves: Records, heap: Ints, edges_taken: int) -> int:
    """The curve with the lowest price. Since the last call, only the price of the curve that it gave has changed."""
    if edges_taken < _SCANS:
        cheapest = -1
        price = np.inf
        for index in range(len(curves)):
            if curves[index].price < price:
                cheapest = index
                price = curves[index].price
        return cheapest
    if edges_taken == _SCANS:
        for index in range(len(heap)):
            heap[index] = index
        for top in range(len(heap) // 2, 0, -1):
            _sift_down(curves, heap, top)
    _sift_down(curves, heap, 0)
    return int(heap[0])


@inlined
def _sift_down(curves: Records, heap: Ints, place: int) -> None:
    sinking = heap[place]
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        child += child + 1 < len(heap) and curves[heap[child + 1]].price < curves[heap[child]].price
        if curves[heap[child]].price >= curves[sinking].price:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = sinking


@helper
def _is_within_cap(curves: Records, knots: Records, need: float, spare_changes: int) -> bool:
    """Whether so many more columns could gain enough. With none to spare, it shuts the unused ones."""
    for curve in curves:
        curve.most_gain = gain_and_cost(curve, knots, curve.high)[0]
        if curve.low > 0 or curve.is_changed:
            need -= curve.most_gain - gain_and_cost(curve, knots, curve.low)[0]
            curve.most_gain = 0
        elif spare_changes <= 0:
            curve.price = np.inf
    for _ in range(min(spare_changes, len(curves))):
        largest = 0
        for index in range(len(curves)):
            if curves[index].most_gain > curves[largest].most_gain:
                largest = index
        need -= curves[largest].most_gain
        curves[largest].most_gain = 0
    return spare_changes >= 0 and need <= _TIE


@inlined
def _changes(curves: Records) -> int:
    """The columns that the relaxation changes, beyond those that start changed."""
    count = 0
    for curve in curves:
        count += curve.amount > 0 and not curve.is_changed
    return count


@inlined
def _split_on_a_change(curves: Records, knots: Records) -> _Split:
    """For too many changes: the optional one that gains most is either dropped or required."""
    largest = -1
    largest_gain = 0.0
    for index in range(len(curves)):
        curve = curves[index]
        if curve.amount > 0 and not curve.is_changed and curve.low == 0:
            gain = gain_and_cost(curve, knots, curve.amount)[0]
            if gain > largest_gain:
                largest = index
                largest_gain = gain
    return _Split(largest, 0.0, allowed_from(curves[largest], 1e-9 * curves[largest].high))


@helper
def _gain_all_that_is_allowed(curves: Records, spare_changes: int) -> None:
    """Sets `best` to the most gain within the cap on changes. That is the answer if the target is out of reach."""
    for index in range(len(curves)):
        curve = curves[index]
        gain = curve.unit_gain * curve.high
        better_curves = 0
        if spare_changes < len(curves) and not curve.is_changed:
            for other in range(len(curves)):
                other_gain = curves[other].unit_gain * curves[other].high
                is_better = other_gain > gain or (other_gain == gain and other < index)
                better_curves += is_better and not curves[other].is_changed
        curve.best = curve.high if better_curves < spare_changes or curve.is_changed else 0


@helper
def _finish_edge(curves: Records, index: int, knots: Records, bound: float, missing: float) -> tuple[float, _Split]:
    """Moves the part-way curve to an allowed amount that gains what is missing. Gives the real cost, and the split."""
    curve = curves[index]
    edge_start = curve.amount
    gain, cost = gain_and_cost(curve, knots, edge_start)
    exact = min(amount_for(curve, knots, gain + missing + (-_TIE if curve.is_stepped else CLEARANCE)), curve.high)
    curve.amount = allowed_from(curve, max(exact, edge_start + 0.5) if curve.is_stepped and edge_start else exact)
    split = _Split(-1, 0.0, 0.0)
    if curve.is_stepped:
        split = _Split(index, allowed_up_to(curve, curve.amount - min(0.5, curve.least / 2)), curve.amount)
    elif exact < curve.least:
        split = _Split(index, 0.0, curve.least)
    else:
        # Between two knots the cost is straight, so only a knot that the hull skips is worth a split.
        for knot in range(curve.first_knot + 1, curve.end_knot - 1):
            inner = knots[knot].amount
            is_nearer = split.curve < 0 or abs(inner - exact) < abs(split.below - exact)
            if edge_start < inner < curve.edge_end and is_nearer:
                split = _Split(index, inner, inner)
    return bound - curve.price * missing + gain_and_cost(curve, knots, curve.amount)[1] - cost, split


@helper
def _drop_costly_steps(curves: Records, price: float, gap: float) -> None:
    """Reduced-cost fixing: at the root's price of gain, an unused column's steps must not waste more than the gap."""
    for curve in curves:
        waste = curve.unit_cost - price * curve.unit_gain
        if curve.is_stepped and is_straight(curve) and curve.amount == 0 and waste > 0:
            curve.high = min(curve.high, allowed_up_to(curve, gap / waste))
