"""The cheapest amounts on a set of curves that gain enough, by branch and bound.

A node limits each amount to an interval. Its bound comes from walking the curves' convex hulls, cheapest gain first.
"""

import numpy as np

from recourse_core.actions.row_bounds import STEP_SLACK
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import helper, inlined
from recourse_core.search.solvers.additive.curves import (
    AMOUNT,
    AT,
    BEST,
    CHANGED,
    COST,
    END,
    FIRST,
    GAIN,
    HIGH,
    KNOT_GAIN,
    LOW,
    NEXT,
    PRICE,
    RISE,
    SPARE_GAIN,
    WHOLE,
    between,
    gain_and_cost,
    next_edge,
)

OUT_OF_REACH, GAVE_UP, FOUND, PROVED = range(4)
# Log-odds by which a move without steps clears its target, so that rounding cannot undo it.
CLEARANCE = 1e-8
_TIE = 1e-10
_SCANS = 6


@helper
def solve(
    curves: Floats,
    count: int,
    knots: Floats,
    need: float,
    limits: tuple[int, int, float],
    room: tuple[Floats, Floats, Ints],
) -> int:
    """Leaves the best amounts in `BEST`.

    `limits` is the changes to spare, the most nodes, and the share of the cost that is not worth branching for. `room`
    holds the nodes to visit, the limits to restore, and a heap of curves.
    """
    (spare, max_nodes, gap) = limits
    (stack, trail, heap) = room
    best = np.inf
    waiting = 0
    depth = 0
    nodes = 0
    _go_all_out(curves, count, spare)
    while True:
        nodes += 1
        bound, partial, rest = _relax(curves, heap[:count], knots, need, spare)
        if bound < best * (1 - 1e-10):
            cost = bound
            branch = -1
            below = 0.0
            above = 0.0
            if partial >= 0:
                cost, branch, below, above = _finish_edge(curves, partial, knots, bound, rest)
            changes = 0
            largest = -1
            gain = 0.0
            for curve in range(count if spare < count else 0):
                if curves[curve, AT] > 0 and not curves[curve, CHANGED]:
                    changes += 1
                    its_gain = gain_and_cost(curves, curve, knots, curves[curve, AT])[0]
                    if curves[curve, LOW] == 0 and its_gain > gain:
                        largest = curve
                        gain = its_gain
            if changes > spare:
                branch = largest
                below = 0.0
                above = 1.0 if curves[largest, WHOLE] else 1e-9 * curves[largest, HIGH]
            elif cost < best:
                best = cost
                for curve in range(count):
                    curves[curve, BEST] = curves[curve, AT]
                if nodes == 1 < max_nodes and branch >= 0:
                    if best - bound < gap * best:
                        return FOUND
                    _drop_dear_steps(curves, count, curves[partial, PRICE], best - bound)
            if branch >= 0:
                for low, high in ((curves[branch, LOW], below), (above, curves[branch, HIGH])):
                    stack[waiting, 0] = depth
                    stack[waiting, 1] = branch
                    stack[waiting, 2] = low
                    stack[waiting, 3] = high
                    waiting += low <= high
        if waiting == 0 or nodes >= max_nodes:
            if best == np.inf:
                return GAVE_UP if waiting else OUT_OF_REACH
            return FOUND if waiting else PROVED
        waiting -= 1
        while depth > stack[waiting, 0]:
            depth -= 1
            curve = int(trail[depth, 0])
            curves[curve, LOW] = trail[depth, 1]
            curves[curve, HIGH] = trail[depth, 2]
        curve = int(stack[waiting, 1])
        trail[depth, 0] = curve
        trail[depth, 1] = curves[curve, LOW]
        trail[depth, 2] = curves[curve, HIGH]
        curves[curve, LOW] = stack[waiting, 2]
        curves[curve, HIGH] = stack[waiting, 3]
        depth += 1


@helper
def _relax(curves: Floats, heap: Ints, knots: Floats, need: float, spare: int) -> tuple[float, int, float]:
    """The node's bound, the curve that it leaves part-way along an edge or -1, and the gain still needed there."""
    cost = 0.0
    count = len(heap)
    for curve in range(count):
        low = curves[curve, AT] = curves[curve, LOW]
        if low > 0:
            gain, its_cost = gain_and_cost(curves, curve, knots, low)
            need = need - gain
            cost = cost + its_cost
            spare = spare - int(curves[curve, CHANGED] == 0)
        next_edge(curves, curve, knots)
    if spare < count and not _within_cap(curves, count, knots, need, spare):
        return np.inf, -1, need
    picks = 0
    while need > _TIE:
        cheapest = _cheapest(curves, heap, picks)
        picks = picks + 1
        price = curves[cheapest, PRICE] if cheapest >= 0 else np.inf
        if price == np.inf:
            return np.inf, -1, need
        if curves[cheapest, RISE] > need + _TIE:
            return cost + price * need, cheapest, need
        need = need - curves[cheapest, RISE]
        cost = cost + price * curves[cheapest, RISE]
        curves[cheapest, AT] = curves[cheapest, NEXT]
        next_edge(curves, cheapest, knots)
    return cost, -1, 0.0


