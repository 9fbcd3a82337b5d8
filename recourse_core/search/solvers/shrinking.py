"""Taking back as much of a valid change as can be spared, by scores alone."""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.search.solvers.incumbents import Incumbents, Offered, best_of_each, steady

# A round of the line search tries these shares of its interval in one call of the model, and so narrows it five times.
SHARES = np.array([0.2, 0.4, 0.6, 0.8])
# The line search ends once its interval is this share of the move, or holds no further step.
PRECISION = 1e-6
# A number without steps that cannot give back this share of its move is left as it is.
LEAST_SHARE = 1e-3
# Each pass takes calls of the model. After the least useful changes, there is seldom any score left to spare.
ROUGH_PASSES = 2
FINAL_PASSES = 12
# Between the steps of a search, shrinking need only set a fair budget.
ROUGH_ROUNDS = 2
FINAL_ROUNDS = 20
# Each change is tried with all of it undone, then half of it, and then the least bit.
_UNDONE = 0


def shrink(best: Incumbents, indices: Ints, is_final: bool) -> None:
    """Undoes or shortens changes, least useful first. The final one runs until it has nothing left to gain."""
    if not len(indices):
        return
    shrinking = indices
    for number in range(FINAL_PASSES if is_final else ROUGH_PASSES):
        if len(shrinking):
            shrinking = _shrink_least_useful(best, shrinking, FINAL_ROUNDS if is_final else ROUGH_ROUNDS, number == 0)
    if is_final or best.task.action_set.reads:
        _shrink_together(best, indices[best.task.row_bounds.changed(indices, best.points[indices]).sum(axis=1) > 1])


def _shrink_least_useful(best: Incumbents, indices: Ints, rounds: int, is_first: bool) -> Ints:
    """One call tries every change. Each person then takes back the least useful that can give anything.

    Gives those who may have more to take back.
    """
    task = best.task
    before = best.costs[indices]
    advice = best.points[indices]
    costs = task.row_bounds.column_costs(indices, advice)
    rows, columns = np.nonzero(costs > 0)
    owners = indices[rows]
    factual = task.row_bounds.factual[owners, columns]
    advised = advice[rows, columns]
    moves = advised - factual
    least = np.copysign(np.maximum(task.action_set.cost_table.step[columns], LEAST_SHARE * np.abs(moves)), moves)
    is_number = task.action_set.cost_table.levels[columns] == 0
    values = np.where(
        is_number[:, None], np.column_stack([factual, factual + moves / 2, advised - least]), factual[:, None]
    )
    _, (logits, is_valid) = _try_values(best, owners, columns, values)

    shortfalls = task.targets[owners] - steady(logits[:, _UNDONE])
    # A change without which the model gives no score comes last.
    largest = np.finfo(float).max
    usefulness = np.nan_to_num(shortfalls / costs[rows, columns], nan=largest, posinf=largest)
    is_spare = is_valid[:, _UNDONE]
    has_spare = np.bincount(rows[is_spare], minlength=len(indices)) > 0
    spare = np.flatnonzero(is_spare)
    _undo_in_turn(
        best, indices, advice, *(each[spare[np.lexsort((usefulness[spare], rows[spare]))]] for each in (rows, columns))
    )

    can_give = is_number & ~has_spare[rows] & (is_valid.any(axis=1) | is_first)
    # On the first pass, a change that gave nothing in three tries is still searched if no other can give.
    merits = np.where(can_give, -np.arctan(usefulness) + 4 * is_valid.any(axis=1), -np.inf)
    chosen = best_of_each(rows, merits, 1)
    # The tries may have kept a saving in another column, which would use up what this one has to give.
    searched = owners[chosen]
    tried_points = best.points[searched]
    tried_costs = best.costs[searched]
    best.points[searched] = advice[rows[chosen]]
    best.costs[searched] = before[rows[chosen]]
    _line_search(best, searched, columns[chosen], rounds)
    best.record(searched, tried_points, tried_costs, np.ones(len(searched), dtype=bool))

    could_give = np.bincount(rows[is_valid.any(axis=1)], minlength=len(indices))
    return indices[(best.costs[indices] < before) & (has_spare | (could_give > 1))]


def _undo_in_turn(best: Incumbents, indices: Ints, advice: Floats, rows: Ints, columns: Ints) -> None:
    """Offers each row of `advice` without the first two of its `columns`, without the first three, and so on."""
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    later = np.flatnonzero(ranks > 0)
    if not len(later):
        return
    rank_of_column = np.full(advice.shape, advice.shape[1])
    rank_of_column[rows, columns] = ranks
    owners = indices[rows[later]]
    is_undone = rank_of_column[rows[later]] <= ranks[later, None]
    row_bounds = best.task.row_bounds
    best.offer(owners, row_bounds.snap(owners, np.where(is_undone, row_bounds.factual[owners], advice[rows[later]])))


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
        values, (_, is_valid) = _try_values(best, indices, columns, between)
        first_valid = np.where(is_valid.any(axis=1), is_valid.argmax(axis=1), len(SHARES))
        refused = np.column_stack([refused, values])[np.arange(len(indices)), first_valid]


def _shrink_together(best: Incumbents, indices: Ints) -> None:
    """Shortens all of a person's numbers at once, since those that a rule ties together can only come back together."""
    if not len(indices):
        return
    row_bounds = best.task.row_bounds
    owners = np.repeat(indices, len(SHARES))
    shares = np.where(row_bounds.action_set.cost_table.levels > 0, 1, np.tile(SHARES, len(indices))[:, None])
    factual = row_bounds.factual[owners]
    best.offer(owners, row_bounds.snap(owners, factual + shares * (best.points[owners] - factual)))


def _try_values(best: Incumbents, indices: Ints, columns: Ints, values: Floats) -> tuple[Floats, Offered]:
    """Offers each incumbent with one column at each of a row of values. Gives those as snapped, and how they did."""
    owners = np.repeat(indices, values.shape[1])
    cells = (np.arange(values.size), np.repeat(columns, values.shape[1]))
    points = best.points[owners]
    points[cells] = values.ravel()
    points = best.task.row_bounds.snap(owners, points)
    return points[cells].reshape(values.shape), Offered(
        *(each.reshape(values.shape) for each in best.offer(owners, points))
    )
