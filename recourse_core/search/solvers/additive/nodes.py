"""The additive solver's branch and bound: a depth-first search over nodes, each a range for every variable."""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import Records, internal, kernel
from recourse_core.search.rule_bounds.evaluation import Evaluator, turn_to
from recourse_core.search.solvers.additive.branching import FOUND, GAVE_UP, OUT_OF_REACH, PROVED, Budget
from recourse_core.search.solvers.additive.enumeration import MAX_COMBINATIONS, Lists, has_few_values, try_combinations
from recourse_core.search.solvers.additive.master import Master
from recourse_core.search.solvers.additive.pricing import set_range
from recourse_core.search.solvers.additive.relaxation import offer, offer_rounded_mean, relax, tighten
from recourse_core.search.solvers.additive.rule_rows import narrow_followers, narrow_heads, write_rows
from recourse_core.search.solvers.additive.segments import cost_at, segment_of
from recourse_core.search.solvers.additive.splitting import Split, choose_split, ends_beside, mix, split_widest
from recourse_core.search.solvers.additive.state import Columns, LinearRules, People, Rows, Scratch

# What a combination counts for in the budget: it is a binary search, and a node is some hundred.
COMBINATIONS_PER_NODE = 200


class Waiting(NamedTuple):
    """A stack of the nodes still to visit, with a row for each."""

    low: Floats
    high: Floats
    bounds: Floats
    duals: Floats
    """The parent's bound and prices. Those prices often rule the node out at once."""
    blocks: Ints
    """Room for `find_best_move`."""
    lists: Lists
    """Room for `try_combinations`."""


@kernel
def search_people(
    columns: Columns,
    people: People,
    rules: LinearRules,
    evaluator: Evaluator,
    rows: Rows,
    master: Master,
    scratch: Scratch,
    waiting: Waiting,
    budget: Budget,
) -> tuple[Floats, Ints]:
    """Each person's point, and how their search ended."""
    points = np.empty((len(people.needs), len(scratch.best)))
    outcomes = np.empty(len(people.needs), dtype=np.int8)
    for person in range(len(people.needs)):
        turn_to(evaluator, person)
        _start(columns, people, person, rows, scratch, waiting)
        is_complete = _search(columns, rules, evaluator, rows, master, scratch, waiting, budget)
        if scratch.progress[0].is_found:
            outcomes[person] = PROVED if is_complete else FOUND
        else:
            outcomes[person] = OUT_OF_REACH if is_complete else GAVE_UP
        for column in range(len(scratch.best)):
            points[person, column] = scratch.best[column]
    return points, outcomes


@internal
def _start(columns: Columns, people: People, person: int, rows: Rows, scratch: Scratch, waiting: Waiting) -> None:
    """Forgets the last person, and puts this one's whole range on the stack."""
    table = columns.table
    most_cost = 0.0
    for variable in scratch.variables:
        index = variable.index
        variable.factual = people.factual[person, index]
        variable.below = people.below[person, index]
        variable.above = people.above[person, index]
        variable.own_gain = people.own_gains[person, index]
        variable.move = np.nan
        variable.low = np.nan
        variable.high = np.nan
        waiting.low[0, index] = people.low[person, index]
        waiting.high[0, index] = people.high[person, index]
        set_range(table, variable, people.low[person, index], people.high[person, index])
        if not variable.is_follower:
            scratch.best[index] = variable.factual
        if variable.factual != variable.factual:
            continue
        if variable.levels:
            first = columns.cost_table.first_switch[index] + int(variable.factual) * variable.levels
            for cost in columns.cost_table.switches[first : first + variable.levels]:
                most_cost += cost if cost < np.inf else 0.0
            continue
        variable.own_cost = cost_at(table.segments[segment_of(table, index, variable.factual)], variable.factual)
        variable.below_segment = segment_of(table, index, variable.below)
        variable.above_segment = segment_of(table, index, variable.above)
        if not variable.is_follower:
            most_cost += abs(cost_at(table.segments[variable.high_segment], variable.high) - variable.own_cost)
            most_cost += abs(cost_at(table.segments[variable.low_segment], variable.low) - variable.own_cost)

    for head in range(len(scratch.head_weights)):
        for slot in range(scratch.head_weights.shape[1]):
            scratch.head_weights[head, slot] = people.head_weights[person, head, slot]
    progress = scratch.progress[0]
    progress.person = person
    progress.need = people.needs[person]
    progress.best_cost = 1.1 * most_cost if most_cost else 1.0
    progress.is_found = False
    waiting.bounds[0] = -np.inf
    for row in range(len(rows.scales)):
        rows.scales[row] = 0.0
        waiting.duals[0, row] = 0.0


