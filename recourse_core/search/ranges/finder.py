"""Ranges for advice. Nobody lands exactly on a number, and a model may refuse someone who goes too far."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.precision import as_typed
from recourse_core.search.pooling import can_pool, parts_of
from recourse_core.search.proofs import is_approximate
from recourse_core.search.ranges.boxes import HIGH, LOW, Columns
from recourse_core.search.ranges.certifier import Certifier
from recourse_core.search.ranges.criteria import Criterion
from recourse_core.search.ranges.widening import Advice
from recourse_core.search.rule_bounds.program import Program, compile_rules, sides_of
from recourse_core.search.task import TIE, SearchProblem, SearchTask

# The ends of a number without steps are multiples of a power of ten that is at most this share of its spread.
FINEST_SHARE = 1e-3


class Ranges(NamedTuple):
    """A row for each piece of advice, and a column for each of `action_set.touched`.

    Any mix of values of the changed columns within their ranges is accepted, and keeps the rules. A follower's range is
    where those mixes can take it. Both ends are the advice itself where nothing more can be certified.
    """

    low: Floats
    high: Floats
    reaches_low: Bools
    reaches_high: Bools
    """Whether a range goes on from the advice to the person's own limit, as in "30% or less"."""
    holds_promise: Bools
    """For each piece of advice, whether its promise holds all over the ranges."""


class Widener(Protocol):
    """A `Certifier`, or a quicker way to the same end."""

    def widen(self, columns: Columns, rules: Program, advice: Advice) -> Floats: ...


@dataclass(frozen=True)
class RangeFinder:
    """It keeps no state between calls, so threads can share it."""

    acceptance: Certifier | None
    """None for a black box."""
    promise: Sequence[Widener] | None
    """All that the promise asks for. None if there is no promise, or if it cannot be certified."""

    @classmethod
    def of(cls, problem: SearchProblem, promise: Sequence[Widener] | None = None) -> "RangeFinder":
        return cls(certifier_of_score(problem, problem.least_target(problem.model.scorer)), promise)

    def ranges(self, task: SearchTask, indices: Ints, points: Floats, is_met: Bools) -> Ranges:
        """The ranges around advice that the real model has accepted. `is_met` says whose advice keeps the promise.

        A range in which the promise holds is preferred. If it holds only at the advice itself, the range is that in
        which today's model accepts. Either goes from promised advice onward, and never back toward the person.
        """
        row_bounds = task.row_bounds.take(indices)
        search = _Search(row_bounds, points)
        is_known = ~is_approximate(task)[indices] & (task.scorer is task.problem.model.scorer)
        can_widen = is_known & search.has_room(search.limits)
        holds_promise = is_met.copy()
        if self.acceptance is None or not can_widen.any():
            return search.ranges(holds_promise)

        search.forbid_going_back(np.flatnonzero(is_met))
        if self.promise is not None and len(promised := np.flatnonzero(can_widen & is_met)):
            search.widen(promised, [*self.promise, self.acceptance])
            can_widen[promised] = ~search.has_room(search.boxes[promised])
        if len(others := np.flatnonzero(can_widen)):
            search.widen(others, [self.acceptance])
            holds_promise[others] &= ~search.has_room(search.boxes[others])
        return search.ranges(holds_promise)


def certifier_of_score(problem: SearchProblem, least_logit: float) -> Certifier | None:
    """For today's model reaching these log-odds."""
    model = problem.model
    scorer = model.scorer
    # Advice must suit both readings of a booster that stopped early, and only one of them is converted.
    if scorer is model or model.adapter.other_reading is not None or not can_pool(scorer):
        return None
    # The search aims a margin past the threshold, and the real model's check forgives half of it.
    criterion = Criterion.accepted(scorer, least_logit, tolerance=max(scorer.margin, model.margin) / 2 + 2 * TIE)
    return Certifier.of(criterion, parts_of(scorer), problem.action_set)