@inlined
def _cheapest(curves: Floats, heap: Ints, picks: int) -> int:
    """The curve with the lowest price, where only the last one picked has changed. Most answers take few picks, and
    for those a scan is quicker than building a heap."""
    if picks < _SCANS:
        cheapest = -1
        price = np.inf
        for curve in range(len(heap)):
            if curves[curve, PRICE] < price:
                cheapest = curve
                price = curves[curve, PRICE]
        return cheapest
    for curve in range(len(heap) if picks == _SCANS else 0):
        heap[curve] = curve
    for top in range(len(heap) // 2 if picks == _SCANS else 0, -1, -1):
        at = top
        curve = heap[top]
        while 2 * at + 1 < len(heap):
            child = 2 * at + 1
            child += child + 1 < len(heap) and curves[heap[child + 1], PRICE] < curves[heap[child], PRICE]
            if curves[heap[child], PRICE] >= curves[curve, PRICE]:
                break
            heap[at] = heap[child]
            at = child
        heap[at] = curve
    return heap[0]


@helper
def _within_cap(curves: Floats, count: int, knots: Floats, need: float, spare: int) -> bool:
    """Whether `spare` more columns could gain enough. With none to spare, it shuts the unused ones."""
    for curve in range(count):
        curves[curve, SPARE_GAIN] = gain_and_cost(curves, curve, knots, curves[curve, HIGH])[0]
        if curves[curve, LOW] > 0 or curves[curve, CHANGED]:
            need -= curves[curve, SPARE_GAIN] - gain_and_cost(curves, curve, knots, curves[curve, LOW])[0]
            curves[curve, SPARE_GAIN] = 0
        elif spare <= 0:
            curves[curve, PRICE] = np.inf
    for _ in range(spare):
        largest = 0
        for curve in range(count):
            largest = curve if curves[curve, SPARE_GAIN] > curves[largest, SPARE_GAIN] else largest
        need = need - curves[largest, SPARE_GAIN]
        curves[largest, SPARE_GAIN] = 0
    return spare >= 0 and need <= _TIE


@helper
def _go_all_out(curves: Floats, count: int, spare: int) -> None:
    """The most gain that the cap on changes allows: the answer until a node gains enough."""
    for curve in range(count):
        better = 0
        gain = curves[curve, GAIN] * curves[curve, HIGH]
        for other in range(count if spare < count and not curves[curve, CHANGED] else 0):
            its_gain = curves[other, GAIN] * curves[other, HIGH]
            better += not curves[other, CHANGED] and (its_gain > gain or (its_gain == gain and other < curve))
        curves[curve, BEST] = curves[curve, HIGH] if better < spare or curves[curve, CHANGED] else 0


@helper
def _finish_edge(
    curves: Floats, curve: int, knots: Floats, bound: float, rest: float
) -> tuple[float, int, float, float]:
    """Moves the last curve to an allowed amount that gains `rest`. Gives the real cost, and where to branch."""
    first = int(curves[curve, FIRST])
    end = int(curves[curve, END])
    at = curves[curve, AT]
    gain, cost = gain_and_cost(curves, curve, knots, at)
    wanted = gain + rest + (-_TIE if curves[curve, WHOLE] else CLEARANCE)
    amount = wanted / curves[curve, GAIN] if end - first == 2 else between(knots, first, end, KNOT_GAIN, wanted, AMOUNT)
    amount = min(amount, curves[curve, HIGH])
    branch = -1
    below = 0.0
    above = 0.0
    if curves[curve, WHOLE]:
        amount = max(np.ceil(amount - STEP_SLACK * 1e-3), np.floor(at) + 1)
        branch = curve
        below = amount - 1
        above = amount
    else:
        for knot in range(first + 1, end - 1):
            inner = knots[knot, AMOUNT]
            if at < inner < curves[curve, NEXT] and (branch < 0 or abs(inner - amount) < abs(below - amount)):
                branch = curve
                below = inner
                above = inner
    curves[curve, AT] = amount
    return (
        bound - curves[curve, PRICE] * rest + gain_and_cost(curves, curve, knots, amount)[1] - cost,
        branch,
        below,
        above,
    )


@helper
def _drop_dear_steps(curves: Floats, count: int, price: float, gap: float) -> None:
    """Reduced-cost fixing: at the root's price of gain, a column's steps must not waste more than the gap."""
    for curve in range(count):
        waste = curves[curve, COST] - price * curves[curve, GAIN]
        is_straight = curves[curve, END] - curves[curve, FIRST] == 2
        if curves[curve, WHOLE] and is_straight and curves[curve, AT] == 0 and waste > 0:
            curves[curve, HIGH] = min(curves[curve, HIGH], np.floor(gap / waste))
