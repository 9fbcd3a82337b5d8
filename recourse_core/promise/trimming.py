"""Trimming candidates of trees and scorecards, whose scores rise in steps.

A table tries a few values of each column, so a candidate may go well past the step that makes it safe. Each round here
takes the changed number that has the most cost left in doubt, and moves it back while that loses no safety.
"""

from collections.abc import Sequence

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import differs
from recourse_core.promise.safety import ForecastSurface, ScoredPoints
from recourse_core.search.task import SearchTask

# A round tries these shares of the way back, so three rounds place one number to within a 500th of its move.
SHARES = np.arange(1, 9) / 8
ROUNDS = 3
# The next model's step may lie a little beyond that of every refit, and no safety shows it. So a number stops this many
# of its standard deviations short of the value that it could go back to.
CLEARANCE = 0.1


def trimmed(task: SearchTask, surfaces: Sequence[ForecastSurface], found: ScoredPoints, starts: Floats) -> ScoredPoints:
    """Cheaper forms of `found`, which come by person.

    No safety is given up for cost. That would seek out the forecast's errors, and the replays would ask for it back.
    """
    levels = found.safeties.min(axis=1)
    row_bounds = task.row_bounds
    untrimmed = found.points
    found = found._replace(points=untrimmed.copy())
    # How far back each number might still go. A category stays as it is.
    furthest = np.where(task.action_set.cost_table.levels > 0, found.points, starts[found.indices])
    for _ in range(ROUNDS):
        savings = row_bounds.column_costs(found.indices, found.points) - row_bounds.column_costs(
            found.indices, furthest
        )
        rows = np.flatnonzero(savings.max(axis=1) > 0)
        if not len(rows):
            break
        columns = savings[rows].argmax(axis=1)
        owners, points = _steps_back(task, found.take(rows), columns, furthest[rows, columns])
        tried = ScoredPoints.at(surfaces, owners, points)
        is_safe = tried.safeties.min(axis=1) >= np.repeat(levels[rows], len(SHARES))
        is_safe &= row_bounds.complete(owners, points)[1]
        # Only the steps before the first unsafe one count, so that advice does not land on an island.
        counts = np.logical_and.accumulate(is_safe.reshape(len(rows), -1), axis=1).sum(axis=1)
        firsts = np.arange(len(rows)) * len(SHARES)
        furthest[rows, columns] = points[firsts + np.minimum(counts, len(SHARES) - 1), columns]
        has_moved = counts > 0
        found.points[rows[has_moved]] = points[(firsts + counts - 1)[has_moved]]
        # A number with no allowed value left between the two is settled.
        values = found.points[rows, columns]
        is_settled = np.abs(furthest[rows, columns] - values) < 1.5 * task.action_set.cost_table.step[columns]
        furthest[rows[is_settled], columns[is_settled]] = values[is_settled]

    # A change that was undone altogether needs no clearance.
    clearances = CLEARANCE * task.action_set.schema.spreads[task.action_set.columns]
    is_cut = differs(found.points, untrimmed) & differs(found.points, starts[found.indices])
    cleared = np.where(is_cut, found.points + np.clip(untrimmed - found.points, -clearances, clearances), found.points)
    cleared = row_bounds.snap(found.indices, cleared, outward=False)
    is_new = differs(cleared, untrimmed).any(axis=1)
    return ScoredPoints.at(surfaces, found.indices[is_new], cleared[is_new])


def _steps_back(task: SearchTask, found: ScoredPoints, columns: Ints, ends: Floats) -> tuple[Ints, Floats]:
    """For each point, the allowed points at `SHARES` of the way to its entry of `ends`, and whose they are."""
    values = found.points[np.arange(len(columns)), columns, None]
    points = np.repeat(found.points, len(SHARES), axis=0)
    steps = ends[:, None] + (1 - SHARES) * (values - ends[:, None])
    points[np.arange(len(points)), np.repeat(columns, len(SHARES))] = steps.ravel()
    owners = np.repeat(found.indices, len(SHARES))
    return owners, task.row_bounds.snap(owners, points)
