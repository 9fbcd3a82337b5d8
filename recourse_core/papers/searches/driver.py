"""The one loop behind every gradient search: a weight and a stop for each person, and a fall-back to momentum."""

from dataclasses import dataclass, fields
from typing import Literal, Protocol

import numpy as np
from pydantic import Field
from scipy.special import ndtri

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.job.actions import Strict
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem, uniform_draws
from recourse_core.papers.searches.steps import adam_step, level_gradients, momentum_step, onto_simplices

Start = Literal["self", "mean", "random", "noise"]

# Checking for convergence after every step would take longer than the steps.
STEPS_BETWEEN_CHECKS = 20
# A point that only trembles about a kink shows as still over this many checks.
CHECKS_IN_LONG_WINDOW = 5
# The optimiser's state for this many coordinates stays in the second-level cache.
COORDINATES_AT_ONCE = 24_000
LEAST_PEOPLE_AT_ONCE = 256
# A step for this many points takes little longer than a step for one.
FEW_POINTS = 24


class Descent(Strict):
    """How the driver moves. The defaults are those of Slack et al. (2021), appendix B.2."""

    start: Start = "self"
    """Where a search starts: at the person, at the mean of accepted rows, at a random point within the limits and the
    training range, or at the person plus unit Gaussian noise."""
    rate: float = Field(default=0.01, gt=0)
    """The learning rate, in standard deviations."""
    steps: int = Field(default=1000, ge=1, le=100_000)
    """The most steps at one value of lambda."""
    tolerance: float = Field(default=1, ge=0)
    """A round ends early once no column moves further than this many times `rate` in 20 steps. 0 runs every step."""
    anneal: bool = False
    """Lower the rate to zero over each round, so that the search settles exactly."""
    momentum: bool = True
    """Run the schedule again with SGD and momentum for people whom Adam fails."""


class Objective(Protocol):
    """What to minimise: a term with a gradient, plus a weighted L1 distance from the origin that the driver handles.

    Points have shape (n, copies, coordinates); `people` indexes the relaxed_problem; `weights` holds each one's lambda.
    """

    @property
    def copies(self) -> int:
        """How many points each person moves at once. All must succeed, and the closest counts."""

    @property
    def schedule(self) -> Floats:
        """The values of lambda to try, in order."""

    def prices(self, people: Ints, weights: Floats) -> Floats:
        """The L1 weight of each coordinate, shape (n, coordinates)."""

    def gradients(self, points: Floats, people: Ints, weights: Floats) -> Floats:
        """The gradient of everything but the L1 distance, shaped like `points`."""

    def succeeded(self, points: Floats, people: Ints) -> Bools:
        """Whether each point, here of shape (n, coordinates), is good enough to stop at."""


@dataclass(frozen=True)
class Found:
    """Where each person's search ended."""

    points: Floats
    """The closest copy that succeeded, on whole steps and single levels; without one, the closest copy."""
    success: Bools
    relaxed: Floats
    """Every copy before snapping, shape (people, copies, coordinates)."""
    closest: Ints
    """Which copy `points` came from."""
    weights: Floats
    """The lambda at which the search ended."""
    steps: Ints
    """Optimiser steps spent."""


def descend(relaxed_problem: RelaxedProblem, objective: Objective, descent: Descent) -> Found:
    """Runs the search for everyone. A person's result does not depend on the others."""
    count, width = relaxed_problem.origins.shape
    found = Found(
        points=relaxed_problem.origins.copy(),
        success=np.zeros(count, dtype=bool),
        relaxed=np.repeat(relaxed_problem.origins[:, None], objective.copies, axis=1),
        closest=np.zeros(count, dtype=int),
        weights=np.zeros(count),
        steps=np.zeros(count, dtype=int),
    )
    if count and width:
        for with_momentum in (False, True)[: 1 + descent.momentum]:
            if len(waiting := np.flatnonzero(~found.success)):
                _Loop(relaxed_problem, objective, descent, found, with_momentum).run(waiting)
    return found


def starting_points(relaxed_problem: RelaxedProblem, people: Ints, start: Start, copies: int) -> Floats:
    """Where each copy starts, within the person's limits."""
    origins, low, high = (
        each[people][:, None] for each in (relaxed_problem.origins, relaxed_problem.low, relaxed_problem.high)
    )
    points = np.repeat(origins, copies, axis=1)
    if start == "mean" and len(relaxed_problem.accepted):
        points[:] = relaxed_problem.accepted.mean(axis=0)
    elif start in ("random", "noise"):
        draws = uniform_draws(relaxed_problem.seeds[people], points[0].size, stream=0).reshape(points.shape)
        least, most = (np.clip(each, low, high) for each in relaxed_problem.observed)
        points[:] = least + draws * (most - least) if start == "random" else origins + ndtri(draws)
    np.clip(points, low, high, out=points)
    for first, end in relaxed_problem.categories:
        empty = points[:, :, first:end].sum(axis=2, keepdims=True) == 0
        points[:, :, first:end] += empty * origins[:, :, first:end]
    onto_simplices(points, relaxed_problem.categories)
    return points


