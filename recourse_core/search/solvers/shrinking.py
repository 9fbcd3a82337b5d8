"""Taking back as much of a valid change as can be spared, by scores alone."""

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.search.solvers.incumbents import Incumbents, steady

# A round of the line search tries these shares of its interval in one call of the model, and so narrows it five times.
SHARES = np.array([0.2, 0.4, 0.6, 0.8])
# The line search ends once its interval is this share of the move, or holds no further step.
PRECISION = 1e-6
# A number without steps that cannot give back this share of its move is left as it is.
LEAST_SHARE = 1e-3
# Each column takes calls of the model. After the least useful ones, there is seldom any score left to spare.
MAX_COLUMNS = 12


def shrink(best: Incumbents, indices: Ints, rounds: int) -> None:
    """Undoes or shortens each change in turn, least useful first, with at most `rounds` of line search for each."""
    ranking = _least_useful_first(best, indices)
    for rank in range(min(ranking.shape[1], MAX_COLUMNS)):
        has_change = ranking[:, rank] >= 0
        _shrink_column(best, indices[has_change], ranking[has_change, rank], rounds, is_first=rank == 0)
    if len(indices):
        _shrink_together(best, indices[(ranking >= 0).sum(axis=1) > 1])


def _least_useful_first(best: Incumbents, indices: Ints) -> Ints:
    """Each person's changed columns, by the score that each adds for its cost, filled up with -1."""
    task = best.task
    costs = task.row_bounds.column_costs(indices, best.points[indices])
    counts = (costs > 0).sum(axis=1)
    rows, columns = np.nonzero((costs > 0) & (counts > 1)[:, None])
    owners = indices[rows]
    undone = best.points[owners]
    undone[np.arange(len(rows)), columns] = task.row_bounds.factual[owners, columns]
    shortfalls = task.targets[owners] - steady(task.logits(owners, undone)[0])
    usefulness = np.where(costs > 0, 0.0, np.inf)
    # A change without which the model gives no score comes last, but before the unchanged columns.
    largest = np.finfo(float).max
    usefulness[rows, columns] = np.nan_to_num(shortfalls / costs[rows, columns], nan=largest, posinf=largest)
    ranking = np.argsort(usefulness, axis=1, kind="stable")[:, : counts.max(initial=0)]
    return np.where(np.arange(ranking.shape[1]) < counts[:, None], ranking, -1)


def _shrink_column(best: Incumbents, indices: Ints, columns: Ints, rounds: int, is_first: bool) -> None:
    """One column for each person."""
    cost_table = best.task.action_set.cost_table
    factual = best.task.row_bounds.factual[indices, columns]
    advised = best.points[indices, columns]
    moves = advised - factual
    least = np.copysign(np.maximum(cost_table.step[columns], LEAST_SHARE * np.abs(moves)), moves)
    is_number = cost_table.levels[columns] == 0
    # Once the first column has used up the spare score, most others can give nothing. Three tries show that: all of
    # the move undone, half of it, and the least bit.
    values = np.column_stack([factual, factual + moves / 2, advised - least])
    _, is_valid = _try_values(best, indices, columns, np.where(is_number[:, None], values, factual[:, None]))
    is_undone = is_valid[:, 0]
    can_shrink = is_number & ~is_undone & (is_valid.any(axis=1) | is_first)
    _line_search(best, indices[can_shrink], columns[can_shrink], rounds)


def _line_search(best: Incumbents, indices: Ints, columns: Ints, rounds: int) -> None:
    """Closes in on the boundary between each person's own value, which is refused, and the incumbent's."""
    row_bounds = best.task.row_bounds
    factual = row_bounds.factual
    steps = best.task.action_set.cost_table.step
    refused = factual[indices, columns]
    for _ in range(rounds):
        accepted = best.points[indices, columns]
        # An interval of one step has nothing inside. The half step more allows for rounding.
        finest = np.maximum(1.5 * steps[columns], PRECISION * np.abs(accepted - factual[indices, columns]))
        is_least = (accepted == row_bounds.above[indices, columns]) | (accepted == row_bounds.below[indices, columns])
        is_open = (np.abs(accepted - refused) > finest) & ~is_least
        if not is_open.any():
            return
        indices = indices[is_open]
        columns = columns[is_open]
        refused = refused[is_open]
        between = refused[:, None] + SHARES * (accepted[is_open] - refused)[:, None]
        values, is_valid = _try_values(best, indices, columns, between)
        first_valid = np.where(is_valid.any(axis=1), is_valid.argmax(axis=1), len(SHARES))
        refused = np.column_stack([refused, values])[np.arange(len(indices)), first_valid]


def _shrink_together(best: Incumbents, indices: Ints) -> None:
    """Shortens all of a person's numbers at once, since those that a rule ties together can only come back together."""
    row_bounds = best.task.row_bounds
    owners = np.repeat(indices, len(SHARES))
    shares = np.where(row_bounds.action_set.cost_table.levels > 0, 1, np.tile(SHARES, len(indices))[:, None])
    factual = row_bounds.factual[owners]
    best.offer(owners, row_bounds.snap(owners, factual + shares * (best.points[owners] - factual)))


def _try_values(best: Incumbents, indices: Ints, columns: Ints, values: Floats) -> tuple[Floats, Bools]:
    """Offers each incumbent with one column at each of a row of values. Gives those as snapped, and their validity."""
    owners = np.repeat(indices, values.shape[1])
    cells = (np.arange(values.size), np.repeat(columns, values.shape[1]))
    points = best.points[owners]
    points[cells] = values.ravel()
    points = best.task.row_bounds.snap(owners, points)
    return points[cells].reshape(values.shape), best.offer(owners, points).is_valid.reshape(values.shape)
