"""Pockets of acceptance that no slope leads to, such as one hour more than a round number.

Sweeping every column finely for every person would cost more than the search itself. So the sweep runs once, on
training rows, and each person then tries only the few shifts that beat the search there.

A shift has one entry for each changeable column: a move in the number's unit, a level's code, or NaN for no change.
"""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.row_bounds import RowBounds, row_bounds_for
from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import encode
from recourse_core.search.solvers.pilot_sample import scouts_for
from recourse_core.search.task import Problem, Proposal, SearchTask

# In standard deviations. Neighbours differ by less than a third, so one of them lands near any move in this range.
SIZES = np.geomspace(0.02, 3, 19)
MOST_SHORTCUTS = 8
# A shift must save this share of their cost, on average over the scouts.
LEAST_SAVING = 0.015
# Whoever a shift leaves just outside a pocket may be let in by its reverse, or by repeating it.
MULTIPLES = (1, -1, 2, -2, 3)
# A shift that saves this much shows a column riddled with pockets. That column is then swept finely for everyone,
# and whoever still pays many times the shift's cost is searched again from a few shifts away.
RIDDLED_SAVING = 0.08
FINE_MULTIPLES = np.arange(-16, 17)
RESTARTS = (1, 2, 3)
MANY_TIMES = 10

_known: "WeakKeyDictionary[Problem, tuple[Floats, Floats]]" = WeakKeyDictionary()


def with_shortcuts(task: SearchTask, search: Callable[[SearchTask], Proposal]) -> Proposal:
    """What `search` proposes, or a shortcut where that is cheaper."""
    proposal = search(task)
    problem = task.problem
    if task.scorer is not problem.model.scorer or proposal.proved.all():
        return proposal
    if problem not in _known:
        _known[problem] = _shortcuts(problem, search)
    costs = _costs(task, proposal)
    (shifts, restarts) = _known[problem]
    for shift in shifts:
        points, new_costs = _tried(task, shift[None], costs)
        indices = np.flatnonzero(new_costs < costs)
        proposal.put(indices, Proposal.unproved(points[indices], np.ones(len(indices), dtype=bool)))
        costs[indices] = new_costs[indices]
    for shift in restarts:
        starts = shifted(task.row_bounds, task.everyone, shift[None])
        fees = task.row_bounds.cost(task.everyone, starts)
        if len(indices := np.flatnonzero((fees > 0) & (costs > MANY_TIMES * fees))):
            row_bounds = standing_at(task.row_bounds.take(indices), starts[indices])
            found = search(replace(problem.task(row_bounds.rows), row_bounds=row_bounds, targets=task.targets[indices]))
            new_costs = _costs(task.take(indices), found)
            better = (new_costs < costs[indices]) & task.row_bounds.complete(indices, found.points)[1]
            proposal.put(indices[better], Proposal.unproved(found.points[better], found.found[better]))
            costs[indices[better]] = new_costs[better]
    return proposal


def standing_at(row_bounds: RowBounds, points: Floats) -> RowBounds:
    """These people as if they had applied from `points`, still within the limits that they have now."""
    indices = np.arange(len(row_bounds))
    action_set = row_bounds.action_set
    table = row_bounds.rows.changed(indices, action_set.touched, row_bounds.complete(indices, points)[0])
    there = row_bounds_for(action_set, encode(action_set.schema, table)[0])
    return replace(there, low=np.maximum(there.low, row_bounds.low), high=np.minimum(there.high, row_bounds.high))


def shifted(row_bounds: RowBounds, indices: Ints, shifts: Floats) -> Floats:
    """Each person after their shift, as far as their limits allow. Where it would break a rule, they stay."""
    factual = row_bounds.factual[indices]
    is_level = row_bounds.action_set.cost_table.levels > 0
    points = row_bounds.snap(indices, np.where(is_level, shifts, factual + shifts), outward=False)
    if is_level.any():
        points = np.where(np.isinf(row_bounds.column_costs(indices, points)), factual, points)
    allowed = np.isfinite(row_bounds.cost(indices, points)) & row_bounds.complete(indices, points)[1]
    return np.where(allowed[:, None], points, factual)


def single_shifts(action_set: ActionSet, at: int) -> Floats:
    """Shifts of one column: to each level, or up and down by each of `SIZES`, in whole steps."""
    step = action_set.cost_table.step[at]
    levels = action_set.cost_table.levels[at]
    sizes = SIZES * action_set.schema.spreads[action_set.columns[at]]
    sizes = np.unique(np.maximum(np.rint(sizes / step), 1)) * step if step else sizes
    amounts = np.arange(levels) if levels else np.concatenate([sizes, -sizes])
    return np.where(np.arange(len(action_set.columns)) == at, amounts[:, None], np.nan)


def _shortcuts(problem: Problem, search: Callable[[SearchTask], Proposal]) -> tuple[Floats, Floats]:
    """The shifts to try, and those to search again from."""
    action_set = problem.action_set
    scouts = scouts_for(problem)
    numbers = np.flatnonzero(action_set.cost_table.levels == 0)
    chosen = np.empty((0, len(action_set.columns)))
    restarts = chosen
    if not len(scouts) or not len(numbers):
        return chosen, restarts
    costs = _costs(scouts, search(scouts))
    sweeps = [single_shifts(action_set, at) for at in numbers.tolist()]
    tried = np.concatenate([_tried(scouts, sweep, costs)[1] for sweep in sweeps]).reshape(-1, len(scouts))
    # A scout without advice counts as dearer than anything on offer.
    costs = np.minimum(costs, 2 * max(each[np.isfinite(each)].max(initial=0) for each in (costs, tried)))
    for _ in range(MOST_SHORTCUTS):
        savings = np.maximum(1 - tried / np.maximum(costs, 1e-300), 0).mean(axis=1)
        if savings.max() <= LEAST_SAVING:
            break
        shift = np.vstack(sweeps)[savings.argmax()]
        chosen = np.vstack([chosen, np.outer(MULTIPLES, shift)])
        if savings.max() > RIDDLED_SAVING:
            chosen = np.vstack(
                [chosen, np.outer(FINE_MULTIPLES, shift), single_shifts(action_set, int(np.nanargmax(shift)))]
            )
            restarts = np.vstack([restarts, np.outer(RESTARTS, shift)])
        costs = np.minimum(costs, tried[savings.argmax()])
    return chosen, restarts


def _tried(task: SearchTask, shifts: Floats, budgets: Floats) -> tuple[Floats, Floats]:
    """Everyone after each shift in turn, and its cost if it is accepted and within their budget, else infinity."""
    indices = np.tile(task.everyone, len(shifts))
    points = shifted(task.row_bounds, indices, np.repeat(shifts, len(task), axis=0))
    costs = task.row_bounds.cost(indices, points)
    result = np.full(len(indices), np.inf)
    if len(worth := np.flatnonzero((costs > 0) & (costs < budgets[indices]))):
        accepted = worth[task.reaches(indices[worth], task.logits(indices[worth], points[worth])[0])]
        result[accepted] = costs[accepted]
    return points, result


def _costs(task: SearchTask, proposal: Proposal) -> Floats:
    return np.where(proposal.found, task.row_bounds.cost(task.everyone, proposal.points), np.inf)