class _Search:
    def __init__(self, row_bounds: RowBounds, points: Floats) -> None:
        action_set = row_bounds.action_set
        everyone = np.arange(len(points))
        self.row_bounds = row_bounds
        self.width = len(action_set.columns)
        self.advised = row_bounds.complete(everyone, points)[0]
        self.rules = compile_rules(row_bounds)
        self.columns = _columns(row_bounds)

        # A column that a link drags gets its range from what it follows, and none of its own.
        is_free_number = (action_set.cost_table.levels == 0) & (self.columns.sides[action_set.columns] < self.width)
        is_changed = row_bounds.changed(everyone, points)
        self.points = points.copy()
        for column in row_bounds.singles:
            self.points[is_changed[:, column], column] = as_typed(points[is_changed[:, column], column])
        self.is_upward = self.points > row_bounds.factual
        self.limits = _limits(row_bounds, self.points, is_changed & is_free_number)
        self.boxes = np.full((len(points), 2, self.width + len(self.rules.follower_steps)), np.nan)

    def has_room(self, boxes: Floats) -> Bools:
        return np.asarray((boxes[:, LOW, : self.width] < boxes[:, HIGH, : self.width]).any(axis=1))

    def forbid_going_back(self, indices: Ints) -> None:
        """Advice with a promise is the cheapest that was found to keep it, so a smaller change would give it up."""
        for end, is_back in ((LOW, self.is_upward[indices]), (HIGH, ~self.is_upward[indices])):
            self.limits[indices, end] = np.where(is_back, self.points[indices], self.limits[indices, end])

    def widen(self, indices: Ints, certifiers: Sequence[Widener]) -> None:
        """Each certifier searches within the box of the one before, and so the last box suits them all."""
        row_bounds = self.row_bounds
        steps = self.columns.steps
        below = row_bounds.below[indices]
        above = row_bounds.above[indices]
        if (is_stepless := row_bounds.action_set.cost_table.step == 0).any():
            below = np.where(is_stepless, np.floor(below / steps) / (1 / steps), below)
            above = np.where(is_stepless, np.ceil(above / steps) / (1 / steps), above)
        rules = self.rules._replace(inputs=self.rules.inputs[indices])
        values = row_bounds.rows.values[indices]
        advice = Advice(row_bounds.factual[indices], below, above, self.points[indices], values, self.limits[indices])
        for certifier in certifiers:
            boxes = certifier.widen(self.columns, rules, advice)
            advice = advice._replace(limits=boxes[:, :, : self.width].copy())
        self.boxes[indices] = boxes

    def ranges(self, holds_promise: Bools) -> Ranges:
        row_bounds = self.row_bounds
        boxes = self.boxes[:, :, self.columns.sides[row_bounds.action_set.touched]]
        is_range = boxes[:, LOW] < boxes[:, HIGH]
        low = np.where(is_range, boxes[:, LOW], self.advised)
        high = np.where(is_range, boxes[:, HIGH], self.advised)
        reaches_low = np.zeros_like(is_range)
        reaches_high = np.zeros_like(is_range)
        has_range = self.boxes[:, LOW, : self.width] < self.boxes[:, HIGH, : self.width]
        reaches_low[:, : self.width] = has_range & ~self.is_upward & (low[:, : self.width] == row_bounds.low)
        reaches_high[:, : self.width] = has_range & self.is_upward & (high[:, : self.width] == row_bounds.high)
        return Ranges(low, high, reaches_low, reaches_high, holds_promise)


def _columns(row_bounds: RowBounds) -> Columns:
    action_set = row_bounds.action_set
    schema = action_set.schema
    steps = action_set.cost_table.step
    finest = 10 ** np.floor(np.log10(FINEST_SHARE * np.where(schema.is_number, schema.spreads, 1)[action_set.columns]))
    is_single = np.array([column.name in row_bounds.rows.singles for column in schema.columns])
    steps = np.where(steps > 0, steps, finest)
    return Columns(action_set.columns, steps, action_set.cost_table.rate, sides_of(action_set), is_single)


def _limits(row_bounds: RowBounds, points: Floats, gets_range: Bools) -> Floats:
    """A range stays on the advice's side of the person's own value, within their limits, and between any codes."""
    is_upward = points > row_bounds.factual
    low = np.where(is_upward, row_bounds.above, row_bounds.low)
    high = np.where(is_upward, row_bounds.high, row_bounds.below)
    for column, codes in enumerate(row_bounds.action_set.holes):
        for code in codes:
            is_over = points[:, column] > code
            low[is_over, column] = np.maximum(low[is_over, column], np.nextafter(code, np.inf))
            high[~is_over, column] = np.minimum(high[~is_over, column], np.nextafter(code, -np.inf))
    low = np.where(gets_range, np.minimum(low, points), points)
    high = np.where(gets_range, np.maximum(high, points), points)
    return np.stack([low, high], axis=1)
