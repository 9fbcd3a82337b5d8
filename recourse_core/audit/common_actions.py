"""The few simple actions that would get the most refused people accepted.

A simple action is the same for everyone, and changes one or two columns: a number by a round amount, or a category to
one level. It *serves* someone who is accepted after it, as far as their limits let them follow it, at an effort that is
no more than `most_cost`. Without that ceiling, the answer would always be to push everything to its limit.
"""

from itertools import combinations
from typing import Any

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.audit.shifts import described
from recourse_core.data.rows import Rows
from recourse_core.search.last_step import real_scores
from recourse_core.search.solvers.shortcuts import shifted
from recourse_core.search.task import SearchProblem, SearchTask

# As many as a leaflet can hold.
ACTIONS = 3
# Round amounts are 1, 2 or 5 times a power of ten, between these multiples of the column's standard deviation.
ROUND_DIGITS = (1, 2, 5)
SIZE_RANGE = (0.05, 5)
# Pairs are made of this many one-column actions at most, which gives about a thousand of them.
MOST_PAIRED = 48
# Bounds memory: 8 MB of points at a time.
CELLS_AT_ONCE = 1_000_000


def common_actions(problem: SearchProblem, rows: Rows, most_cost: float) -> list[dict[str, Any]]:
    """Up to three actions that together serve the most of these refused people. The real model gives the counts."""
    task = problem.task(rows)
    shifts = _candidates(task, most_cost)
    served = _screen(task, shifts, most_cost)[0]
    checked = {place: _really_served(task, shifts[place], most_cost) for place in best_cover(served, ACTIONS)}
    covered = np.zeros(len(rows), dtype=bool)
    actions = []
    while checked:
        place = max(checked, key=lambda place: (checked[place] & ~covered).sum())
        is_served = checked.pop(place)
        if (is_served & ~covered).any():
            covered |= is_served
            changes = described(problem.action_set, shifts[place])
            actions.append({"changes": changes, "serves": int(is_served.sum()), "so_far": int(covered.sum())})
    return actions


def _candidates(task: SearchTask, most_cost: float) -> Floats:
    """Shifts of one column and then of two, the smaller ones first. NaN stands for no change."""
    singles = _single_changes(task.action_set)
    gains = _screen(task, singles, most_cost)[1]
    affordable = np.flatnonzero(np.isfinite(gains))
    paired = np.sort(affordable[np.argsort(-gains[affordable], kind="stable")[:MOST_PAIRED]])
    is_set = ~np.isnan(singles)
    pairs = [
        np.fmax(singles[one], singles[other])
        for one, other in combinations(paired, 2)
        if not (is_set[one] & is_set[other]).any()
    ]
    return np.vstack([singles[affordable], *pairs])


def _single_changes(action_set: ActionSet) -> Floats:
    width = len(action_set.columns)
    shifts = [np.empty((0, width))]
    for at in range(width):
        levels = action_set.cost_table.levels[at]
        amounts = np.arange(levels) if levels else _round_amounts(action_set, at)
        shifts.append(np.where(np.arange(width) == at, amounts[:, None], np.nan))
    return np.vstack(shifts)


def _round_amounts(action_set: ActionSet, at: int) -> Floats:
    """Signed moves of one number, the smallest first, in whole steps and within its `max_change`."""
    smallest, largest = np.multiply(SIZE_RANGE, action_set.schema.spreads[action_set.columns[at]])
    powers = range(int(np.floor(np.log10(smallest))), int(np.ceil(np.log10(largest))) + 1)
    sizes = np.array([float(f"{digit}e{power}") for power in powers for digit in ROUND_DIGITS])
    sizes = sizes[(sizes >= smallest) & (sizes <= largest)]
    if step := action_set.cost_table.step[at]:
        sizes = np.array([float(f"{count * step:.12g}") for count in np.maximum(np.rint(sizes / step), 1)])
    longest_down, longest_up = action_set.bounds[2:, at]
    amounts = np.unique(np.clip([*sizes, *-sizes], -longest_down, longest_up))
    amounts = amounts[amounts != 0]
    return amounts[np.argsort(np.abs(amounts), kind="stable")]


def _follow(task: SearchTask, people: Ints, shifts: Floats, most_cost: float) -> tuple[Floats, Bools]:
    """Where each shift takes its person, and whether they move at all, at an effort under the ceiling."""
    points = shifted(task.row_bounds, people, shifts)
    costs = task.row_bounds.cost(people, points)
    return points, (costs > 0) & (costs <= most_cost)


def _screen(task: SearchTask, shifts: Floats, most_cost: float) -> tuple[Bools, Floats]:
    """On the converted model: whom each shift serves, and its total gain in log-odds, or NaN if nobody can take it."""
    served = np.zeros((len(shifts), len(task)), dtype=bool)
    gains = np.full(served.shape, np.nan)
    before = task.factual_logits()
    size = max(CELLS_AT_ONCE // max(len(task) * shifts.shape[1], 1), 1)
    for start in range(0, len(shifts), size):
        places, people = np.indices((min(size, len(shifts) - start), len(task))).reshape(2, -1)
        points, can_follow = _follow(task, people, shifts[start + places], most_cost)
        if can_follow.any():
            places = start + places[can_follow]
            people = people[can_follow]
            logits = task.logits(people, points[can_follow])[0]
            served[places, people] = task.reaches(people, logits)
            gains[places, people] = logits - before[people]
    return served, np.where(np.isnan(gains).all(axis=1), np.nan, np.nansum(gains, axis=1))


def _really_served(task: SearchTask, shift: Floats, most_cost: float) -> Bools:
    points, is_served = _follow(task, task.everyone, shift[None], most_cost)
    people = np.flatnonzero(is_served)
    is_served[people] = task.problem.model.acceptance.accepts(real_scores(task, people, points[people]))
    return is_served


def best_cover(sets: Bools, count: int) -> list[int]:
    """Up to `count` rows of `sets` whose union is the largest, by branch and bound. Of equal rows, the first."""
    best: list[int] = []
    most = 0

    def extend(chosen: list[int], covered: Bools, others: Ints) -> None:
        nonlocal best, most
        if covered.sum() > most:
            best = chosen
            most = int(covered.sum())
        left = count - len(chosen)
        if not left:
            return
        additions = sets[others] & ~covered
        gains = additions.sum(axis=1)
        reachable = additions.any(axis=0).sum()
        order = np.argsort(-gains, kind="stable")
        for rank, place in enumerate(order):
            # Rows together add no more than each does alone, and the later ones add less than these.
            if covered.sum() + min(gains[order[rank : rank + left]].sum(), reachable) <= most:
                break
            extend([*chosen, int(others[place])], covered | sets[others[place]], others[order[rank + 1 :]])

    extend([], np.zeros(sets.shape[1], dtype=bool), _maximal(sets))
    return best


def _maximal(sets: Bools) -> Ints:
    """The rows that no other row contains, and the first of equal ones. A best cover needs no others."""
    members = sets.astype(np.float32)
    is_within = members @ (1 - members).T == 0
    is_earlier = np.tri(len(sets), k=-1, dtype=bool)
    return np.flatnonzero(~(is_within & (~is_within.T | is_earlier)).any(axis=1))
