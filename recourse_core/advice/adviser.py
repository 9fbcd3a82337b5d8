"""Advising a batch of people: score, search, promise, and the real model's last word."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.actions.words import action_table, rule_list
from recourse_core.advice.outcomes import Outcomes, Status
from recourse_core.advice.plan import Plan
from recourse_core.advice.result import Result
from recourse_core.advice.result_tables import ResultTables
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows, columns_of, differs, encode, with_text_names
from recourse_core.errors import InputError
from recourse_core.models.model import AGREEMENT
from recourse_core.models.scorer import logit, sigmoid
from recourse_core.promise.evidence import backtest, evidence
from recourse_core.promise.prices import price_list
from recourse_core.promise.promise import Calibration, Promise
from recourse_core.search.last_step import real_scores, settle
from recourse_core.search.nearest import Nearest, engine_for
from recourse_core.search.reasons import MAX_REASONS, Peers, principal_reasons
from recourse_core.search.task import SearchTask

# People worked on at once, which bounds memory. The promise tries some hundred points for each.
BLOCK_CELLS = 2_000_000
PROMISE_CELLS = 40_000
PRICED_PEOPLE = 200
RETRY_MARGIN = 2e-4
NO_PROMISE = "nothing: no promise was asked for"


class Adviser:
    """A prepared job. `advise` may be called any number of times, from one thread at a time."""

    def __init__(self, plan: Plan, calibration: Calibration) -> None:
        self.plan = plan
        self.problem = plan.problem
        self.promise = None if plan.sources is None else Promise(plan.sources, plan.method, calibration)
        self.pirr = None if self.promise is None else self.promise.pirr
        self.peers = Peers.of(self.problem)

    @property
    def covers(self) -> str:
        return NO_PROMISE if self.promise is None else self.promise.covers

    def advise(self, applicants: pd.DataFrame, first_row: int = 0) -> Result:
        """`first_row` is the number of the first applicant, where the job has no `id`."""
        own_names = {str(name): name for name in applicants.columns if not isinstance(name, str)}
        applicants = with_text_names(applicants)
        self.plan.check_applicants(applicants)
        ids = self._ids(applicants, first_row)
        rows, faults = encode(self.problem.schema, applicants)
        faults |= dict.fromkeys(np.flatnonzero(ids.isna()).tolist(), f"{self.plan.id}: the id is empty")
        scores, faults = self.problem.model.screened(rows, faults)
        pieces = [Outcomes.before_search(self.problem, rows, scores) for _ in range(self.plan.settings.alternatives)]
        reasons = np.full((len(rows), MAX_REASONS), -1)
        refused = np.flatnonzero(scores < self.plan.settings.threshold)
        size = max(
            1, (BLOCK_CELLS if self.promise is None else PROMISE_CELLS) // (len(self.problem.schema.columns) + 4)
        )
        for start in range(0, len(refused), size):
            block = refused[start : start + size]
            for task, indices in self._tasks(rows, block, scores):
                reasons[indices] = principal_reasons(self.problem, self.peers, task)
                self._advise_all(task, indices, pieces)
        groups = columns_of(applicants, self.plan.settings.groups)
        result = ResultTables(self.problem, rows, ids, groups, self.covers).result(scores, faults, reasons, pieces)
        for table in vars(result).values() if own_names else ():
            table.columns = pd.Index([own_names.get(name, name) for name in table.columns])
        return result

    def prices(self, applicants: pd.DataFrame) -> list[dict[str, Any]]:
        """For targets of 1, 5, 10 and 20%: the share of the refused who would be advised, and the cost it would add.

        It is measured on up to 200 refused applicants, and is empty for a promise that rests on no replay.
        """
        if self.promise is None or not self.promise.sources.replayed:
            return []
        applicants = with_text_names(applicants)
        self.plan.check_applicants(applicants)
        rows, faults = encode(self.problem.schema, applicants)
        refused = np.flatnonzero(self.problem.model.screened(rows, faults)[0] < self.plan.settings.threshold)
        if not len(refused):
            return []
        sample = refused[np.unique(np.linspace(0, len(refused) - 1, PRICED_PEOPLE).astype(int))]
        return price_list(self.promise, self.problem.task(rows.take(sample)))

    def _ids(self, applicants: pd.DataFrame, first_row: int) -> pd.Series:
        if self.plan.settings.id is None:
            return pd.Series(np.arange(first_row, first_row + len(applicants)), name=self.plan.id)
        ids = applicants[self.plan.id].reset_index(drop=True)
        if (is_blank := ids.isin([""])).any():
            ids = ids.mask(is_blank)
        if len(repeated := ids[ids.duplicated() & ids.notna()]):
            raise InputError(f"id: {self.plan.id!r} has duplicates, such as {repeated.tolist()[0]!r}")
        return ids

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
        proposal = self.plan.method.solve(task)
        advice = settle(task, proposal)
        outcomes = Outcomes.of_search(advice)
        indices = np.flatnonzero(advice.found)
        threshold = self.plan.settings.threshold
        margin = self.problem.model.margin
        least = np.full(len(indices), threshold + threshold * (1 - threshold) * margin / 2)
        if self.promise is not None and self.pirr is not None and len(indices):
            promised = self.pirr.secure(task.take(indices), advice.take(indices))
            outcomes.promise(indices, promised, self.promise.is_made)
            least[promised.is_met] = np.maximum(
                least[promised.is_met], sigmoid(np.array(self.pirr.search.floor)) - 1e-12
            )
        outcomes.advised_score[indices] = real_scores(task, indices, outcomes.points[indices])
        is_refused = (
            proposal.found & ~advice.found if isinstance(self.plan.method, Nearest) else np.zeros(len(task), dtype=bool)
        )
        is_refused[indices] = ~(outcomes.advised_score[indices] >= least)
        # `cheapest_changes` is advice too, so the real model has the last word on it as well.
        if len(indices := indices[differs(outcomes.cheapest_points[indices], outcomes.points[indices]).any(axis=1)]):
            is_refused[indices] |= ~(real_scores(task, indices, outcomes.cheapest_points[indices]) >= threshold)
        outcomes.withdraw(is_refused, Status.NOT_FOUND)
        return outcomes, is_refused

    def about(self) -> dict[str, Any]:
        """The job as a report describes it."""
        settings = self.plan.settings
        model = self.problem.model
        promise = self.promise
        found = None if promise is None else evidence(promise)
        return {
            "id": self.plan.id,
            "groups": settings.groups,
            "model": model.adapter.name,
            "engine": engine_for(model.scorer, self.problem.action_set)
            if isinstance(self.plan.method, Nearest)
            else None,
            "method": settings.method.name,
            "cost": settings.cost,
            "threshold": round(settings.threshold, 8),
            "invalidation": settings.invalidation,
            "covers": self.covers,
            "covers_drift": promise is not None and promise.covers_drift,
            "basis": None if promise is None else promise.basis,
            "refits": 0 if promise is None else sum(source.replay_count for source in promise.sources.replayed),
            "backtest": backtest(found),
            "evidence": found,
            "notes": model.notes,
            "actions": action_table(self.problem.action_set),
            "rules": rule_list(settings.rules),
        }
