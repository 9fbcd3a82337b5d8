"""Finding a small shift of several numbers that wins acceptance though none of them helps alone.

No sweep of one column and no gradient shows such a shift. So every number is moved at once, in many random ways, and a
move that gets people accepted is cut down to the columns and the sizes that it needs. A network also gives the moves
away by its first layer. Shifts have the form that shortcuts.py describes.
"""

from itertools import product

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.arrays import Floats
from recourse_core.models.network import NetworkSurface
from recourse_core.search.task import SearchTask

# A pocket that spans a factor of 3 in each of three columns is hit by one random move in 160, and by more if its
# sizes are alike. Sizes are in standard deviations.
PROBES = 1536
SMALLEST = 0.02
LARGEST = 0.4
# Every probe is scored on a few people, and the best few probes are cut down on more.
SCREENING_PEOPLE = 4
PEOPLE = 16
BEST_PROBES = 2
# A unit whose input changes by this much in one standard deviation is a step. Ordinary training stays far below it.
STEEP = 10
# Where to aim, as multiples of the distance to the nearest step, or to the near edge of a pocket.
BEYOND_EDGE = (1, 1.04, 1.15, 1.4, 2)
# The near edge is found coarsely and then to 1%, since a key that was learnt lies close to it.
SHRINKAGES = (np.geomspace(0.25, 1, 13), np.geomspace(0.89, 1, 13))
# Bounds memory: 8 MB of points at a time.
CELLS_AT_ONCE = 1_000_000


def joint_shifts(task: SearchTask) -> Floats:
    """Shifts of two or more numbers that get many of these refused people accepted. For most models there are none."""
    action_set = task.action_set
    found = [np.empty((0, len(action_set.columns)))]
    if (action_set.cost_table.levels == 0).sum() < 2 or not len(task):
        return found[0]
    # Any small move gets some people beside the threshold accepted, so those far below it say more.
    deepest = np.argsort(task.factual_logits(), kind="stable")[: max(len(task) // 2, SCREENING_PEOPLE)]
    task = task.take(np.sort(deepest)[:PEOPLE])
    probes = np.vstack([past_steep_units(task), _random_probes(action_set, task.problem.settings.seed)])
    shares = _accepted_shares(task.take(slice(SCREENING_PEOPLE)), probes)
    for best in np.argsort(-shares, kind="stable")[:BEST_PROBES]:
        if shares[best] >= 0.5:
            shift = _needed_columns(task, probes[best])
            if np.isfinite(shift).sum() >= 2:
                found.append(np.outer(BEYOND_EDGE, _near_edge(task, shift)))
    return on_steps(action_set, np.vstack(found))


def on_steps(action_set: ActionSet, shifts: Floats) -> Floats:
    """With each move rounded to whole steps of its column."""
    step = action_set.cost_table.step
    return np.where(step > 0, np.rint(shifts / np.where(step > 0, step, 1)) * step, shifts)


def _random_probes(action_set: ActionSet, seed: int) -> Floats:
    """Half of them move all numbers by one size, and half give each number its own."""
    random = np.random.default_rng(seed)
    sizes = np.exp(random.uniform(np.log(SMALLEST), np.log(LARGEST), (PROBES, len(action_set.columns))))
    sizes[::2] = sizes[::2, :1]
    moves = sizes * random.choice([-1, 1], sizes.shape) * action_set.schema.spreads[action_set.columns]
    return np.where(action_set.cost_table.levels == 0, moves, np.nan)


def past_steep_units(task: SearchTask) -> Floats:
    """Moves that take each number past the nearest step that a network's first layer has in it."""
    action_set = task.action_set
    schema = action_set.schema
    edges = np.full(len(action_set.columns), np.nan)
    if isinstance(task.surface, NetworkSurface):
        inputs = task.surface.inputs[task.people]
        for at in np.flatnonzero(action_set.cost_table.levels == 0):
            position = action_set.columns[at]
            rates = task.surface.entry.table[schema.first_slots[position]]
            if (is_steep := np.abs(rates) > STEEP).any():
                distances = -inputs[:, is_steep] / rates[is_steep]
                nearest = distances[task.everyone, np.abs(distances).argmin(axis=1)]
                edges[at] = np.median(nearest) * schema.spreads[position]
    return np.outer(BEYOND_EDGE[::-1], edges)


def _needed_columns(task: SearchTask, shift: Floats) -> Floats:
    """Without the columns that get nobody more accepted. The least missed go first, as many at once as will do."""
    while len(columns := np.flatnonzero(np.isfinite(shift))) > 1:
        is_left_out = columns[:, None] == np.arange(len(shift))
        share, *without = _accepted_shares(task, np.vstack([shift, np.where(is_left_out, np.nan, shift)]))
        order = np.argsort(np.negative(without), kind="stable")[:-1]
        shorter = np.where(np.logical_or.accumulate(is_left_out[order]), np.nan, shift)
        if not len(as_good := np.flatnonzero(_accepted_shares(task, shorter) >= share)):
            break
        shift = shorter[as_good[-1]]
    return shift


def _near_edge(task: SearchTask, shift: Floats) -> Floats:
    """With each column in turn as short as it can be while as many people are accepted."""
    for factors, at in product(SHRINKAGES, np.flatnonzero(np.isfinite(shift))):
        shorter = np.tile(shift, (len(factors), 1))
        shorter[:, at] *= factors
        shift = shorter[_accepted_shares(task, shorter).argmax()]
    return shift


def _accepted_shares(task: SearchTask, shifts: Floats) -> Floats:
    """For each shift. Rules across columns and `max_changes` are left to the caller, since a probe breaks them."""
    shifts = on_steps(task.action_set, shifts)
    size = max(CELLS_AT_ONCE // (len(task) * shifts.shape[1]), 1)
    shares = []
    for part in np.split(shifts, range(size, len(shifts), size)):
        indices = np.tile(task.everyone, len(part))
        moved = task.row_bounds.factual[indices] + np.repeat(part, len(task), axis=0)
        logits, _ = task.logits(indices, task.row_bounds.snap(indices, moved, outward=False))
        shares.append(task.reaches(indices, logits).reshape(len(part), -1).mean(axis=1))
    return np.concatenate(shares)