@dataclass
class _SearchState:
    """The people now searching. `moments` and `constants` are stacks, with people on their second axis."""

    people: Ints
    rounds: Ints
    clocks: Ints
    points: Floats
    anchors: Floats
    """Where they stood when the long window began."""
    moments: Floats
    constants: Floats
    """Origins, lower limits, upper limits, the prices of numbers and the prices of levels."""

    def kept_and_joined(self, keep: Bools, others: "_SearchState") -> "_SearchState":
        joined = {}
        for field in fields(self):
            axis = int(field.name in ("moments", "constants"))
            mine = np.compress(keep, getattr(self, field.name), axis=axis)
            joined[field.name] = np.concatenate([mine, getattr(others, field.name)], axis=axis)
        return _SearchState(**joined)


class _Loop:
    """One pass through the schedule. Each round starts afresh, so a person's rounds can run in any order."""

    def __init__(
        self, relaxed_problem: RelaxedProblem, objective: Objective, descent: Descent, found: Found, with_momentum: bool
    ) -> None:
        self.relaxed_problem = relaxed_problem
        self.objective = objective
        self.descent = descent
        self.found = found
        self.with_momentum = with_momentum
        self.rounds = len(objective.schedule)
        self.begun = np.zeros(len(relaxed_problem), dtype=int)
        self.last = np.full(len(relaxed_problem), self.rounds - 1)
        """The first round known to succeed for each person, or else the schedule's last."""
        self.merit = np.full(len(relaxed_problem), -1)
        self.spent = np.zeros((len(relaxed_problem), self.rounds), dtype=np.int32)

    def run(self, waiting: Ints) -> None:
        """Keeps a pool of state full: as some finish or move to their next lambda, others join."""
        room = max(COORDINATES_AT_ONCE // self.found.relaxed[0].size, LEAST_PEOPLE_AT_ONCE)
        state = self._setting_out(*self._next_rounds(waiting[:room], 1))
        waiting = waiting[room:]
        while len(state.people):
            ended = self._walk(state)
            if not ended.any():
                continue
            self._record(state, ended)
            keep = ~ended & (state.rounds <= self.last[state.people])
            people = np.setdiff1d(state.people, state.people[keep])
            people = people[self.begun[people] <= self.last[people]]
            free = max(room - keep.sum() - len(people), 0)
            people = np.concatenate([people, waiting[:free]])
            waiting = waiting[free:]
            # The last few people run their later rounds ahead of time, side by side.
            searching = len(people) + len(set(state.people[keep][:FEW_POINTS]))
            ahead = max(FEW_POINTS // self.objective.copies // max(searching, 1), 1)
            state = state.kept_and_joined(keep, self._setting_out(*self._next_rounds(people, ahead)))
        self.found.steps[:] += (self.spent * (np.arange(self.rounds) <= self.last[:, None])).sum(axis=1)

    def _next_rounds(self, people: Ints, count: int) -> tuple[Ints, Ints]:
        rounds = self.begun[people, None] + np.arange(count)
        needed = rounds <= self.last[people, None]
        self.begun[people] += count
        return np.repeat(people, count)[needed.ravel()], rounds[needed]

    def _setting_out(self, people: Ints, rounds: Ints) -> _SearchState:
        relaxed_problem = self.relaxed_problem
        shape = (len(people), *self.found.relaxed.shape[1:])
        points = np.empty(shape, dtype=relaxed_problem.origins.dtype)
        if len(people):
            points[:] = starting_points(relaxed_problem, people, self.descent.start, self.objective.copies)
        prices = self.objective.prices(people, self.objective.schedule[rounds])
        layers = [relaxed_problem.origins[people], relaxed_problem.low[people], relaxed_problem.high[people]]
        layers += [prices * relaxed_problem.numbers, prices * ~relaxed_problem.numbers]
        constants = np.repeat(np.array(layers, dtype=points.dtype)[:, :, None], shape[1], axis=2)
        moments = np.zeros((2, *shape), points.dtype)
        return _SearchState(people, rounds, np.zeros_like(people), points, points.copy(), moments, constants)

    def _walk(self, state: _SearchState) -> Bools:
        """Takes the steps up to the next check, and says whose round has ended."""
        descent = self.descent
        categories = self.relaxed_problem.categories.tolist()
        points = state.points
        weights = self.objective.schedule[state.rounds].astype(points.dtype)
        before = points.copy()
        for rates, epsilons in zip(*self._rates(state.clocks), strict=True):
            gradients = np.ascontiguousarray(self.objective.gradients(points, state.people, weights), points.dtype)
            level_gradients(points, gradients, state.constants, categories)
            if self.with_momentum:
                momentum_step(points, gradients, state.moments[0], state.constants[:4], rates)
            else:
                adam_step(points, gradients, state.moments, state.constants, rates, epsilons)
            onto_simplices(points, categories)
        state.clocks = np.minimum(state.clocks + STEPS_BETWEEN_CHECKS, descent.steps)
        moved = np.abs(points - before).reshape(len(points), -1).max(axis=1)
        if len(due := np.flatnonzero(state.clocks % (STEPS_BETWEEN_CHECKS * CHECKS_IN_LONG_WINDOW) == 0)):
            drift = np.abs(points[due] - state.anchors[due]).max(axis=(1, 2)) / CHECKS_IN_LONG_WINDOW
            moved[due] = np.minimum(moved[due], drift)
            state.anchors[due] = points[due]
        # Written so that a point that has become NaN ends its round too.
        return (state.clocks == descent.steps) | ~(moved >= descent.tolerance * descent.rate)

    def _rates(self, clocks: Ints) -> tuple[Floats, Floats]:
        """The rate and Adam's epsilon for each coming step and person, with Adam's bias corrections folded in."""
        descent = self.descent
        real = self.relaxed_problem.origins.dtype
        distinct, index = np.unique(clocks, return_inverse=True)
        ticks = distinct + np.arange(1, min(STEPS_BETWEEN_CHECKS, descent.steps) + 1)[:, None]
        rates = descent.rate * (ticks <= descent.steps)
        if descent.anneal:
            rates = rates * (1 - (ticks - 1) / descent.steps) ** 3
        root = np.sqrt(1 - 0.999**ticks)
        if not self.with_momentum:
            rates = rates * root / (1 - 0.9**ticks)
        return np.take(rates.astype(real), index, axis=1), np.take((1e-8 * root).astype(real), index, axis=1)

    def _record(self, state: _SearchState, ended: Bools) -> None:
        """Keeps each person's best round: the first in which all copies succeed, or the last in which any does."""
        found = self.found
        people = state.people[ended]
        rounds = state.rounds[ended]
        relaxed = state.points[ended]
        snapped, success = self._snapped(relaxed, people)
        passed = success.sum(axis=1)
        every = passed == self.objective.copies
        some = passed > 0
        prices = self.relaxed_problem.prices[people] / self.relaxed_problem.mads
        distances = (np.abs(snapped - self.relaxed_problem.origins[people][:, None]) * prices[:, None]).sum(axis=2)
        closest = np.where(success | ~some[:, None], distances, np.inf).argmin(axis=1)
        self.spent[people, rounds] = state.clocks[ended]
        np.minimum.at(self.last, people[every], rounds[every])
        merit = np.where(every, 3 * self.rounds - rounds, some * self.rounds + rounds)
        np.maximum.at(self.merit, people, merit)
        best = merit == self.merit[people]
        noted = people[best]
        found.points[noted] = snapped[best, closest[best]]
        found.success[noted] = some[best]
        found.relaxed[noted] = relaxed[best]
        found.closest[noted] = closest[best]
        found.weights[noted] = self.objective.schedule[rounds[best]]

    def _snapped(self, relaxed: Floats, people: Ints) -> tuple[Floats, Bools]:
        """Each copy on the nearest allowed values; or further out, where it is only the rounding that fails."""
        points = relaxed.reshape(-1, relaxed.shape[2])
        owners = np.repeat(people, relaxed.shape[1])
        snapped = self.relaxed_problem.snapped(points, owners)
        success = self.objective.succeeded(snapped, owners)
        if self.relaxed_problem.steps.any() and len(retry := np.flatnonzero(~success)):
            retry = retry[self.objective.succeeded(points[retry], owners[retry])]
            snapped[retry] = self.relaxed_problem.snapped(points[retry], owners[retry], outward=True)
            success[retry] = self.objective.succeeded(snapped[retry], owners[retry])
        return snapped.reshape(relaxed.shape), success.reshape(relaxed.shape[:2])
