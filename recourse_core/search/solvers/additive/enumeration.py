"""Finishing a node that has few values left, by trying their combinations directly.

With smooth gains and fine steps, such as whole amounts of money, thousands of points cost almost the same. The
cheapest is the one that overshoots the target least, and no bound can tell which that is. Splitting would spend a node
on each of them. Here each takes a few additions and a binary search.

At any worth of gain, a point's cost is at least the bound at that worth plus each value's *loss*: the profit that it
falls short of its variable's best. So only combinations whose losses fit under the best cost so far are tried.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.compiled import Record, Records, inlined, internal, record
from recourse_core.search.solvers.additive.pricing import at_least, gain_and_cost, may_stay
from recourse_core.search.solvers.additive.relaxation import GAIN_ROUNDING, move_gain_and_cost
from recourse_core.search.solvers.additive.state import Columns, Scratch

# Listing this many values takes about as long as a few nodes, and a wider range is better split first.
MAX_OPTIONS = 600
# The combinations to try before going back to splitting, which narrows the lists.
MAX_COMBINATIONS = 4_000

OPTION = record(value=float, gain=float, cost=float, loss=float, key=float)
LIST = record(
    variable=int,
    first=int,  # its options
    end=int,
    chosen=int,
    least_gain=float,  # what this list and the later ones can gain together
    most_gain=float,
    loss=float,  # these three are sums over the options chosen in the earlier lists
    gain=float,
    cost=float,
)


class Lists(NamedTuple):
    lists: Records
    """One for each variable."""
    options: Records


@internal
def has_few_values(columns: Columns, variables: Records) -> bool:
    """Whether the values can be listed, and combined with no thought for the cap on changes."""
    values = 0.0
    changes = 0
    for variable in variables:
        values += 3  # the two ends, and their own value off the grid
        if variable.low < variable.high:
            values += (variable.high - variable.low) / (1.0 if variable.levels else variable.step)
        changes += variable.low < variable.high or not may_stay(variable)
    return values <= MAX_OPTIONS and changes <= columns.max_changes


@internal
def try_combinations(columns: Columns, scratch: Scratch, room: Lists, worth: float, gap: float) -> int:
    """Keeps the node's cheapest answer, in a search without rules. Gives the number of combinations that it tried.

    It has not finished if that is `MAX_COMBINATIONS`.
    """
    progress = scratch.progress[0]
    lists = room.lists
    options = room.options
    bound = worth * (progress.need - GAIN_ROUNDING) - _list_options(columns, scratch.variables, room, worth)
    if bound == np.inf:
        return 0
    last = len(lists) - 1
    depth = 0
    lists[0].chosen = lists[0].first
    lists[0].loss = 0.0
    lists[0].gain = 0.0
    lists[0].cost = 0.0
    tried = 0
    while depth >= 0 and tried < MAX_COMBINATIONS:
        here = lists[depth]
        if depth == last:
            tried += 1
            _complete(scratch, room)
        elif here.chosen < here.end and bound + here.loss + options[here.chosen].loss < progress.best_cost * (1 - gap):
            option = options[here.chosen]
            lacking = progress.need - GAIN_ROUNDING - here.gain - option.gain
            # Gain beyond the need is paid for too.
            least_cost = bound + here.loss + option.loss + worth * max(lists[depth + 1].least_gain - lacking, 0.0)
            if lacking > lists[depth + 1].most_gain or least_cost >= progress.best_cost * (1 - gap):
                here.chosen += 1
                tried += 1
                continue
            depth += 1
            lists[depth].chosen = lists[depth].first
            lists[depth].loss = here.loss + option.loss
            lists[depth].gain = here.gain + option.gain
            lists[depth].cost = here.cost + option.cost
            continue
        depth -= 1
        lists[max(depth, 0)].chosen += 1
    return tried


@inlined
def _complete(scratch: Scratch, room: Lists) -> None:
    """Adds the last list's cheapest option that gains what the others lack, and keeps the point if it is the best."""
    progress = scratch.progress[0]
    last = room.lists[-1]
    lacking = progress.need - GAIN_ROUNDING - last.gain
    low = last.first
    high = last.end
    while low < high:
        middle = (low + high) // 2
        if room.options[middle].gain >= lacking:
            high = middle
        else:
            low = middle + 1
    if low < last.end and last.cost + room.options[low].cost < progress.best_cost:
        last.chosen = low
        progress.best_cost = last.cost + room.options[low].cost
        progress.is_found = True
        for each in room.lists:
            scratch.best[each.variable] = room.options[each.chosen].value


@internal
def _list_options(columns: Columns, variables: Records, room: Lists, worth: float) -> float:
    """Fills the lists, shortest first, and gives the sum of their best profits. Minus infinity if one is empty.

    The longest is in order of gain, for the binary search. The others are in order of loss.
    """
    lists = room.lists
    options = room.options
    total_profit = 0.0
    end = 0
    for variable in variables:
        first = end
        end = _keep_efficient(options, first, _write_options(columns, variable, options, first))
        if end == first:
            return -np.inf
        best_profit = -np.inf
        for option in options[first:end]:
            best_profit = max(best_profit, worth * option.gain - option.cost)
        for option in options[first:end]:
            option.loss = best_profit - (worth * option.gain - option.cost)
        total_profit += best_profit
        place = variable.index
        while place and lists[place - 1].end - lists[place - 1].first > end - first:
            lists[place] = lists[place - 1]
            place -= 1
        lists[place].variable = variable.index
        lists[place].first = first
        lists[place].end = end
    least_gain = 0.0
    most_gain = 0.0
    for each in lists[::-1]:
        least_gain += options[each.first].gain
        most_gain += options[each.end - 1].gain
        each.least_gain = least_gain
        each.most_gain = most_gain
    for each in lists[:-1]:
        for option in options[each.first : each.end]:
            option.key = option.loss
        _sort(options, each.first, each.end)
    return total_profit


@internal
def _write_options(columns: Columns, variable: Record, options: Records, end: int) -> int:
    """Appends the variable's allowed values in the node, and gives the new end."""
    value = variable.low
    segment = variable.low_segment
    while True:
        if variable.levels or value == variable.factual or value != value:
            gain, cost = move_gain_and_cost(columns, variable, value)
        else:
            while columns.table.segments[segment].high < value:
                segment += 1
            gain, cost = gain_and_cost(columns.table, variable, segment, value)
        if gain == gain and cost < np.inf:
            options[end].value = value
            options[end].gain = gain
            options[end].cost = cost
            options[end].key = cost
            end += 1
        if not value < variable.high:
            return end
        value = value + 1 if variable.levels else min(at_least(variable, np.nextafter(value, np.inf)), variable.high)


@internal
def _keep_efficient(options: Records, first: int, end: int) -> int:
    """Leaves the options that gain more than every cheaper one, cheapest first, and gives their end."""
    _sort(options, first, end)
    kept = first
    for index in range(first, end):
        if kept == first or options[index].gain > options[kept - 1].gain:
            options[kept] = options[index]
            kept += 1
    return kept


@internal
def _sort(options: Records, first: int, end: int) -> None:
    """By `key`, with Shell's method, since NumPy's sorts allocate. The last record of `options` is spare."""
    for stride in (57, 23, 10, 4, 1):
        for index in range(first + stride, end):
            if options[index - stride].key > options[index].key:
                options[-1] = options[index]
                place = index
                while place - stride >= first and options[place - stride].key > options[-1].key:
                    options[place] = options[place - stride]
                    place -= stride
                options[place] = options[-1]
