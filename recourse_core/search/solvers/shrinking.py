"""Taking back as much of a valid change as can be spared, by scores alone."""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.search.solvers.incumbents import Incumbents

_SHARES = np.array([0.2, 0.4, 0.6, 0.8])
PRECISION, HAIR = 1e-6, 1e-3
MAX_COLUMNS = 12


def shrink(best: Incumbents, who: Ints, rounds: int) -> None:
    """Drops the columns that can go, then pulls each number back, least useful first. A round is five times finer."""
    moves = best.task.moves
    ranking = _least_useful_first(best, who)
    for rank in range(min(ranking.shape[1], MAX_COLUMNS)):
        is_listed = ranking[:, rank] >= 0
        people, columns = who[is_listed], ranking[is_listed, rank]
        near, far = moves.own[people, columns], best.points[people, columns]
        hair = np.maximum(moves.space.prices.step[columns], HAIR * np.abs(far - near))
        is_number = moves.space.prices.levels[columns] == 0
        # Once one column has taken up the slack, most others cannot give an inch, and need no rounds to show it.
        values = np.column_stack([near, near + (far - near) / 2, far - np.copysign(hair, far - near)])
        is_valid = _try(best, people, columns, np.where(is_number[:, None], values, near[:, None]))[1]
        can_give = is_number & ~is_valid[:, 0] & (is_valid.any(axis=1) | (rank == 0))
        _pull_back(best, people[can_give], columns[can_give], rounds)
    if len(who):
        # Columns that a rule ties together can only come back together.
        tied = np.repeat(who[(ranking >= 0).sum(axis=1) > 1], len(_SHARES))
        shares = np.where(moves.space.prices.levels > 0, 1, np.resize(_SHARES, len(tied))[:, None])
        best.offer(tied, moves.snap(tied, moves.own[tied] + shares * (best.points[tied] - moves.own[tied])))


def _least_useful_first(best: Incumbents, who: Ints) -> Ints:
    """Each person's changed columns, by the score that each adds for its cost, filled up with -1."""
    moves = best.task.moves
    costs = moves.column_costs(who, best.points[who])
    counts = (costs > 0).sum(axis=1)
    rows, columns = np.nonzero((costs > 0) & (counts > 1)[:, None])
    without = best.points[who[rows]]
    without[np.arange(len(rows)), columns] = moves.own[who[rows], columns]
    usefulness = np.where(costs > 0, 0.0, np.inf)
    lost = best.task.targets[who[rows]] - np.round(best.task.logits(who[rows], without)[0], 9)
    usefulness[rows, columns] = np.nan_to_num(lost / costs[rows, columns], nan=1e300, posinf=1e300)
    ranking = np.argsort(usefulness, axis=1, kind="stable")[:, : counts.max(initial=0)]
    return np.where(np.arange(ranking.shape[1]) < counts[:, None], ranking, -1)


def _pull_back(best: Incumbents, who: Ints, columns: Ints, rounds: int) -> None:
    moves = best.task.moves
    near = moves.own[who, columns]
    for _ in range(rounds):
        far = best.points[who, columns]
        finest = np.maximum(1.5 * moves.space.prices.step[columns], PRECISION * np.abs(far - moves.own[who, columns]))
        is_open = np.abs(far - near) > finest
        who, columns, near, far = who[is_open], columns[is_open], near[is_open], far[is_open]
        if not len(who):
            return
        values, is_valid = _try(best, who, columns, near[:, None] + _SHARES * (far - near)[:, None])
        first_valid = np.where(is_valid.any(axis=1), is_valid.argmax(axis=1), len(_SHARES))
        near = np.column_stack([near, values])[np.arange(len(who)), first_valid]


def _try(best: Incumbents, who: Ints, columns: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Offers each incumbent with one column at each of a row of values. Gives those as snapped, and their validity."""
    owners, at = np.repeat(who, values.shape[1]), (np.arange(values.size), np.repeat(columns, values.shape[1]))
    points = best.points[owners]
    points[at] = values.ravel()
    points = best.task.moves.snap(owners, points)
    return points[at].reshape(values.shape), best.offer(owners, points)[1].reshape(values.shape)