@internal
def _search(
    columns: Columns,
    rules: LinearRules,
    evaluator: Evaluator,
    rows: Rows,
    master: Master,
    scratch: Scratch,
    waiting: Waiting,
    budget: Budget,
) -> bool:
    """Leaves the cheapest answer in `scratch`. False if the budget ran out first."""
    progress = scratch.progress[0]
    variables = scratch.variables
    count = 1
    nodes = 0
    while count:
        count -= 1
        if waiting.bounds[count] >= progress.best_cost * (1 - budget.gap):
            continue
        nodes += 1
        if nodes > budget.max_nodes or count + 2 > len(waiting.bounds):
            return False
        for variable in variables:
            set_range(columns.table, variable, waiting.low[count, variable.index], waiting.high[count, variable.index])
        for row in range(len(rows.limits)):
            master.duals[row] = waiting.duals[count, row]
        if len(evaluator.results) and not narrow_followers(evaluator, columns.table, variables):
            continue

        bound = waiting.bounds[count]
        unbounded = _unbounded_follower(variables[len(scratch.best) :], len(rules.sources))
        if unbounded >= 0:
            # Where a formula may divide by 0, nothing bounds its gain.
            for variable in variables:
                scratch.mean[variable.index] = min(max(variable.factual, variable.low), variable.high)
            split = split_widest(columns, evaluator, scratch, evaluator.program.follower_steps[unbounded])
        elif not narrow_heads(scratch.head_weights, columns.table, variables):
            continue
        else:
            write_rows(rules, progress.person, scratch.head_weights, variables, rows)
            bound, latest = relax(columns, evaluator, rows, master, scratch, waiting.blocks, budget.gap)
            if bound >= progress.best_cost * (1 - budget.gap):
                continue
            mix(master, scratch)
            offer_rounded_mean(columns, evaluator, scratch)
            cutoff = progress.best_cost * (1 - budget.gap)
            if bound >= cutoff or not tighten(columns, rows, master.duals, scratch, cutoff - latest):
                continue
            has_rules = len(rows.limits) > 1 or len(evaluator.results) > 0
            if not has_rules and has_few_values(columns, variables):
                tried = try_combinations(columns, scratch, waiting.lists, master.duals[0], budget.gap)
                nodes += tried // COMBINATIONS_PER_NODE
                if tried < MAX_COMBINATIONS:
                    continue
            split = choose_split(columns, rules, evaluator, master.duals[0], scratch)

        if split.variable >= 0:
            count = _push_children(waiting, count, scratch, split, bound, master.duals)
        else:
            for variable in variables:
                scratch.trial[variable.index] = variable.low
            offer(columns, evaluator, scratch, scratch.trial)
    return True


@internal
def _unbounded_follower(followers: Records, count: int) -> int:
    for follower in range(count):
        if followers[follower].high - followers[follower].low == np.inf:
            return follower
    return -1


@internal
def _push_children(waiting: Waiting, count: int, scratch: Scratch, split: Split, bound: float, duals: Floats) -> int:
    """The child nearer the mixture goes on top. Gives the stack's new height."""
    below, above = ends_beside(scratch.variables[split.variable], split.at)
    mean = scratch.mean[split.variable]
    is_lower_nearer = mean - below <= above - mean
    for is_lower in (not is_lower_nearer, is_lower_nearer):
        for variable in scratch.variables:
            waiting.low[count, variable.index] = variable.low
            waiting.high[count, variable.index] = variable.high
        if is_lower:
            waiting.high[count, split.variable] = below
        else:
            waiting.low[count, split.variable] = above
        waiting.bounds[count] = bound
        for row in range(waiting.duals.shape[1]):
            waiting.duals[count, row] = duals[row]
        count += waiting.low[count, split.variable] <= waiting.high[count, split.variable]
    return count
