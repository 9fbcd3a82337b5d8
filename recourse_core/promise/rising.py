"""Candidates from any search method: ask it again and again, for a higher score under today's model."""

from collections.abc import Sequence

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.promise.safety import ForecastSurface, Outlook
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.task import Method, SearchTask

MAX_SEARCHES = 28
# Searches spent on closing in on the highest score that someone can reach.
TOP_HALVINGS = 3
# Without a forecast, each search asks for this share more margin than the last found, within these limits.
GROWTH = 0.2
LEAST_RISE = 0.03
TOP_MARGIN = 12.0
# With one, it asks for what the next level of safety lacks, within these limits.
LEAST_GAIN = 0.1
MOST_RISE = 4.0


class ScoreGoal:
    """How far to go: to the log-odds `floor` at least, and if `is_open_ended`, as far as there is any use in."""

    def __init__(self, task: SearchTask, floor: float, is_open_ended: bool) -> None:
        self.threshold = task.problem.threshold_logit + task.problem.settings.margin
        self.floor = floor
        self.is_open_ended = is_open_ended

    def rise(self, who: Ints, found: Candidates) -> Floats:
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
        self.haste = np.ones(len(task))

    def rise(self, who: Ints, found: Candidates) -> Floats:
        means, spreads = Outlook.at(self.surfaces, who, found.points)
        safety = (means / spreads).min(axis=1)
        # Where the refits hardly answer to a higher score, take longer strides.
        self.haste[who] = np.where(safety < self.best[who] + LEAST_GAIN / 2, 2 * self.haste[who], 1)
        self.best[who] = np.maximum(self.best[who], safety)
        level = np.searchsorted(self.levels, self.best[who], side="right")
        goals = self.levels[np.minimum(level, len(self.levels) - 1)] + LEAST_GAIN
        rise = np.minimum((goals[:, None] * spreads - means).max(axis=1) * self.haste[who], MOST_RISE)
        return np.round(rise, 9) * (level < len(self.levels)) * (self.haste[who] <= 16)


def rising_path(
    method: Method, task: SearchTask, cheapest: Candidates, goal: ScoreGoal | SafetyGoal
) -> tuple[Ints, Floats]:
    """The owners and points of every search's answers. `cheapest` is valid advice for everyone."""
    who = task.everyone
    reached = cheapest.logits.copy()
    rise = goal.rise(who, cheapest)
    out_of_reach = np.full(len(who), np.inf)
    halvings = np.zeros(len(who), dtype=int)
    owners, points = [who[:0]], [cheapest.points[:0]]
    for _ in range(MAX_SEARCHES):
        is_capped = reached + rise >= out_of_reach
        halvings += is_capped
        targets = np.where(is_capped, (reached + out_of_reach) / 2, reached + rise)
        who = who[((rise > 0) & (halvings <= TOP_HALVINGS))[who]]
        if not len(who):
            break
        step = task.take(who).aiming(np.round(targets[who], 9) + 2e-9)
        found = settle(step, method.propose(step))
        out_of_reach[who[~found.found]] = targets[who[~found.found]]
        risen = who[found.found]
        found = found.take(found.found)
        reached[risen] = found.logits
        rise[risen] = goal.rise(risen, found)
        owners.append(risen)
        points.append(found.points)
    return np.concatenate(owners), np.concatenate(points)
