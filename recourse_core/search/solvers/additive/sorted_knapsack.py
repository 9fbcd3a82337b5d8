"""The commonest linear problem, solved without looking at most columns: numbers whose cost is proportional to the move.

A linear model has the same slopes for everyone, so its numbers are sorted once by their *price*, the cost of one unit
of log-odds. A person buys gain in that order. Where that ends between two steps, a branch and bound fixes one number
after another, the coarsest first. Anyone whom this does not settle is left to the general knapsack in knapsack.py.
"""

from typing import Any

import numpy as np

from recourse_core.actions.grid import stepped
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import Record, Records, inlined, kernel, record
from recourse_core.search.solvers.additive.branching import CLEARANCE, FOUND, GAVE_UP, PROVED

# Gains, and shares of a cost, that differ by less than this are equal but for rounding.
_TIE = 1e-10

# All amounts are gains, in log-odds. The allowed ones are 0, `first`, `first + step` and so on, up to `room`.
_ITEM = record(column=int, price=float, first=float, step=float, room=float, amount=float, best=float, is_fixed=bool)
# A node that fixes one item. Its children's amounts go outward from the relaxation's, until the bound rules them out.
_NODE = record(item=int, cost=float, need=float, next_down=float, next_up=float, went_up=bool)


@kernel
def cheapest_in_price_order(
    cost_fields: tuple[Any, ...],
    range_fields: tuple[Any, ...],
    slopes: Floats,
    needs: Floats,
    max_changes: int,
    max_nodes: int,
    gap: float,
) -> tuple[Floats, Ints]:
    """A point and an outcome for each person: `PROVED`, `GAVE_UP`, or `FOUND` within a share `gap` of the least cost.

    The fields are the first five of `CostTable`, and those of `Ranges`. `slopes` is one row of `Lines.slopes`.
    """
    steps, rates, levels, _, _ = cost_fields
    factual, low, high, below, above = range_fields
    width = factual.shape[1]
    first_slopes = np.zeros(width + 1, dtype=np.int64)
    order = np.zeros(width, dtype=np.int64)
    prices = np.zeros(width)
    numbers = 0
    for column in range(width):
        first_slopes[column + 1] = first_slopes[column] + max(levels[column], 1)
        if not levels[column] and abs(slopes[first_slopes[column]]) > 0:
            prices[column] = rates[column] / abs(slopes[first_slopes[column]])
            at = numbers
            while at and prices[order[at - 1]] > prices[column]:
                order[at] = order[at - 1]
                at -= 1
            order[at] = column
            numbers += 1

    has_categories = numbers < width
    points = factual.copy()
    outcomes = np.zeros(len(needs), dtype=np.int64)
    items = np.zeros(width, dtype=_ITEM)
    nodes = np.zeros(width, dtype=_NODE)
    for person, need in enumerate(needs):
        outcomes[person] = GAVE_UP
        # The relaxation buys `missing` of the item that completes the gain, at `price`, for a cost of `bound` in all.
        missing = need
        bound = 0.0
        price = np.inf
        rounding = np.inf
        stepless_room = 0.0
        count = 0
        for column in order[: numbers if need > _TIE else 0]:
            slope = slopes[first_slopes[column]]
            own = factual[person, column]
            item = items[count]
            item.room = ((high if slope > 0 else low)[person, column] - own) * slope
            item.first = ((above if slope > 0 else below)[person, column] - own) * slope
            item.price = prices[column]
            # A pricier number is of no use if its least move wastes more than rounding up does.
            if not item.room > 0 or (price < np.inf and (item.price - price) * item.first >= rounding):
                continue
            item.column = column
            item.step = steps[column] * abs(slope)
            item.is_fixed = False
            count += 1
            if not item.step and item.first:
                price = np.inf
                break
            if price == np.inf and item.room >= missing - _TIE:
                price = item.price
                bound += price * missing
                rounding = price * (_at_least(item, missing) - missing)
            elif price == np.inf:
                bound += item.price * item.room
                missing -= item.room
            # Whatever a pricier number gains, these could gain for less.
            stepless_room += 0.0 if item.step else item.room
            if stepless_room >= need + CLEARANCE or rounding <= _TIE * bound:
                break
        if price == np.inf:
            continue

        cost, is_proved = _branch(items[:count], nodes, need, max_nodes)
        changes = 0
        for item in items[:count]:
            changes += item.best > 0
        if cost == np.inf or changes > max_changes or not (is_proved or cost - bound <= gap * cost):
            continue
        if has_categories and _could_switch(
            cost_fields, range_fields, person, slopes, first_slopes, price, bound, cost
        ):
            continue
        outcomes[person] = PROVED if is_proved else FOUND
        for item in items[:count]:
            if item.best > 0:
                column = item.column
                slope = slopes[first_slopes[column]]
                value = factual[person, column] + (item.best + CLEARANCE) / slope
                if item.step:
                    first = (above if slope > 0 else below)[person, column]
                    value = stepped(
                        first, np.copysign(np.rint((item.best - item.first) / item.step), slope), steps[column]
                    )
                points[person, column] = min(max(value, low[person, column]), high[person, column])
    return points, outcomes


