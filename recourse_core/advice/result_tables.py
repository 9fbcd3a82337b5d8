"""From outcomes to the tables that users read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recourse_core.actions.row_bounds import row_bounds_for
from recourse_core.advice.batch import Batch
from recourse_core.advice.changes import Changes, text_column
from recourse_core.advice.outcomes import Outcomes, Status
from recourse_core.advice.reasons import Reasons
from recourse_core.arrays import Ints
from recourse_core.data.rows import columns_of, differs
from recourse_core.search.task import SearchProblem

_STATUS_NAMES = pa.array([status.name.lower() for status in Status], pa.large_string())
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
    """Makes each of a result's tables when it is asked for. For one person, they take longer than the search."""

    problem: SearchProblem
    batch: Batch
    covers: str
    reasons: Reasons
    chosen_reasons: Ints
    """For each applicant, positions in `reasons`, filled up with -1."""
    pieces: Sequence[Outcomes]
    """The main advice first. Each has a row for each applicant."""

    def advice(self) -> pd.DataFrame:
        return self._advice(np.arange(len(self.batch.rows)), self.pieces[0], self._changes, self.batch.faults)

    def counterfactuals(self) -> pd.DataFrame:
        return _led_by([self.batch.ids], self._advised, self._changes.rows_after())

    def applicants(self) -> pd.DataFrame:
        schema = self.problem.schema
        kept = dict.fromkeys([*self.problem.settings.groups, *schema.required])
        unread = [self.batch.table[name] for name in kept if name not in schema.names]
        return _led_by([self.batch.ids, *unread], self._advised, self.batch.rows.take(self._advised).frame())

    def alternatives(self) -> pd.DataFrame:
        indices, numbers, outcomes, changes = self._alternatives
        table = self._advice(indices, outcomes, changes, {})
        table.insert(1, "alternative", numbers)
        return table

    def alternative_counterfactuals(self) -> pd.DataFrame:
        indices, _, _, changes = self._alternatives
        return _led_by([self.batch.ids], indices, changes.rows_after())

    def groups(self) -> pd.DataFrame:
        return columns_of(self.batch.table, self.problem.settings.groups)

    def changes(self) -> pd.DataFrame:
        return self._changes.as_values(self._advised)

    @cached_property
    def _advised(self) -> Ints:
        return np.flatnonzero(self.pieces[0].has_advice)

    @cached_property
    def _changes(self) -> Changes:
        return self._changes_of(np.arange(len(self.batch.rows)), self.pieces[0])

    @cached_property
    def _alternatives(self) -> tuple[Ints, Ints, Outcomes, Changes]:
        """Whose each further piece of advice is, its number, and what it says. They come person by person."""
        indices, numbers = np.nonzero(np.column_stack([piece.has_advice for piece in self.pieces])[:, 1:])
        outcomes = Outcomes.picked(self.pieces, numbers + 1, indices)
        return indices, numbers + 1, outcomes, self._changes_of(indices, outcomes)

    def _changes_of(self, indices: Ints, outcomes: Outcomes) -> Changes:
        """For those of `indices` who have advice. `outcomes` follows `indices` row for row."""
        has_advice = outcomes.has_advice
        row_bounds = row_bounds_for(self.problem.action_set, self.batch.rows.take(indices[has_advice]))
        return Changes.of(row_bounds, outcomes.points[has_advice], outcomes.low[has_advice], outcomes.high[has_advice])

    def _advice(self, indices: Ints, outcomes: Outcomes, changes: Changes, faults: dict[int, str]) -> pd.DataFrame:
        """The advice table for `indices`, whom `outcomes` and `faults` follow row for row."""
        advised = np.flatnonzero(outcomes.has_advice)
        listed = cheapest_listed = _change_lists(changes, advised, len(indices))
        is_other = differs(outcomes.cheapest_points[advised], outcomes.points[advised]).any(axis=1, keepdims=True)
        if is_other.any():
            # Ranges are sought only around the advice itself.
            low, high = (np.where(is_other, np.nan, ends[advised]) for ends in (outcomes.low, outcomes.high))
            cheapest = Changes.of(changes.row_bounds, outcomes.cheapest_points[advised], low, high)
            cheapest_listed = _change_lists(cheapest, advised, len(indices))
        wording = DETAILS | (PLAUSIBLE_DETAILS if self.problem.settings.plausible else {})
        details = outcomes.status.copy()
        details[list(faults)] = len(Status) + np.arange(len(faults))
        reasons = self.chosen_reasons[indices]
        reason_counts = (reasons >= 0).sum(axis=1)
        reasons = pa.array(reasons[reasons >= 0])
        columns = {
            self.batch.ids.name: self.batch.ids.array.take(indices),
            "status": text_column(_STATUS_NAMES.take(outcomes.status)),
            "detail": _text([*(wording.get(status, "") for status in Status), *faults.values()], details),
            "score": self.batch.scores[indices],
            "advised_score": outcomes.advised_score,
            "cost": outcomes.cost,
            "cheapest_cost": outcomes.cheapest_cost,
            "proved": outcomes.proved,
            "invalidation_bound": outcomes.bound,
            "promise_holds_in_range": outcomes.holds_in_range,
            "covers": _text([None, self.covers], outcomes.has_advice.astype(np.int64)),
            "changes": listed,
            "cheapest_changes": cheapest_listed,
            "reasons": _lists(reason_counts, pa.array(self.reasons.texts, pa.string()).take(reasons)),
            "reason_codes": _lists(reason_counts, pa.array(self.reasons.codes, pa.string()).take(reasons)),
        }
        return pd.DataFrame(columns, copy=False)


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
