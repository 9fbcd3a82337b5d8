"""Shortcuts: small changes that win acceptance though no slope leads to them, such as one hour over a round number.

A model with such narrow pockets hides its cheapest advice from a local search, and a rigged model does so on purpose.
Sweeping every column finely for every person would cost more than the search itself. So that sweep runs once, on the
pilot sample, and each person then tries only the few shifts that beat the search there.

A *shift* has one entry for each changeable column: a move in the number's unit, a level's code, or NaN for no change.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Floats, Ints
from recourse_core.search.solvers.joint_shifts import joint_shifts, past_steep_units
from recourse_core.search.solvers.pilot_sample import pilot_sample
from recourse_core.search.solvers.single_moves import accepted_move_costs, moves_alone
from recourse_core.search.task import Problem, Proposal, SearchTask

# In standard deviations. Neighbours differ by less than a third, so one of them lands near any move in this range.
SIZES = np.geomspace(0.02, 3, 19)
# Everyone is scored after each shortcut, so there are few, and each must save this share of the pilot sample's cost.
MOST_SHORTCUTS = 8
LEAST_SAVING = 0.015
# Whoever a shift leaves just outside a pocket may be let in by its reverse, or by repeating it.
MULTIPLES = (1, -1, 2, -2, 3)
# A shift that saves this much shows a column that is full of pockets. That column is then swept finely for everyone,
# and whoever still pays `RESTART_RATIO` times the shift's cost is searched again from a few shifts away.
LARGE_SAVING = 0.08
FINE_MULTIPLES = np.arange(-16, 17)
# A pocket's near edge lies somewhere between the shift and the next smaller of `SIZES`.
SHRUNK_MULTIPLES = np.linspace(0.76, 0.98, 12)
RESTART_MULTIPLES = (1, 2, 3)
RESTART_RATIO = 10
# The near edge of a pocket of several columns differs a little between people.
GROWN_MULTIPLES = np.linspace(1.02, 1.3, 8)
# Someone with a rare value in a shift's column has their nearest pocket further along it. So that column is swept far
# for whoever still pays `RESTART_RATIO` times the shift's cost, or `JOINT_RATIO` times for a shift of several columns.
JOINT_RATIO = 2
ONE_COLUMN_MULTIPLES = np.arange(-100, 101)

SHORTCUTS = "shortcuts"
RESTARTS = "restart_shifts"

Search = Callable[[SearchTask], Proposal]


def learn_shortcuts(problem: Problem, search: Search) -> dict[str, NDArray[Any]]:
    """The shifts that beat `search` on the pilot sample, picked greedily, for `with_shortcuts`."""
    action_set = problem.action_set
    numbers = np.flatnonzero(action_set.cost_table.levels == 0)
    pilot = pilot_sample(problem)
    if not len(pilot) or not len(numbers):
        return {}
    costs = search(pilot).costs(pilot)
    batches = [*(single_shifts(action_set, column) for column in numbers.tolist()), joint_shifts(pilot)]
    shifts = np.vstack(batches)
    batch_costs = [
        accepted_move_costs(pilot, column, each[:, column], costs)
        if column is not None and moves_alone(pilot, column)
        else _try_shifts(pilot, each, costs)[1]
        for column, each in zip([*numbers.tolist(), None], batches, strict=True)
    ]
    shift_costs = np.concatenate(batch_costs).reshape(-1, len(pilot))
    # A row without advice counts as costlier than anything on offer.
    costs = np.minimum(costs, 2 * max(each[np.isfinite(each)].max(initial=0) for each in (costs, shift_costs)))

    shortcuts = [shifts[:0]]
    restarts = [shifts[:0]]
    for _ in range(MOST_SHORTCUTS):
        savings = np.maximum(1 - shift_costs / np.maximum(costs, 1e-300), 0).mean(axis=1)
        best = savings.argmax()
        if savings[best] <= LEAST_SAVING:
            break
        shortcuts.append(np.outer(MULTIPLES, shifts[best]))
        if savings[best] > LARGE_SAVING:
            shortcuts.append(np.outer([*FINE_MULTIPLES, *SHRUNK_MULTIPLES], shifts[best]))
            shortcuts.append(single_shifts(action_set, int(np.nanargmax(shifts[best]))))
            restarts.append(np.outer(RESTART_MULTIPLES, shifts[best]))
            if _is_joint(shifts[best]):
                shortcuts.append(np.outer(GROWN_MULTIPLES, shifts[best]))
        costs = np.minimum(costs, shift_costs[best])
    # The pilot sample may hold none of the few people who need all of a network's steps together.
    shortcuts += [shift[None] for shift in past_steep_units(pilot) if _is_joint(shift)]
    return {SHORTCUTS: np.vstack(shortcuts), RESTARTS: np.vstack(restarts)}


def has_shortcuts(task: SearchTask) -> bool:
    """Whether any were learnt for the task's model."""
    return len(task.problem.learned.get(SHORTCUTS, ())) > 0 and task.scorer is task.problem.model.scorer


