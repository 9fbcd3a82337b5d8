"""Local linear surrogates, for the methods that were published for linear models."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import Field

from recourse_core.actions.action_set import ActionSet
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.job.actions import Strict
from recourse_core.models.network import Network
from recourse_core.models.scorer import SmoothSurface
from recourse_core.models.trained import design
from recourse_core.papers.robust_recourse.baselines.backoff import nothing_found
from recourse_core.search.driver import Driver
from recourse_core.search.last_step import settle
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.additive.linear import linearised, solve_line
from recourse_core.search.solvers.gradient import NODES
from recourse_core.search.solvers.incumbents import Incumbents
from recourse_core.search.task import Proposal, SearchTask

# After each answer that the model refuses, the next aims higher by this share of the miss.
CATCH_UP = (0.1, 0.3, 1.0, 1.0, 2.0)
# The stand-ins have no hidden pockets, so a search that finds nothing should give up early.
EFFORT = 0.1
# Caps on the linear problems solved for one person, first to reach the boundary and then to move along it.
APPROACH_STEPS = 8
MAX_SLIDES = 30
# Polishing ends once a slide promises to save less than this share of the cost.
LEAST_SAVING = 0.003


def moved(values: Floats, indices: Ints, columns: Ints, points: Floats) -> Floats:
    """The whole encoded rows of `indices`, with `columns` set to `points`."""
    rows = values[indices]
    rows[:, columns] = points
    return rows


@dataclass(frozen=True)
class Layout:
    """The touched columns laid out like slopes: one entry for a number, and one for each level of a category."""

    owners: Ints
    """Each entry's column in the schema."""
    levels: Ints
    is_number: Bools
    slots: Ints
    """Each entry's place among the features of `design`."""
    scales: Floats
    """How far one unit moves that feature."""

    @classmethod
    def of(cls, action_set: ActionSet) -> "Layout":
        schema = action_set.schema
        sizes = np.array([max(len(column.levels), column.is_number) for column in schema.columns])
        first_slots = np.cumsum([0, *(sizes + [column.has_missing for column in schema.columns])])
        owners = np.repeat(action_set.touched, sizes[action_set.touched])
        levels = np.concatenate([np.arange(size) for size in sizes[action_set.touched]])
        is_number = schema.is_number[owners]
        scales = np.where(is_number, 1 / schema.spreads[owners], 1.0)
        return cls(owners, levels, is_number, first_slots[owners] + levels, scales)

    def entries(self, rows: Floats) -> Floats:
        cells = rows.take(self.owners, axis=1)
        return np.where(self.is_number & (cells == cells), cells, cells == self.levels)


