"""Pockets of acceptance that no slope leads to, such as one hour more than a round number.

Sweeping every column finely for every person would cost more than the search itself. So the sweep runs once, on
training rows, and each person then tries only the few shifts that beat the search there.

A shift has one entry for each changeable column: a move in the number's unit, a level's code, or NaN for no change.
"""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from recourse_core.actions.action_set import Space
from recourse_core.actions.row_bounds import Moves, moves_for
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
RIDDLED_SAVING, FINE_MULTIPLES, RESTARTS, MANY_TIMES = 0.08, np.arange(-16, 17), (1, 2, 3), 10

_known: "WeakKeyDictionary[Problem, tuple[Floats, Floats]]" = WeakKeyDictionary()


def with_shortcuts(task: SearchTask, search: Callable[[SearchTask], Proposal]) -> Proposal:
    """What `search` proposes, or a shortcut where that is cheaper."""
    proposal, problem = search(task), task.problem
    if task.scorer is not problem.model.scorer or proposal.proved.all():
        return proposal
    if problem not in _known:
        _known[problem] = _shortcuts(problem, search)
    costs, (shifts, restarts) = _costs(task, proposal), _known[problem]
    for shift in shifts:
        points, new_costs = _tried(task, shift[None], costs)
        who = np.flatnonzero(new_costs < costs)
        proposal.put(who, Proposal.unproved(points[who], np.ones(len(who), dtype=bool)))
        costs[who] = new_costs[who]
    for shift in restarts:
        starts = shifted(task.moves, task.everyone, shift[None])
        fees = task.moves.cost(task.everyone, starts)
        if len(who := np.flatnonzero((fees > 0) & (costs > MANY_TIMES * fees))):
            moves = standing_at(task.moves.take(who), starts[who])
            found = search(replace(problem.task(moves.rows), moves=moves, targets=task.targets[who]))
            new_costs = _costs(task.take(who), found)
            better = (new_costs < costs[who]) & task.moves.complete(who, found.points)[1]
            proposal.put(who[better], Proposal.unproved(found.points[better], found.found[better]))
            costs[who[better]] = new_costs[better]
    return proposal


def standing_at(moves: Moves, points: Floats) -> Moves:
    """These people as if they had applied from `points`, still within the limits that they have now."""
    who, space = np.arange(len(moves)), moves.space
    table = moves.rows.changed(who, space.touched, moves.complete(who, points)[0])
    there = moves_for(space, encode(space.schema, table)[0])
    return replace(there, low=np.maximum(there.low, moves.low), high=np.minimum(there.high, moves.high))


def shifted(moves: Moves, who: Ints, shifts: Floats) -> Floats:
    """Each person after their shift, as far as their limits allow. Where it would break a rule, they stay."""
    own, is_level = moves.own[who], moves.space.prices.levels > 0
    points = moves.snap(who, np.where(is_level, shifts, own + shifts), outward=False)
    if is_level.any():
        points = np.where(np.isinf(moves.column_costs(who, points)), own, points)
    allowed = np.isfinite(moves.cost(who, points)) & moves.complete(who, points)[1]
    return np.where(allowed[:, None], points, own)


def single_shifts(space: Space, at: int) -> Floats:
    """Shifts of one column: to each level, or up and down by each of `SIZES`, in whole steps."""
    step, levels = space.prices.step[at], space.prices.levels[at]
    sizes = SIZES * space.schema.spreads[space.columns[at]]
    sizes = np.unique(np.maximum(np.rint(sizes / step), 1)) * step if step else sizes
    amounts = np.arange(levels) if levels else np.concatenate([sizes, -sizes])
    return np.where(np.arange(len(space.columns)) == at, amounts[:, None], np.nan)


def _shortcuts(problem: Problem, search: Callable[[SearchTask], Proposal]) -> tuple[Floats, Floats]:
    """The shifts to try, and those to search again from."""
    space, scouts = problem.space, scouts_for(problem)
    numbers, chosen = np.flatnonzero(space.prices.levels == 0), np.empty((0, len(space.columns)))
    restarts = chosen
    if not len(scouts) or not len(numbers):
        return chosen, restarts
    costs = _costs(scouts, search(scouts))
    sweeps = [single_shifts(space, at) for at in numbers.tolist()]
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
                [chosen, np.outer(FINE_MULTIPLES, shift), single_shifts(space, int(np.nanargmax(shift)))]
            )
            restarts = np.vstack([restarts, np.outer(RESTARTS, shift)])
        costs = np.minimum(costs, tried[savings.argmax()])
    return chosen, restarts


def _tried(task: SearchTask, shifts: Floats, budgets: Floats) -> tuple[Floats, Floats]:
    """Everyone after each shift in turn, and its cost if it is accepted and within their budget, else infinity."""
    who = np.tile(task.everyone, len(shifts))
    points = shifted(task.moves, who, np.repeat(shifts, len(task), axis=0))
    costs, result = task.moves.cost(who, points), np.full(len(who), np.inf)
    if len(worth := np.flatnonzero((costs > 0) & (costs < budgets[who]))):
        accepted = worth[task.reaches(who[worth], task.logits(who[worth], points[worth])[0])]
        result[accepted] = costs[accepted]
    return points, result


def _costs(task: SearchTask, proposal: Proposal) -> Floats:
    return np.where(proposal.found, task.moves.cost(task.everyone, proposal.points), np.inf)