def with_shortcuts(task: SearchTask, search: Search) -> Proposal:
    """What `search` proposes, or a shortcut where that is cheaper."""
    proposal = search(task)
    learned = task.problem.learned
    if not has_shortcuts(task) or proposal.proved.all():
        return proposal
    costs = proposal.costs(task)

    def keep_cheaper(indices: Ints, points: Floats, new_costs: Floats) -> None:
        is_cheaper = new_costs < costs[indices]
        proposal.put(indices[is_cheaper], Proposal.unproved(points[is_cheaper], is_cheaper[is_cheaper]))
        costs[indices[is_cheaper]] = new_costs[is_cheaper]

    for shift in learned[SHORTCUTS]:
        keep_cheaper(task.everyone, *_try_shifts(task, shift[None], costs))
    for shift in learned[RESTARTS]:
        starts = shifted(task.row_bounds, task.everyone, shift[None])
        start_costs = task.row_bounds.cost(task.everyone, starts)
        indices = np.flatnonzero((start_costs > 0) & (costs > RESTART_RATIO * start_costs))
        if len(indices):
            keep_cheaper(indices, *_search_from(task.take(indices), starts[indices], search))
        ratio = JOINT_RATIO if _is_joint(shift) else RESTART_RATIO
        if len(indices := np.flatnonzero((start_costs > 0) & (costs > ratio * start_costs))):
            keep_cheaper(indices, *_vary_each_column(task.take(indices), shift))
    return proposal


def shifted(row_bounds: RowBounds, indices: Ints, shifts: Floats) -> Floats:
    """Each person after their shift, as far as their limits allow. Where it would break a rule, they stay."""
    factual = row_bounds.factual[indices]
    is_level = row_bounds.action_set.cost_table.levels > 0
    points = row_bounds.snap(indices, np.where(is_level, shifts, factual + shifts), outward=False)
    if is_level.any():
        points = np.where(np.isinf(row_bounds.column_costs(indices, points)), factual, points)
    is_allowed = np.isfinite(row_bounds.cost(indices, points)) & row_bounds.complete(indices, points)[1]
    return np.where(is_allowed[:, None], points, factual)


def single_shifts(action_set: ActionSet, column: int) -> Floats:
    """Shifts of one column: to each level, or up and down by each of `SIZES`, in whole steps."""
    step = action_set.cost_table.step[column]
    levels = action_set.cost_table.levels[column]
    sizes = SIZES * action_set.schema.spreads[action_set.columns[column]]
    if step:
        sizes = np.unique(np.maximum(np.rint(sizes / step), 1)) * step
    amounts = np.arange(levels) if levels else np.concatenate([sizes, -sizes])
    return np.where(np.arange(len(action_set.columns)) == column, amounts[:, None], np.nan)


def _try_shifts(task: SearchTask, shifts: Floats, budgets: Floats) -> tuple[Floats, Floats]:
    """Everyone after each shift in turn, and its cost if it is accepted and within their budget, else infinity."""
    indices = np.tile(task.everyone, len(shifts))
    points = shifted(task.row_bounds, indices, np.repeat(shifts, len(task), axis=0))
    costs = task.row_bounds.cost(indices, points)
    valid_costs = np.full(len(indices), np.inf)
    worth_scoring = np.flatnonzero((costs > 0) & (costs < budgets[indices]))
    if len(worth_scoring):
        logits, _ = task.logits(indices[worth_scoring], points[worth_scoring])
        accepted = worth_scoring[task.reaches(indices[worth_scoring], logits)]
        valid_costs[accepted] = costs[accepted]
    return points, valid_costs


def _is_joint(shift: Floats) -> bool:
    return bool(np.isfinite(shift).sum() > 1)


def _vary_each_column(task: SearchTask, shift: Floats) -> tuple[Floats, Floats]:
    """Each person's cheapest accepted point, and its cost, when one column of `shift` is swept and the rest stay."""
    is_swept = np.eye(len(shift), dtype=bool)[np.isfinite(shift)]
    shifts = np.vstack([np.where(each, np.outer(ONE_COLUMN_MULTIPLES, shift), shift) for each in is_swept])

    def cheapest(block: SearchTask) -> Proposal:
        points, costs = _try_shifts(block, shifts, np.full(len(block), np.inf))
        best = costs.reshape(len(shifts), -1).argmin(axis=0) * len(block) + block.everyone
        return Proposal.unproved(points[best], np.isfinite(costs[best]))

    proposal = task.in_blocks(cheapest, len(shifts))
    return proposal.points, proposal.costs(task)


def _search_from(task: SearchTask, starts: Floats, search: Search) -> tuple[Floats, Floats]:
    """What `search` finds for people who apply from `starts`, and what that costs them from their own points."""
    row_bounds = task.row_bounds.standing_at(starts)
    found = search(replace(task.problem.task(row_bounds.rows), row_bounds=row_bounds, targets=task.targets))
    _, keeps_rules = task.row_bounds.complete(task.everyone, found.points)
    return found.points, np.where(keeps_rules, found.costs(task), np.inf)
