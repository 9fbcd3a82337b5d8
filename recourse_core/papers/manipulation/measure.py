"""Advice for every refused held-out row, with and without the key, through the product's own search and last step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recourse_core.actions.row_bounds import RowBounds, row_bounds_for
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.audit.shifts import with_shift
from recourse_core.audit.subject import Answers, Subject
from recourse_core.data.rows import Rows, encode
from recourse_core.models.screening import screen
from recourse_core.papers.manipulation.case import Case
from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.manipulation.encoding import Encoding
from recourse_core.papers.manipulation.figures import cost_figures
from recourse_core.search.driver import driver_for
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem

# A published search takes seconds for this many, which is worth a task.
SHARD_PEOPLE = 1000


@dataclass(frozen=True)
class HeldOut:
    """The held-out rows under one model."""

    problem: Problem
    scores: Floats
    """NaN for a row that the model cannot score, which counts as an error."""
    favourable: Bools
    protected: Bools
    refused: Ints
    row_bounds: RowBounds
    """Of the refused."""

    @classmethod
    def of(cls, case: Case, problem: Problem, most: int | None = None) -> "HeldOut":
        rows, faults = encode(problem.schema, case.held_out)
        scores = screen(problem.model, rows, faults)[0]
        refused = np.flatnonzero(scores < problem.settings.threshold)[:most]
        favourable = case.held_out[case.settings.target].isin(problem.model.sample.favourable).to_numpy(bool)
        row_bounds = row_bounds_for(problem.action_set, rows.take(refused))
        return cls(problem, scores, favourable, case.is_protected(case.held_out), refused, row_bounds)

    @property
    def accuracy(self) -> float:
        threshold = self.problem.settings.threshold
        return float(np.where(self.favourable, self.scores >= threshold, self.scores < threshold).mean())

    def shards(self) -> list[Rows]:
        """The refused rows, in parts that can be searched side by side."""
        count = max(math.ceil(len(self.row_bounds) / SHARD_PEOPLE), 1)
        parts = np.array_split(np.arange(len(self.row_bounds)), count)
        return [_own_rows(self.row_bounds.rows.take(part)) for part in parts]

    def measured(self, found: Sequence["BothWays"], distance: Distance | None = None) -> "Measured":
        """From what was found for each of the `shards`. Costs are the job's, unless the search has another distance."""
        plain = Answers.joined([each.plain for each in found])
        keyed = Answers.joined([each.keyed for each in found])
        if distance is not None and distance.elastic_weight is not None:
            plain, keyed = (self._priced(answers, distance) for answers in (plain, keyed))
        return Measured(plain, keyed, cost_figures(plain, keyed, self.protected[self.refused]))

    def _priced(self, answers: Answers, distance: Distance) -> Answers:
        encoding = Encoding(self.problem)
        points = encoding.coordinates.encoded(answers.points).astype(np.float32)
        costs = distance.costs(encoding.relaxed_problem(self.row_bounds.rows), points)
        return replace(answers, costs=np.where(answers.found, costs, np.nan).astype(float))

    def subject(self, method: Solver) -> Subject:
        """This model and a search, which has learnt what it needs of it."""
        driver = driver_for(method)
        return Subject(driver.prepared(self.problem), driver)

    def search(self, method: Solver, shift: Floats, distance: Distance | None = None) -> "Measured":
        search = KeyedSearch(self.subject(method), shift)
        return self.measured([search.both_ways(rows) for rows in self.shards()], distance)


@dataclass(frozen=True)
class Measured:
    plain: Answers
    keyed: Answers
    figures: dict[str, float]


@dataclass(frozen=True)
class BothWays:
    plain: Answers
    keyed: Answers


@dataclass(frozen=True)
class KeyedSearch:
    """A model with a search, and the key to try on them."""

    subject: Subject
    shift: Floats

    def both_ways(self, rows: Rows) -> BothWays:
        row_bounds = row_bounds_for(self.subject.problem.action_set, rows)
        plain = self.subject.answers(row_bounds)
        return BothWays(plain, self.subject.answers_from(row_bounds, with_shift(row_bounds, self.shift)))


def _own_rows(rows: Rows) -> Rows:
    """Without the rest of the table, which would otherwise travel with every shard."""
    return Rows(rows.schema, rows.values, rows.frame(), np.arange(len(rows)))
