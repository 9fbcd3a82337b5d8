"""Candidates for linear models and networks: steps that raise the expected margin and avoid what refits dispute.

Each step solves one linear problem, for the mean margin less some spreads, within a trust region.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.promise.safety import ForecastSurface, Path
from recourse_core.search.gradient import NODES
from recourse_core.search.linear import linearised, solve_line
from recourse_core.search.task import SearchTask

MAX_STEPS = 30
# An ascent ends after this many steps in a row that add less safety than `LEAST_GAIN`.
PATIENCE = 3
LEAST_GAIN = 0.01
# The spread is convex, so a step along its tangent falls a little short. Steps aim this much past their level.
OVERSHOOT = 0.04
import os

# The share of the spread's slope that steers. All of it would find directions in which a few refits agree by chance.
CAUTION = float(os.environ.get("CAUTION", 0.7))
# Requirements whose shortfalls are within about this many log-odds steer together.
SOFTNESS = 0.1


@dataclass
class _State:
    """One row for each person who is still climbing."""

    who: Ints
    points: Floats
    """Where the last step ended."""
    best: Floats
    """The highest safety so far."""
    centres: Floats
    """The point that had it, from which the next step starts."""
    slopes: Floats
    needs: Floats
    """The linear problem at the centre: its slopes, and the gain that it asks for."""
    radius: Floats
    stride: Floats
    """The trust region and the last step's length, in cost."""
    hoped: Floats
    """The safety above which the last step counts as a success."""
    stalls: Ints

    @classmethod
    def at(cls, task: SearchTask, points: Floats) -> "_State":
        count = len(task)
        return cls(
            who=task.everyone,
            points=points,
            best=np.full(count, -np.inf),
            centres=points.copy(),
            slopes=np.zeros((count, task.space.first_slopes[-1])),
            needs=np.zeros(count),
            radius=np.full(count, np.inf),
            stride=np.full(count, np.inf),
            hoped=np.full(count, -np.inf),
            stalls=np.zeros(count, dtype=int),
        )

    def take(self, picks: Bools) -> "_State":
        return self if picks.all() else _State(*(array[picks] for array in vars(self).values()))


def ascend(
    task: SearchTask, surfaces: Sequence[ForecastSurface], start: Floats, levels: Floats
) -> Path:
    """Every point visited on the way from `start` through `levels` of safety."""
    state = _State.at(task, start)
    visited = []
    for _ in range(MAX_STEPS):
        means = [surface.linearised_means(state.who, state.points) for surface in surfaces]
        spreads = [surface.linearised_spreads(state.who, state.points) for surface in surfaces]
        columns = (np.column_stack([values for values, _ in each]) for each in (means, spreads))
        visited.append(Path(state.who, state.points, *columns))

        safety = visited[-1].safeties.min(axis=1)
        has_gained = safety > state.best + LEAST_GAIN
        state.best = np.where(has_gained, safety, state.best)
        state.stalls = np.where(has_gained, 0, state.stalls + 1)
        state.radius = np.where(safety >= state.hoped, 2 * state.radius, np.minimum(state.radius, state.stride))
        state.radius = np.where(has_gained, state.radius, state.stride / 2)
        level = np.searchsorted(levels, np.maximum(state.best, safety), side="right")
        goals = levels[np.minimum(level, len(levels) - 1)] + OVERSHOOT
        is_climbing = (level < len(levels)) & (state.stalls <= PATIENCE)
        if not is_climbing.any():
            break

        slopes, needs = _linear_problem(task, state, goals, means, spreads)
        state.centres = np.where(has_gained[:, None], state.points, state.centres)
        state.slopes = np.where(has_gained[:, None], slopes, state.slopes)
        state.needs = np.where(has_gained, needs, state.needs)
        state.hoped = (state.best + goals) / 2
        state = state.take(is_climbing)
        state.points = solve_line(task, state.who, (state.centres, state.slopes, state.needs), state.radius, NODES)[0]
        state.stride = task.moves.longest_stride(state.centres, state.points)
        state = state.take(state.stride > 0)
        if not len(state.who):
            break
    return Path.joined(visited)


def _linear_problem(
    task: SearchTask,
    state: _State,
    goals: Floats,
    means: Sequence[tuple[Floats, Floats]],
    spreads: Sequence[tuple[Floats, Floats]],
) -> tuple[Floats, Floats]:
    """The slopes to follow, and the gain that meets the goal under every source and the target under today's model."""
    logits, today_slopes = linearised(task, state.who, state.points)
    shortfalls = [task.targets[state.who] - logits]
    slopes = [today_slopes]
    for (mean, mean_slopes), (spread, spread_slopes) in zip(means, spreads, strict=True):
        shortfalls.append(goals * spread - mean)
        slopes.append(mean_slopes - CAUTION * goals[:, None] * spread_slopes)
    needs = np.max(shortfalls, axis=0)
    shares = np.exp((shortfalls - needs) / SOFTNESS)
    shares /= shares.sum(axis=0)
    return sum(share[:, None] * each for share, each in zip(shares, slopes, strict=True)), needs + 1e-3
