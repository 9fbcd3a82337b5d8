"""Advice for every refused held-out row, with and without the key, through the product's own search and last step."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np

from recourse_core.actions.row_bounds import RowBounds, row_bounds_for
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.audit.shifts import with_shift
from recourse_core.audit.subject import Answers, Subject
from recourse_core.data.rows import Rows, encode
from recourse_core.papers.manipulation.case import Case
from recourse_core.papers.manipulation.figures import cost_figures
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.search.task import Problem, Solver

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
        scores = problem.model.screened(rows, faults)[0]
        refused = np.flatnonzero(scores < problem.settings.threshold)[:most]
        favourable = case.held_out[case.settings.target].isin(problem.model.sample.favourable).to_numpy(bool)
        row_bounds = row_bounds_for(problem.action_set, rows.take(refused))
        return cls(problem, scores, favourable, case.is_protected(case.held_out), refused, row_bounds)

    @property
    def accuracy(self) -> float:
        threshold = self.problem.settings.threshold
        return float(np.where(self.favourable, self.scores >= threshold, self.scores < threshold).mean())

    def search(self, method: Solver, shift: Floats, fanout: Fanout = HERE, label: str = "held-out rows") -> "Measured":
        parts = np.array_split(np.arange(len(self.row_bounds)), max(-(-len(self.row_bounds) // SHARD_PEOPLE), 1))
        shards = [_own_rows(self.row_bounds.rows.take(part)) for part in parts]
        subject = fanout.share(Subject(self.problem, method))
        found = fanout.tasks(label)(search_both_ways, repeat(subject), shards, repeat(shift))
        plain, keyed = (Answers.joined(list(each)) for each in zip(*found, strict=True))
        return Measured(plain, keyed, cost_figures(plain, keyed, self.protected[self.refused]))


@dataclass(frozen=True)
class Measured:
    plain: Answers
    keyed: Answers
    figures: dict[str, float]


def search_both_ways(subject: Subject, rows: Rows, shift: Floats) -> tuple[Answers, Answers]:
    row_bounds = row_bounds_for(subject.problem.action_set, rows)
    return subject.answers(row_bounds), subject.answers_from(row_bounds, with_shift(row_bounds, shift))


def _own_rows(rows: Rows) -> Rows:
    """Without the rest of the table, which would otherwise travel with every shard."""
    return Rows(rows.schema, rows.values, rows.frame(), np.arange(len(rows)))
