"""Taking back as much of a valid change as can be spared, by scores alone."""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.search.solvers.incumbents import Incumbents

_SHARES = np.array([0.2, 0.4, 0.6, 0.8])
PRECISION = 1e-6
HAIR = 1e-3
MAX_COLUMNS = 12


def shrink(best: Incumbents, indices: Ints, rounds: int) -> None:
    """Drops the columns that can go, then pulls each number back, least useful first. A round is five times finer."""
    row_bounds = best.task.row_bounds
    ranking = _least_useful_first(best, indices)
    for rank in range(min(ranking.shape[1], MAX_COLUMNS)):
        is_listed = ranking[:, rank] >= 0
        people = indices[is_listed]
        columns = ranking[is_listed, rank]
        near = row_bounds.factual[people, columns]
        far = best.points[people, columns]
        hair = np.maximum(row_bounds.action_set.cost_table.step[columns], HAIR * np.abs(far - near))
        is_number = row_bounds.action_set.cost_table.levels[columns] == 0
        # Once one column has taken up the slack, most others cannot give an inch, and need no rounds to show it.
        values = np.column_stack([near, near + (far - near) / 2, far - np.copysign(hair, far - near)])
        is_valid = _try(best, people, columns, np.where(is_number[:, None], values, near[:, None]))[1]
        can_give = is_number & ~is_valid[:, 0] & (is_valid.any(axis=1) | (rank == 0))
        _pull_back(best, people[can_give], columns[can_give], rounds)
    if len(indices):
        # Columns that a rule ties together can only come back together.
        tied = np.repeat(indices[(ranking >= 0).sum(axis=1) > 1], len(_SHARES))
        shares = np.where(row_bounds.action_set.cost_table.levels > 0, 1, np.resize(_SHARES, len(tied))[:, None])
        best.offer(
            tied,
            row_bounds.snap(tied, row_bounds.factual[tied] + shares * (best.points[tied] - row_bounds.factual[tied])),
        )


def _least_useful_first(best: Incumbents, indices: Ints) -> Ints:
    """Each person's changed columns, by the score that each adds for its cost, filled up with -1."""
    row_bounds = best.task.row_bounds
    costs = row_bounds.column_costs(indices, best.points[indices])
    counts = (costs > 0).sum(axis=1)
    rows, columns = np.nonzero((costs > 0) & (counts > 1)[:, None])
    without = best.points[indices[rows]]
    without[np.arange(len(rows)), columns] = row_bounds.factual[indices[rows], columns]
    usefulness = np.where(costs > 0, 0.0, np.inf)
    lost = best.task.targets[indices[rows]] - np.round(best.task.logits(indices[rows], without)[0], 9)
    usefulness[rows, columns] = np.nan_to_num(lost / costs[rows, columns], nan=1e300, posinf=1e300)
    ranking = np.argsort(usefulness, axis=1, kind="stable")[:, : counts.max(initial=0)]
    return np.where(np.arange(ranking.shape[1]) < counts[:, None], ranking, -1)


def _pull_back(best: Incumbents, indices: Ints, columns: Ints, rounds: int) -> None:
    row_bounds = best.task.row_bounds
    near = row_bounds.factual[indices, columns]
    for _ in range(rounds):
        far = best.points[indices, columns]
        finest = np.maximum(
            1.5 * row_bounds.action_set.cost_table.step[columns],
            PRECISION * np.abs(far - row_bounds.factual[indices, columns]),
        )
        is_open = np.abs(far - near) > finest
        indices = indices[is_open]
        columns = columns[is_open]
        near = near[is_open]
        far = far[is_open]
        if not len(indices):
            return
        values, is_valid = _try(best, indices, columns, near[:, None] + _SHARES * (far - near)[:, None])
        first_valid = np.where(is_valid.any(axis=1), is_valid.argmax(axis=1), len(_SHARES))
        near = np.column_stack([near, values])[np.arange(len(indices)), first_valid]


def _try(best: Incumbents, indices: Ints, columns: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Offers each incumbent with one column at each of a row of values. Gives those as snapped, and their validity."""
    owners = np.repeat(indices, values.shape[1])
    at = (np.arange(values.size), np.repeat(columns, values.shape[1]))
    points = best.points[owners]
    points[at] = values.ravel()
    points = best.task.row_bounds.snap(owners, points)
    return points[at].reshape(values.shape), best.offer(owners, points)[1].reshape(values.shape)