@dataclass(frozen=True)
class Lines:
    """A linear score of the touched columns for each of some rows. It is a surface."""

    rows: Rows
    layout: Layout
    constants: Floats
    slopes: Floats

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        entries = self.layout.entries(moved(self.rows.values, indices, columns, points))
        return self.constants[indices] + (self.slopes[indices] * entries).sum(axis=1)

    def linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        return self.logits(indices, columns, points), self.slopes[indices]

    @cached_property
    def _own_features(self) -> Floats:
        return np.column_stack([design(self.rows.schema, self.rows.values), np.ones(len(self.rows))])

    def features(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        """What a linear model's weights multiply: the features of `design`, and then 1."""
        layout = self.layout
        values = self.rows.values
        features = self._own_features[indices]
        change = layout.entries(moved(values, indices, columns, points)) - layout.entries(values[indices])
        features[:, layout.slots] += change * layout.scales
        return features


@dataclass(frozen=True)
class _Fixed:
    """A scorer for people whose surface is already built."""

    surface: SmoothSurface
    margin = 0.0
    is_smooth = True

    def around(self, rows: Rows) -> SmoothSurface:
        return self.surface


def cheapest_on(task: SearchTask, surface: SmoothSurface, near: Floats | None = None) -> Proposal:
    """The default search on a stand-in for the model, which `task.people` index. `near` holds points to start from."""
    task = replace(task, scorer=_Fixed(surface), surface=surface, effort=min(task.effort, EFFORT))
    proposal = Driver().solve(task)
    return proposal if task.action_set.rules.followers else _polished(task, proposal, near)


def _polished(task: SearchTask, proposal: Proposal, near: Floats | None) -> Proposal:
    """On a curved constraint the optimum mixes columns. Slide along the tangent, then step back to the valid side."""
    best = Incumbents(task)
    indices = np.flatnonzero(proposal.found)
    best.offer(indices, proposal.points[indices])
    if near is not None:
        for step in range(APPROACH_STEPS):
            near = _slid(task, task.everyone, near, task.row_bounds.cost(task.everyone, near) / (3 + step), 0.1)
            best.offer(task.everyone, near)
    indices = np.flatnonzero(np.isfinite(best.costs))
    radius = best.costs[indices] / 4
    for _ in range(MAX_SLIDES):
        if not len(indices):
            break
        before = best.costs[indices]
        points = _slid(task, indices, best.points[indices], radius, 0)
        is_promising = task.row_bounds.cost(indices, points) < before * (1 - LEAST_SAVING)
        indices, radius, before, points = (each[is_promising] for each in (indices, radius, before, points))
        for _ in range(2):
            best.offer(indices, points)
            points = _slid(task, indices, points, radius / 4, 0.1)
        best.offer(indices, points)
        radius *= np.where(best.costs[indices] < before * (1 - LEAST_SAVING), 1.5, 0.3)
    return best.proposal()


def _slid(task: SearchTask, indices: Ints, points: Floats, radius: Floats, overshoot: float) -> Floats:
    if not len(indices):
        return points
    logits, slopes = linearised(task, indices, points)
    miss = task.targets[indices] - logits
    return solve_line(task, indices, (points, slopes, miss + overshoot * np.abs(miss)), radius, NODES)[0]


def is_linear(task: SearchTask) -> bool:
    return isinstance(task.scorer, Network) and task.scorer.is_linear


class Surrogated(Strict, BaseSolver):
    """A method that solves a linear problem. A linear model is its own surrogate."""

    samples: int = Field(64, ge=2, le=10_000)
    """The points around a person that the surrogate is fitted to. At least four for each number are used."""
    width: float = Field(1, gt=0)
    """Their spread, in standard deviations."""

    @abstractmethod
    def solve_linear(self, task: SearchTask, lines: Lines) -> Proposal:
        """The method itself. `task.people` index `lines`."""

    def solve(self, task: SearchTask) -> Proposal:
        """The surrogate is fitted around the person, as in ROAR's paper. Where that leads to nothing, it is fitted
        around the nearest accepted point, as in DiRRAc's."""
        proposal = self._around(task, task.row_bounds.factual)
        if not is_linear(task) and len(indices := np.flatnonzero(~proposal.found)):
            nearest = Driver().solve(task.take(indices))
            indices = indices[nearest.found]
            proposal.put(indices, self._around(task.take(indices), nearest.points[nearest.found]))
        return proposal

    def _around(self, task: SearchTask, centres: Floats) -> Proposal:
        """Where the model refuses the surrogate's answer, a new surrogate is fitted around that answer."""
        proposal = nothing_found(task)
        indices = task.everyone
        extra = np.zeros(len(task))
        for share in (*CATCH_UP, 0.0):
            if not len(indices) or not len(task.action_set.columns):
                break
            part = task.take(indices)
            lines = self.lines(part, centres)
            answer = self.solve_linear(
                replace(part, surface=lines, people=part.everyone, targets=part.targets + extra), lines
            )
            settled = settle(part, answer)
            proposal.put(indices, Proposal.unproved(settled.points, settled.found))
            again = answer.found & (settled.logits < part.targets)
            extra = extra + share * np.maximum(part.targets - settled.logits, 0.01)
            indices = indices[again]
            centres = answer.points[again]
            extra = extra[again]
        return proposal

    def lines(self, task: SearchTask, centres: Floats) -> Lines:
        """As in LIME: least squares on Gaussian moves of the numbers. Each level's effect is read off directly."""
        action_set = task.action_set
        schema = task.action_set.schema
        rows = task.row_bounds.rows
        centres = task.row_bounds.complete(task.everyone, centres)[0]
        here = task.surface.logits(task.people, action_set.touched, centres)

        def gain(at: Ints | int, new: Floats | int) -> Floats:
            points = centres.copy()
            points[:, at] = new
            return np.nan_to_num(task.surface.logits(task.people, action_set.touched, points) - here)

        numbers = np.flatnonzero(schema.is_number[action_set.touched])
        row_bounds = self._moves(task, len(numbers)) * schema.spreads[action_set.touched[numbers]]
        fitted = np.zeros((len(task), len(numbers)))
        for move, weights in zip(row_bounds, _least_squares(row_bounds), strict=True):
            rise = gain(numbers, centres[:, numbers] + move) - gain(numbers, centres[:, numbers] - move)
            fitted += rise[:, None] / 2 * weights
        by_column = {int(at): [slopes] for at, slopes in zip(numbers, fitted.T, strict=True)}
        for at in np.flatnonzero(action_set.cost_table.levels).tolist():
            by_column[at] = [gain(at, level) for level in range(action_set.cost_table.levels[at])]
        slopes = np.column_stack([each for at in sorted(by_column) for each in by_column[at]])
        layout = Layout.of(action_set)
        entries = layout.entries(moved(rows.values, task.everyone, action_set.touched, centres))
        return Lines(rows, layout, here - (slopes * entries).sum(axis=1), slopes)

    def _moves(self, task: SearchTask, count: int) -> Floats:
        """Each is also taken in reverse. Everyone gets the same, drawn from the job's seed."""
        if is_linear(task) or not count:
            return np.eye(count)
        random = np.random.default_rng(task.problem.settings.seed)
        return random.normal(0, self.width, (max(self.samples // 2, 2 * count), count))


def _least_squares(moves: Floats) -> Floats:
    """What the rise along each move adds to the slopes. Columns are scaled first, since their units differ."""
    sizes = np.linalg.norm(moves, axis=0)
    return np.linalg.pinv(moves / sizes).T / sizes