@inlined
def _at_least(item: Record, amount: float) -> float:
    """The least allowed amount, other than 0, that gains `amount` but for rounding."""
    if not item.step:
        return float(min(amount, item.room))
    return float(min(item.first + max(np.ceil((amount - _TIE - item.first) / item.step), 0.0) * item.step, item.room))


@inlined
def _step_down(item: Record, amount: float) -> float:
    """The allowed amount before this allowed one; -1 before 0."""
    if amount > item.first + item.step / 2:
        return float(item.first + (np.rint((amount - item.first) / item.step) - 1) * item.step)
    return 0.0 if amount > 0 else -1.0


@inlined
def _step_up(item: Record, amount: float) -> float:
    """The allowed amount after this allowed one; -1 after the last."""
    after = item.first + (np.rint((amount - item.first) / item.step) + 1) * item.step if amount else item.first
    return float(min(after, item.room)) if after < item.room + item.step / 2 else -1.0


@inlined
def _branch(items: Records, nodes: Records, need: float, max_nodes: int) -> tuple[float, bool]:
    """Leaves the answer in each item's `best`. Gives its cost, and whether that is proved least."""
    best_cost = np.inf
    cost = 0.0
    depth = 0
    for _ in range(max_nodes):
        bound = cost
        missing = need
        partial = -1
        for at, item in enumerate(items):
            if not item.is_fixed:
                item.amount = min(item.room, missing) if missing > _TIE else 0.0
                bound += item.price * item.amount
                partial = at if item.amount else partial
                missing -= item.amount
        is_open = missing <= _TIE and bound < best_cost * (1 - _TIE)
        if is_open:
            rounded = bound
            if partial >= 0:
                item = items[partial]
                exact = item.amount
                item.amount = _at_least(item, exact)
                rounded += item.price * (item.amount - exact)
            if rounded < best_cost:
                best_cost = rounded
                for item in items:
                    item.best = item.amount
            is_open = bound < best_cost * (1 - _TIE)
        if is_open:
            node = nodes[depth]
            node.item = _coarsest_in_doubt(items, partial, best_cost - bound)
            node.cost = cost
            node.need = need
            item = items[node.item]
            item.is_fixed = True
            is_between = node.item == partial
            node.next_down = _step_down(item, item.amount) if is_between else item.amount
            node.next_up = item.amount if is_between else _step_up(item, item.amount)
            node.went_up = True
            depth += 1
        elif depth:
            # The bound is convex in the amount, so it only rises further out.
            node = nodes[depth - 1]
            node.next_up, node.next_down = (-1.0, node.next_down) if node.went_up else (node.next_up, -1.0)

        while depth and nodes[depth - 1].next_down < 0 and nodes[depth - 1].next_up < 0:
            depth -= 1
            items[nodes[depth].item].is_fixed = False
        if not depth:
            return best_cost, True
        node = nodes[depth - 1]
        item = items[node.item]
        node.went_up = node.next_down < 0 or (node.next_up >= 0 and not node.went_up)
        if node.went_up:
            item.amount = node.next_up
            node.next_up = _step_up(item, item.amount)
        else:
            item.amount = node.next_down
            node.next_down = _step_down(item, item.amount)
        cost = node.cost + item.price * item.amount
        need = node.need - item.amount
    return best_cost, False


@inlined
def _coarsest_in_doubt(items: Records, partial: int, gap: float) -> int:
    """The item with the largest step, of those that could move a step without wasting the whole gap."""
    coarsest = partial
    for at, item in enumerate(items):
        waste = abs(item.price - items[partial].price) * min(item.first, item.step)
        if not item.is_fixed and item.step > items[coarsest].step and waste < gap:
            coarsest = at
    return coarsest


@inlined
def _could_switch(
    cost_fields: tuple[Any, ...],
    range_fields: tuple[Any, ...],
    person: int,
    slopes: Floats,
    first_slopes: Ints,
    price: float,
    bound: float,
    cost: float,
) -> bool:
    """Whether advice with a switch of level might cost less than `cost`, given the relaxation without any."""
    _, _, levels, first_switch, switches = cost_fields
    factual, low, high, _, _ = range_fields
    for column, count in enumerate(levels):
        if count and low[person, column] < high[person, column]:
            own = int(factual[person, column])
            if own == count:
                return True
            for level in range(count):
                gain = slopes[first_slopes[column] + level] - slopes[first_slopes[column] + own]
                switch = switches[first_switch[column] + own * count + level]
                if gain > 0 and switch < cost and bound + switch - price * gain < cost:
                    return True
    return False
