"""Advising a batch of people: score, search, promise, and the real model's last word."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recourse_core.advice.batch import Batch
from recourse_core.advice.description import describe
from recourse_core.advice.outcomes import Outcomes, Status
from recourse_core.advice.plan import Plan
from recourse_core.advice.result import Result
from recourse_core.advice.result_tables import ResultTables
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.frames import Table
from recourse_core.data.rows import Rows, differs
from recourse_core.models.model import AGREEMENT
from recourse_core.models.scorer import logit, sigmoid
from recourse_core.promise.prices import price_list
from recourse_core.promise.promise import Calibration, Promise
from recourse_core.search.last_step import real_scores, settle
from recourse_core.search.nearest import Nearest
from recourse_core.search.reasons import MAX_REASONS, Reasons
from recourse_core.search.task import Problem, SearchTask, Solver

# People worked on at once, which bounds memory. The promise tries some hundred points for each.
BLOCK_CELLS = 2_000_000
PROMISE_CELLS = 40_000
PRICED_PEOPLE = 200
RETRY_MARGIN = 2e-4


@dataclass(frozen=True, eq=False, repr=False)
class Adviser:
    """A prepared job, as `prepare` and `load_adviser` give it.

    It never changes, and may be called from several threads at once if your model may.
    """

    problem: Problem
    solver: Solver
    promise: Promise | None
    reasons: Reasons
    description: dict[str, Any]
    plan: Plan | None = None
    """What it was fitted from, `train` included. None once it has been saved and loaded."""
    model_checks: Sequence[Callable[[], None]] = ()

    @classmethod
    def of(cls, plan: Plan, calibration: Calibration) -> "Adviser":
        promise = None if plan.sources is None else Promise.of(plan.sources, plan.method, calibration)
        return cls(plan.problem, plan.method, promise, Reasons.fit(plan.problem), describe(plan, promise), plan)

    @property
    def covers(self) -> str:
        """The model updates that the promise speaks of."""
        return self.description["covers"]

    @property
    def notes(self) -> list[str]:
        """What you should know of how the model and the table were read, in sentences."""
        return list(self.description["notes"])

    def about(self) -> dict[str, Any]:
        """The job as a report describes it: the model, the search, the allowed actions and the promise's evidence."""
        return deepcopy(self.description)

    def advise(self, applicants: Table, first_row: int = 0) -> Result:
        """Advice for every applicant whom the model refuses.

        Args:
            applicants: The people to advise, as a pandas, Polars or Arrow table.
            first_row: The number of the first applicant, where the job has no `id`.

        Returns:
            The advice, with its summary and its report.

        Raises:
            InputError: If a column is missing or an id is repeated. A row that cannot be scored is `invalid` instead.
        """
        batch = Batch.of(self.problem, applicants, first_row)
        rows = batch.rows
        scores = batch.scores
        pieces = [Outcomes.before_search(self.problem, rows, scores) for _ in range(self.problem.settings.alternatives)]
        reasons = np.full((len(rows), MAX_REASONS), -1)
        refused = np.flatnonzero(self.problem.model.acceptance.refuses(scores))
        size = max(
            1, (BLOCK_CELLS if self.promise is None else PROMISE_CELLS) // (len(self.problem.schema.columns) + 4)
        )
        for start in range(0, len(refused), size):
            block = refused[start : start + size]
            for task, indices in self._tasks(rows, block, scores):
                reasons[indices] = self.reasons.principal(task)
                self._advise_all(task, indices, pieces)
        return ResultTables(self.problem, batch, self.reasons, self.about()).result(reasons, pieces)

    def prices(self, applicants: Table) -> list[dict[str, Any]]:
        """What promises of 1, 5, 10 and 20% would cost these people, and whom each would reach.

        Args:
            applicants: The people to measure it on. Up to 200 of the refused are used.

        Returns:
            For each `target`, the `share_advised` and the `added_cost`. Empty for a promise that rests on no replay.
        """
        if self.promise is None or not self.promise.replayed:
            return []
        batch = Batch.of(self.problem, applicants, has_ids=False)
        refused = np.flatnonzero(self.problem.model.acceptance.refuses(batch.scores))
        if not len(refused):
            return []
        sample = refused[np.unique(np.linspace(0, len(refused) - 1, PRICED_PEOPLE).astype(int))]
        return price_list(self.promise, self.problem.task(batch.rows.take(sample)))

    def _tasks(self, rows: Rows, block: Ints, scores: Floats) -> list[tuple[SearchTask, Ints]]:
        """Most people are searched on the opened model. Anyone whom it scores wrongly gets the real one."""
        problem = self.problem
        model = self.problem.model
        task = problem.task(rows.take(block))
        if model.scorer is model:
            return [(task, block)]
        opened = task.factual_logits()
        is_stray = ~(np.abs(sigmoid(opened) - scores[block]) <= AGREEMENT)
        if not is_stray.any():
            return [(task, block)]
        strays = block[is_stray]
        offsets = np.nan_to_num(logit(scores[block]) - opened)[is_stray]
        return [
            (task.take(np.flatnonzero(~is_stray)), block[~is_stray]),
            (replace(problem.task(rows.take(strays), model), offsets=offsets), strays),
        ]

    def _advise_all(self, task: SearchTask, indices: Ints, pieces: list[Outcomes]) -> None:
        """Each further piece of advice leaves alone the columns that the earlier ones change."""
        for piece in pieces:
            outcomes = self._checked(task)
            piece.put(indices, outcomes)
            if piece is not pieces[-1]:
                has = np.flatnonzero(outcomes.has_advice)
                task = task.take(has)
                indices = indices[has]
                task = replace(
                    task,
                    row_bounds=task.row_bounds.without(task.row_bounds.changed(task.everyone, outcomes.points[has])),
                )

    def _checked(self, task: SearchTask) -> Outcomes:
        """Advice that the real model refuses is sought again: a little higher, and then on the real model itself."""
        model = self.problem.model
        outcomes, is_refused = self._attempt(task)
        indices = np.flatnonzero(is_refused)
        for scorer in (task.scorer, model):
            if not len(indices):
                break
            again = task.take(indices).under(scorer)
            found, is_refused = self._attempt(again.aiming(again.targets + RETRY_MARGIN))
            outcomes.put(indices, replace(found, proved=np.zeros(len(indices), dtype=bool)))
            indices = indices[is_refused]
        return outcomes

    def _attempt(self, task: SearchTask) -> tuple[Outcomes, Bools]:
        proposal = self.solver.solve(task)
        advice = settle(task, proposal)
        outcomes = Outcomes.of_search(advice)
        indices = np.flatnonzero(advice.found)
        threshold = self.problem.settings.threshold
        margin = self.problem.model.margin
        least = np.full(len(indices), threshold + threshold * (1 - threshold) * margin / 2)
        if self.promise is not None and len(indices):
            promised = self.promise.pirr.secure(task.take(indices), advice.take(indices))
            outcomes.promise(indices, promised, self.promise.is_made)
            least[promised.is_met] = np.maximum(
                least[promised.is_met], sigmoid(np.array(self.promise.pirr.search.floor)) - 1e-12
            )
        outcomes.advised_score[indices] = real_scores(task, indices, outcomes.points[indices])
        is_refused = (
            proposal.found & ~advice.found if isinstance(self.solver, Nearest) else np.zeros(len(task), dtype=bool)
        )
        is_refused[indices] = ~(outcomes.advised_score[indices] >= least)
        # `cheapest_changes` is advice too, so the real model has the last word on it as well.
        if len(indices := indices[differs(outcomes.cheapest_points[indices], outcomes.points[indices]).any(axis=1)]):
            is_refused[indices] |= ~(real_scores(task, indices, outcomes.cheapest_points[indices]) >= threshold)
        outcomes.withdraw(is_refused, Status.NOT_FOUND)
        return outcomes, is_refused
