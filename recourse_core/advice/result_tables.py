"""From outcomes to the tables that users read."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recourse_core.actions.row_bounds import RowBounds, row_bounds_for
from recourse_core.advice.outcomes import Outcomes, Status
from recourse_core.advice.result import Result
from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows, differs
from recourse_core.data.schema import spelling
from recourse_core.search.task import Problem

TEXT = pd.api.types.pandas_dtype("str")
DETAILS = {
    Status.FRAGILE: "valid today, but no allowed change that was found meets the promise",
    Status.IMPOSSIBLE: "no allowed change is accepted",
    Status.NOT_FOUND: "the search found no allowed change that is accepted",
}


@dataclass(frozen=True)
class ResultTables:
    problem: Problem
    rows: Rows
    ids: pd.Series
    groups: pd.DataFrame
    covers: str

    def result(self, scores: Floats, faults: dict[int, str], reasons: Ints, pieces: Sequence[Outcomes]) -> Result:
        everyone = np.arange(len(scores))
        advised = np.flatnonzero(pieces[0].has_advice)
        advice, counterfactuals = self._tables(everyone, pieces[0], scores, reasons, faults)
        # Person by person, then piece by piece.
        indices, number = np.nonzero(np.column_stack([piece.has_advice for piece in pieces])[:, 1:])
        if len(indices):
            fields = zip(*(vars(piece).values() for piece in pieces), strict=True)
            others = Outcomes(*(np.stack(arrays)[number + 1, indices] for arrays in fields))
            alternatives, their_rows = self._tables(indices, others, scores[indices], reasons[indices], {})
        else:
            alternatives = advice.iloc[:0]
            their_rows = counterfactuals.iloc[:0]
        alternatives.insert(1, "alternative", number + 1)
        groups = [self.groups[name] for name in self.groups if name not in self.problem.schema.names]
        applicants = _led_by([self.ids, *groups], advised, self.rows.take(advised).frame())
        return Result(advice, counterfactuals, applicants, alternatives, their_rows, self.groups)

    def _tables(
        self, indices: Ints, outcomes: Outcomes, scores: Floats, reasons: Ints, faults: dict[int, str]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The advice table for `indices`, whom the other arguments follow row for row, and the counterfactuals."""
        action_set = self.problem.action_set
        has = np.flatnonzero(outcomes.has_advice)
        row_bounds = row_bounds_for(action_set, self.rows.take(indices[has]))
        changes, counterfactuals = self._changes(row_bounds, outcomes.points[has], has, len(indices))
        cheapest_changes = changes
        if differs(outcomes.cheapest_points[has], outcomes.points[has]).any():
            cheapest_changes = self._changes(row_bounds, outcomes.cheapest_points[has], has, len(indices))[0]
        details = outcomes.status.copy()
        details[list(faults)] = len(Status) + np.arange(len(faults))
        words = [
            self.problem.settings.reasons.get(column.name, str(column.name)) for column in action_set.schema.columns
        ]
        columns = {
            self.ids.name: self.ids.array.take(indices),
            "status": _text([status.name.lower() for status in Status], outcomes.status),
            "detail": _text([*(DETAILS.get(status, "") for status in Status), *faults.values()], details),
            "score": scores,
            "advised_score": outcomes.advised_score,
            "cost": outcomes.cost,
            "cheapest_cost": outcomes.cheapest_cost,
            "proved": outcomes.proved,
            "invalidation_bound": outcomes.bound,
            "covers": _text([None, self.covers], outcomes.has_advice.astype(np.int64)),
            "changes": changes,
            "cheapest_changes": cheapest_changes,
            "reasons": _lists((reasons >= 0).sum(axis=1), pa.array(words, pa.string()).take(reasons[reasons >= 0])),
        }
        return pd.DataFrame(columns, copy=False), _led_by([self.ids], indices[has], counterfactuals)

    def _changes(self, row_bounds: RowBounds, chosen: Floats, has: Ints, count: int) -> tuple[Any, pd.DataFrame]:
        """A column of `count` lists, filled at `has`; and those people's rows after the change."""
        action_set = self.problem.action_set
        rows = row_bounds.rows
        everyone = np.arange(len(row_bounds))
        completed = row_bounds.complete(everyone, chosen)[0]
        after = rows.changed(everyone, action_set.touched, completed)
        before = rows.values[:, action_set.touched]
        is_changed = differs(completed, before)
        olds = [pa.array([], pa.string())]
        news = [pa.array([], pa.string())]
        for at, position in enumerate(action_set.touched):
            column = action_set.schema.columns[position]
            indices = np.flatnonzero(is_changed[:, at])
            if not len(indices):
                continue
            if column.members:
                levels = pa.array([*map(spelling, column.levels), "(none)"])
                olds.append(levels.take(before[indices, at].astype(int)))
                news.append(levels.take(completed[indices, at].astype(int)))
            else:
                olds.append(_as_text(rows.source[column.name].array.take(rows.positions[indices])))
                news.append(_as_text(after[column.name].array.take(indices)))
        people, columns = np.nonzero(is_changed)
        # The texts stand column by column, and the lists want them person by person.
        order = (np.cumsum(is_changed.T.ravel()) - 1).reshape(is_changed.T.shape)[columns, people]
        is_chosen = np.zeros(is_changed.shape, dtype=bool)
        is_chosen[:, : chosen.shape[1]] = differs(chosen, before[:, : chosen.shape[1]])
        names = pa.array(
            [str(action_set.schema.columns[position].name) for position in action_set.touched], pa.string()
        )
        fields = [
            names.take(columns),
            *(pa.concat_arrays(texts).take(order) for texts in (olds, news)),
            pa.array(~is_chosen[people, columns]),
        ]
        lengths = np.bincount(has[people], minlength=count)
        return _lists(lengths, pa.StructArray.from_arrays(fields, ["column", "from", "to", "follows"])), after


def _led_by(leaders: Sequence[pd.Series], indices: Ints, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with these rows of `leaders` in front, in place of any column of the same name."""
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for leader in reversed(leaders):
            if leader.name in frame:
                del frame[leader.name]
            frame.insert(0, leader.name, pd.Series(leader.array.take(indices), dtype=leader.dtype, copy=False))
    return frame


def _as_text(values: Any) -> pa.Array:
    if values.dtype.kind not in "iufb":
        values = pd.array(values.astype(str), dtype="str")
    array = pa.array(values).cast(pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _text(words: Sequence[str | None], codes: Ints) -> Any:
    return pd.arrays.ArrowStringArray(pa.array(words, pa.large_string()).take(codes), dtype=TEXT)


def _lists(lengths: Ints, items: pa.Array) -> Any:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pd.arrays.ArrowExtensionArray(pa.ListArray.from_arrays(offsets, items))
