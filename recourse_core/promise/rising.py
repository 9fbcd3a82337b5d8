"""Candidates from any search method: ask it again and again, for a higher score under today's model."""

from collections.abc import Sequence

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.promise.safety import DECIMALS, ForecastSurface, Outlook
from recourse_core.search.driver import Driver
from recourse_core.search.last_step import Candidates
from recourse_core.search.task import TIE, SearchTask

# Two searches for each of the replays' 13 levels of safety, and two to spare.
MAX_SEARCHES = 28
# Searches spent on closing in on the highest score that someone can reach. Each halves the gap.
TOP_HALVINGS = 3
# Without a forecast, each search asks for this share more margin than the last found, so that costs rise in even
# proportions. It asks for at least `LEAST_RISE`, and stops at `TOP_MARGIN`, where a score is 1 to five decimals.
GROWTH = 0.2
LEAST_RISE = 0.03
TOP_MARGIN = 12.0
# With a forecast, it aims this much past the next level of safety, since refits gain less than today's model does.
LEAST_GAIN = 0.1
# One search asks for at most this many log-odds more, so that it does not leap over every cheaper candidate.
MOST_RISE = 4.0
# Strides double while safety hardly answers. Past this multiple, a higher score is taken to be of no use.
LONGEST_STRIDE = 16


class ScoreGoal:
    """How far to go: to the log-odds `floor` at least, and if `is_open_ended`, as far as there is any use in."""

    def __init__(self, task: SearchTask, floor: float, is_open_ended: bool) -> None:
        self.threshold = task.problem.threshold_logit + task.problem.model.acceptance.margin_logits(
            task.problem.settings.margin
        )
        self.floor = floor
        self.is_open_ended = is_open_ended

    def rise(self, indices: Ints, found: Candidates) -> Floats:
        """The log-odds to ask for next, above what was found. 0 once there is no need for more."""
        margins = found.logits - self.threshold
        growth = np.maximum(GROWTH * np.abs(margins), LEAST_RISE) * (margins < TOP_MARGIN) * self.is_open_ended
        return np.where(found.logits < self.floor, self.floor - found.logits, growth)


class SafetyGoal:
    """Through the levels of safety, one search for each."""

    def __init__(self, task: SearchTask, surfaces: Sequence[ForecastSurface], levels: Floats) -> None:
        self.surfaces = surfaces
        self.levels = levels
        self.best = np.full(len(task), -np.inf)
        self.strides = np.ones(len(task))

    def rise(self, indices: Ints, found: Candidates) -> Floats:
        """The log-odds that the next level of safety lacks. 0 past the last level."""
        means, spreads = Outlook.at(self.surfaces, indices, found.points)
        safety = (means / spreads).min(axis=1)
        # Where the refits hardly answer to a higher score, take longer strides.
        self.strides[indices] = np.where(safety < self.best[indices] + LEAST_GAIN / 2, 2 * self.strides[indices], 1)
        self.best[indices] = np.maximum(self.best[indices], safety)
        level = np.searchsorted(self.levels, self.best[indices], side="right")
        goals = self.levels[np.minimum(level, len(self.levels) - 1)] + LEAST_GAIN
        rise = np.minimum((goals[:, None] * spreads - means).max(axis=1) * self.strides[indices], MOST_RISE)
        return np.round(rise, DECIMALS) * (level < len(self.levels)) * (self.strides[indices] <= LONGEST_STRIDE)


def rising_candidates(
    driver: Driver, task: SearchTask, cheapest: Candidates, goal: ScoreGoal | SafetyGoal
) -> tuple[Ints, Floats]:
    """The owners and points of every search's answers. `cheapest` is valid advice for everyone."""
    indices = task.everyone
    reached = cheapest.logits.copy()
    rise = goal.rise(indices, cheapest)
    out_of_reach = np.full(len(indices), np.inf)
    halvings = np.zeros(len(indices), dtype=int)
    owners = [indices[:0]]
    points = [cheapest.points[:0]]
    for _ in range(MAX_SEARCHES):
        is_capped = reached + rise >= out_of_reach
        halvings += is_capped
        targets = np.where(is_capped, (reached + out_of_reach) / 2, reached + rise)
        indices = indices[((rise > 0) & (halvings <= TOP_HALVINGS))[indices]]
        if not len(indices):
            break
        # A search may miss its target by `TIE`, and rounding may take as much again.
        step = task.take(indices).aiming(np.round(targets[indices], DECIMALS) + 2 * TIE)
        found = driver.search(step)
        out_of_reach[indices[~found.found]] = targets[indices[~found.found]]
        risen = indices[found.found]
        found = found.take(found.found)
        reached[risen] = found.logits
        rise[risen] = goal.rise(risen, found)
        owners.append(risen)
        points.append(found.points)
    return np.concatenate(owners), np.concatenate(points)
