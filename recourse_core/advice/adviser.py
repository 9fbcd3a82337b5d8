"""The fitted adviser. It scores a batch of people, sends the refused through the search driver with the promise, and
writes the tables."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.actions.action_set import ActionSet
from recourse_core.advice.batch import Batch
from recourse_core.advice.checking import check_plans
from recourse_core.advice.description import describe
from recourse_core.advice.outcomes import Outcomes, cheapest_first
from recourse_core.advice.plan import Plan
from recourse_core.advice.reasons import MAX_REASONS, Reasons
from recourse_core.advice.result import Result
from recourse_core.advice.result_tables import ResultTables
from recourse_core.advice.saved import save
from recourse_core.arrays import Bools, Ints
from recourse_core.data.frames import Table
from recourse_core.promise.across_ranges import range_finder
from recourse_core.promise.prices import price_list
from recourse_core.promise.promise import Calibration, Promise
from recourse_core.search.driver import Driver
from recourse_core.search.ranges.finder import RangeFinder
from recourse_core.search.task import SearchProblem, SearchTask

# People worked on at once, which bounds memory. The promise tries some hundred points for each.
BLOCK_CELLS = 2_000_000
PROMISE_CELLS = 40_000
# What a search holds for each person beside their columns: costs, scores and indices.
SPARE_CELLS = 4
# Enough to show a share to within a few points, and few enough to add little to a run.
PRICED_PEOPLE = 200


@dataclass(frozen=True, eq=False, repr=False)
class Adviser:
    """A checked and calibrated job, as `prepare` and `load_adviser` return it.

    It never changes, and may be called from several threads at once if your model may.
    """

    problem: SearchProblem
    driver: Driver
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
        """The model updates that the promise applies to, in words."""
        return self.description["covers"]

    @property
    def notes(self) -> list[str]:
        """Warnings and guesses about how the model and the table were read, as sentences."""
        return list(self.description["notes"])

    def about(self) -> dict[str, Any]:
        """The job as a report describes it: the model, the search, the allowed actions and the promise's evidence."""
        return deepcopy(self.description)

    def advise(self, applicants: Table, first_row: int = 0, *, fixed: Sequence[str | int] = ()) -> Result:
        """Advice for every applicant whom the model or the policy refuses.

        Args:
            applicants: The people to advise, as a pandas, Polars or Arrow table.
            first_row: The number of the first applicant, where the job has no `id`.
            fixed: Columns that these people cannot change, although the job's `actions` allow it. Fixing a derived
                or linked column fixes those that would drag it along.

        Returns:
            The advice, with its summary and its report.

        Raises:
            InputError: If a column is missing or an id is repeated. A row that cannot be scored is `invalid` instead.
        """
        problem = self.problem
        is_fixed = _fixed_columns(problem.action_set, fixed)
        batch = Batch.of_applicants(problem, applicants, first_row)
        pieces = [Outcomes.before_search(batch, problem.action_set) for _ in range(problem.settings.alternatives)]
        reasons = np.full((len(batch.rows), MAX_REASONS), -1)
        for task, indices in self._tasks(batch):
            reasons[indices] = self.reasons.principal(task)
            self._advise_all(_without(task, is_fixed) if is_fixed.any() else task, indices, pieces)
        tables = ResultTables(problem, batch, self.covers, self.reasons, reasons, cheapest_first(pieces))
        return Result(tables, self.description)

    def check(self, rows: Table, *, before: Table | None = None) -> pd.DataFrame:
        """Whether a person's own plan is accepted, and whether it keeps the promise.

        Args:
            rows: Each plan as the row that the person would apply with. The job's limits do not bind it.
            before: The rows that the plans started from, in the same order. A plan that is as safe as anything within
                its owner's limits needs less safety, and these rows say what their limits were.

        Returns:
            A row for each plan: its id, `score`, `accepted`, `keeps_promise`, `invalidation_bound`, and in `detail`
            what stands in its way. `keeps_promise` is missing where the job has no promise.

        Raises:
            InputError: If a column is missing. A row that cannot be scored is not `accepted`, and `detail` says why.
        """
        plans = Batch.of_rows(self.problem, rows, "rows")
        origins = None if before is None else Batch.of_rows(self.problem, before, "before")
        return check_plans(self.problem, self.driver, self.promise, plans, origins)

    def prices(self, applicants: Table) -> list[dict[str, Any]]:
        """Estimates how much promises of 1, 5, 10 and 20% would add to the cost, and how many people could get each.

        Args:
            applicants: The people to measure it on. Up to 200 of the refused are used.

        Returns:
            For each `target`, the `share_advised` and the `added_cost`. Empty for a promise that rests on no replay.
        """
        if self.promise is None or not self.promise.replayed:
            return []
        batch = Batch.of_rows(self.problem, applicants, "applicants")
        refused = np.flatnonzero(batch.is_refused)
        if not len(refused):
            return []
        sample = refused[np.unique(np.linspace(0, len(refused) - 1, PRICED_PEOPLE).astype(int))]
        return price_list(self.promise, self.problem.task(batch.rows.take(sample)))

    def save(self, place: str | Path, *, allow_pickle: bool = True) -> None:
        """Writes all that `load_adviser` needs, which includes no row of `train` unless the job is `plausible`.

        Args:
            place: A new or empty folder, or its fsspec URL. An adviser that was saved there before is replaced.
            allow_pickle: Whether to pickle what no other format can hold, such as a function, a torch module, or a
                solver of your own. `adviser.json` then says what was pickled, and why.

        Raises:
            InputError: If the folder holds other files, or if pickle is needed and not allowed.
        """
        save(self, place, allow_pickle)

    def without_training_rows(self) -> "Adviser":
        """What `save` writes. It gives the same advice."""
        problem = self.problem if self.plan is None else self.plan.problem.without_training_rows()
        return replace(self, problem=problem, plan=None, model_checks=())

    def confirm_models(self) -> None:
        """Raises InputError if a loaded model that is only called now scores differently, as one that fetches its
        weights may."""
        for check in self.model_checks:
            check()

    @cached_property
    def _range_finder(self) -> RangeFinder:
        return range_finder(self.problem, None if self.promise is None else self.promise.pirr)

    def _tasks(self, batch: Batch) -> Iterator[tuple[SearchTask, Ints]]:
        """Tasks for the refused, a block at a time, each with its people's positions in the batch."""
        refused = np.flatnonzero(batch.is_refused)
        cells = BLOCK_CELLS if self.promise is None else PROMISE_CELLS
        size = max(1, cells // (len(self.problem.schema.columns) + SPARE_CELLS))
        for start in range(0, len(refused), size):
            block = refused[start : start + size]
            for task, among in self.driver.tasks(self.problem, batch.rows.take(block), batch.scores[block]):
                yield task, block[among]

    def _advise_all(self, task: SearchTask, indices: Ints, pieces: list[Outcomes]) -> None:
        """Each further piece of advice leaves alone the columns that the earlier ones change."""
        promise = self.promise
        for piece in pieces:
            verified = self.driver.advise(task, None if promise is None else promise.pirr.secure)
            advised = np.flatnonzero(verified.advice.found)
            points = verified.advice.points[advised]
            ranges = self._range_finder.ranges(task, advised, points, verified.is_met[advised])
            piece.put(indices, Outcomes.of(verified, promise, ranges))
            if piece is not pieces[-1]:
                task = task.take(advised)
                indices = indices[advised]
                task = _without(task, task.row_bounds.changed(task.everyone, points))


def _without(task: SearchTask, is_frozen: Bools) -> SearchTask:
    return replace(task, row_bounds=task.row_bounds.without(is_frozen))


def _fixed_columns(action_set: ActionSet, fixed: Sequence[str | int]) -> Bools:
    """Which of the changeable columns must stay, for those named in `fixed` to stay."""
    names = [str(name) for name in ([fixed] if isinstance(fixed, str | int) else fixed)]
    schema = action_set.schema
    groups = {member: column.name for column in schema.columns for member in column.members}
    for name in names:
        if name not in schema.required:
            schema.position(name, "fixed")
    is_fixed = np.zeros(len(action_set.columns), dtype=bool)
    is_fixed[list(action_set.columns_behind(groups.get(name, name) for name in names))] = True
    return is_fixed
