"""From outcomes to the tables that users read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recourse_core.actions.row_bounds import row_bounds_for
from recourse_core.advice.batch import Batch
from recourse_core.advice.changes import Changes, text_column
from recourse_core.advice.outcomes import Outcomes, Status
from recourse_core.advice.reasons import Reasons
from recourse_core.advice.result import Result
from recourse_core.arrays import Ints
from recourse_core.data.rows import columns_of, differs
from recourse_core.search.task import SearchProblem

DETAILS = {
    Status.FRAGILE: "valid today, but no allowed change that was found meets the promise",
    Status.IMPOSSIBLE: "no allowed change is accepted",
    Status.NOT_FOUND: "the search found no allowed change that is accepted",
}
PLAUSIBLE_DETAILS = {
    Status.FRAGILE: "valid today, but no allowed and plausible change that was found meets the promise",
    Status.NOT_FOUND: "the search found no allowed change that is accepted and plausible",
}


@dataclass(frozen=True)
class ResultTables:
    problem: SearchProblem
    batch: Batch
    reasons: Reasons
    about: dict[str, Any]

    def result(self, reasons: Ints, pieces: Sequence[Outcomes]) -> Result:
        """`reasons` index the job's, and `pieces` has the main advice first. Both have a row for each applicant."""
        batch = self.batch
        advice, changes = self._advice(np.arange(len(batch.rows)), pieces[0], reasons, batch.faults)
        advised = np.flatnonzero(pieces[0].has_advice)
        counterfactuals = _led_by([batch.ids], advised, changes.rows_after)
        # Person by person, then piece by piece.
        indices, number = np.nonzero(np.column_stack([piece.has_advice for piece in pieces])[:, 1:])
        if len(indices):
            others = Outcomes.picked(pieces, number + 1, indices)
            alternatives, their_changes = self._advice(indices, others, reasons[indices], {})
            their_rows = _led_by([batch.ids], indices, their_changes.rows_after)
        else:
            alternatives = advice.iloc[:0]
            their_rows = counterfactuals.iloc[:0]
        alternatives.insert(1, "alternative", number + 1)
        schema = self.problem.schema
        groups = self.problem.settings.groups
        unread = [batch.table[name] for name in dict.fromkeys([*groups, *schema.required]) if name not in schema.names]
        applicants = _led_by([batch.ids, *unread], advised, batch.rows.take(advised).frame())
        return Result(
            advice=batch.with_own_names(advice),
            counterfactuals=batch.with_own_names(counterfactuals),
            applicants=batch.with_own_names(applicants),
            alternatives=batch.with_own_names(alternatives),
            alternative_counterfactuals=batch.with_own_names(their_rows),
            groups=batch.with_own_names(columns_of(batch.table, groups)),
            changes=changes.as_values(advised),
            about=self.about,
        )

    def _advice(
        self, indices: Ints, outcomes: Outcomes, reasons: Ints, faults: dict[int, str]
    ) -> tuple[pd.DataFrame, Changes]:
        """The advice table for `indices`, whom the other arguments follow row for row, and its changes."""
        advised = np.flatnonzero(outcomes.has_advice)
        row_bounds = row_bounds_for(self.problem.action_set, self.batch.rows.take(indices[advised]))
        changes = Changes.of(row_bounds, outcomes.points[advised])
        listed = cheapest_listed = _change_lists(changes, advised, len(indices))
        if differs(outcomes.cheapest_points[advised], outcomes.points[advised]).any():
            cheapest = Changes.of(row_bounds, outcomes.cheapest_points[advised])
            cheapest_listed = _change_lists(cheapest, advised, len(indices))
        wording = DETAILS | (PLAUSIBLE_DETAILS if self.problem.settings.plausible else {})
        details = outcomes.status.copy()
        details[list(faults)] = len(Status) + np.arange(len(faults))
        reason_counts = (reasons >= 0).sum(axis=1)
        columns = {
            self.batch.ids.name: self.batch.ids.array.take(indices),
            "status": _text([status.name.lower() for status in Status], outcomes.status),
            "detail": _text([*(wording.get(status, "") for status in Status), *faults.values()], details),
            "score": self.batch.scores[indices],
            "advised_score": outcomes.advised_score,
            "cost": outcomes.cost,
            "cheapest_cost": outcomes.cheapest_cost,
            "proved": outcomes.proved,
            "invalidation_bound": outcomes.bound,
            "covers": _text([None, self.about["covers"]], outcomes.has_advice.astype(np.int64)),
            "changes": listed,
            "cheapest_changes": cheapest_listed,
            "reasons": _lists(reason_counts, pa.array(self.reasons.texts, pa.string()).take(reasons[reasons >= 0])),
            "reason_codes": _lists(
                reason_counts, pa.array(self.reasons.codes, pa.string()).take(reasons[reasons >= 0])
            ),
        }
        return pd.DataFrame(columns, copy=False), changes


def _change_lists(changes: Changes, advised: Ints, count: int) -> Any:
    """A column of `count` lists, filled at `advised`."""
    return _lists(np.bincount(advised[changes.people], minlength=count), changes.as_text())


def _led_by(leaders: Sequence[pd.Series], indices: Ints, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with these rows of `leaders` in front, in place of any column of the same name."""
    front = {each.name: pd.Series(each.array.take(indices), dtype=each.dtype, copy=False) for each in leaders}
    repeated = [name for name in front if name in frame]
    return pd.concat([pd.DataFrame(front, copy=False), frame.drop(columns=repeated) if repeated else frame], axis=1)


def _text(words: Sequence[str | None], codes: Ints) -> Any:
    return text_column(pa.array(words, pa.large_string()).take(codes))


def _lists(lengths: Ints, items: pa.Array) -> Any:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pd.arrays.ArrowExtensionArray(pa.ListArray.from_arrays(offsets, items))
