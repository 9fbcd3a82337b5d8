"""The user's own model, on raw values: the judge of all advice, and the black box when it cannot be opened."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows, in_types_of
from recourse_core.data.schema import spelling
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter
from recourse_core.models.features import Probes, feature_map
from recourse_core.models.scorer import SINGLE_PRECISION_MARGIN, Scorer, logit, logits_of, sigmoid

CHECK_ROWS = 300
CALL_CELLS = 2_000_000
# An opened model may differ from the original by this much in score.
AGREEMENT = 2e-4


@dataclass(frozen=True)
class Sample:
    """Training rows that models are tried on, and the probes that open them."""

    rows: Rows
    probes: Probes
    labels: list[Any]
    """The distinct outcomes of the whole table; empty if it has none."""
    favourable: Any
    is_favourable: Bools | None

    @classmethod
    def of(cls, train: Rows, outcomes: pd.Series | None, favourable: Any) -> "Sample":
        picks = np.unique(np.linspace(0, len(train) - 1, CHECK_ROWS).astype(int))
        rows = Rows(train.schema, train.values[picks], train.take(picks).frame(), np.arange(len(picks)))
        if outcomes is None:
            return cls(rows, Probes.of(rows), [], favourable, None)
        is_favourable = (outcomes.iloc[picks] == favourable).to_numpy(bool)
        return cls(rows, Probes.of(rows), outcomes.unique().tolist(), favourable, is_favourable)


@dataclass(frozen=True)
class Model:
    adapter: Adapter
    sample: Sample
    output: int
    """The column of the adapter's probabilities that is P(favourable)."""
    margin: float
    sample_scores: Floats
    _admitted: dict[int, bool] = field(default_factory=dict)
    is_smooth = False

    def scores(self, frame: pd.DataFrame) -> Floats:
        """P(favourable) for rows of the model's columns. NaN for a row that the model fails on."""
        size = max(1, CALL_CELLS // frame.shape[1])
        parts = [self._isolating(frame.iloc[start : start + size]) for start in range(0, len(frame), size)]
        return np.concatenate([np.empty(0), *parts])

    def _call(self, frame: pd.DataFrame) -> Floats:
        scores = _probabilities(self.adapter, frame, self.sample)[:, self.output].astype(float)
        return np.where((scores >= 0) & (scores <= 1), scores, np.nan)

    def _isolating(self, frame: pd.DataFrame, is_whole: bool = True) -> Floats:
        try:
            return self._call(frame)
        except MemoryError:
            raise
        except Exception:
            if is_whole:
                # If it now fails on a row that it scored before, the fault is not these people's: let it raise.
                self._call(self.sample.rows.source.iloc[[int(np.isfinite(self.sample_scores).argmax())]])
        if len(frame) == 1:
            return np.array([np.nan])
        halves = frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :]
        return np.concatenate([self._isolating(half, is_whole=False) for half in halves])

    def screened(self, rows: Rows, faults: dict[int, str]) -> tuple[Floats, dict[int, str]]:
        """Everyone's score, and `faults` with the reason for each row that has none."""
        faults, oddities = dict(faults), {}
        for position, column in enumerate(rows.schema.columns):
            values, last = rows.values[:, position], rows.schema.first_slots[position + 1] - 1
            is_unseen = values == len(column.levels) if column.levels else np.zeros(0, dtype=bool)
            for slot, is_odd in ((last, np.isnan(values)), (last - 1, is_unseen)):
                if is_odd.any():
                    oddities[slot] = (position, is_odd)
        for slot, (position, is_odd) in oddities.items():
            if not self._admits(slot):
                for row in np.flatnonzero(is_odd).tolist():
                    faults.setdefault(row, _oddity(rows, row, position))
        sound = np.delete(np.arange(len(rows)), list(faults))
        scores = np.full(len(rows), np.nan)
        scores[sound] = self.scores(rows.take(sound).frame())
        for row in sound[np.isnan(scores[sound])].tolist():
            odd = [_oddity(rows, row, position) for position, is_odd in oddities.values() if is_odd[row]]
            faults[row] = odd[0] if odd else self._complaint(rows.take(slice(row, row + 1)).frame())
        return scores, faults

    def _admits(self, slot: int) -> bool:
        """Whether the model scores a missing or unseen value in this slot. Asked once, and not for every row."""
        if slot not in self._admitted:
            frames = self.sample.probes.odd(np.array([slot])), self.sample.probes.reference.frame()
            self._admitted[slot] = bool(np.isfinite(self.scores(frames[0])[0]) or np.isnan(self.scores(frames[1])[0]))
        return self._admitted[slot]

    def _complaint(self, frame: pd.DataFrame) -> str:
        try:
            self._call(frame)
        except Exception as error:
            return f"the model fails on this row: {_first_line(error)}"
        return "the model gives this row no score between 0 and 1"

    def around(self, rows: Rows) -> "BlackBoxSurface":
        return BlackBoxSurface(self, rows)

    @cached_property
    def scorer(self) -> Scorer:
        """The opened model if it scores like this one, or else this one as a black box."""
        try:
            with warnings.catch_warnings(action="ignore"):
                transform, head = self.adapter.parts(self.sample.rows.source[np.isfinite(self.sample_scores)])
                opened = (head if self.output else head.flipped()).onto(feature_map(transform, self.sample.probes))
                scores = sigmoid(logits_of(opened, self.sample.rows))
        except Exception:
            # Whatever the libraries raise on being probed, the black box still gives right advice.
            return self
        return (
            opened
            if (np.abs(scores - self.sample_scores) <= AGREEMENT)[np.isfinite(self.sample_scores)].all()
            else self
        )


@dataclass(frozen=True)
class BlackBoxSurface:
    model: Model
    rows: Rows

    def logits(self, who: Ints, columns: Ints, points: Floats) -> Floats:
        size, scores = max(1, CALL_CELLS // len(self.rows.schema.names)), np.empty(len(who))
        for start in range(0, len(who), size):
            part = slice(start, start + size)
            scores[part] = self.model.scores(self.rows.changed(who[part], columns, points[part]))
        return logit(scores)


def bind(adapter: Adapter, sample: Sample, role: str = "model") -> Model:
    """The model tried on the sample, with its favourable output found. `role` names it in errors."""
    frame = sample.rows.source
    try:
        probabilities = _probabilities(adapter, frame, sample)
    except InputError:
        raise
    except Exception as error:
        probabilities = _on_complete_rows(adapter, sample, f"{role}: it cannot score the table: {_first_line(error)}")
    known = probabilities[np.isfinite(probabilities).all(axis=1)]
    if not len(known) or known.min() < 0 or known.max() > 1:
        span = f"from {known[:, -1].min():g} to {known[:, -1].max():g}" if len(known) else "that are all missing"
        raise InputError(f"{role}: it should give probabilities, but gives values {span}")
    output = _favourable_output(adapter, sample, probabilities, role)
    scores = probabilities[:, output].astype(float)
    is_single = adapter.is_single or bool((known[:, -1].astype(np.float32) == known[:, -1]).all())
    # Scores such as votes are exact in any precision, and a tie with the threshold is then a real acceptance.
    is_exact = bool((known[:, -1] * 1024 % 1 == 0).all())
    return Model(adapter, sample, output, SINGLE_PRECISION_MARGIN if is_single and not is_exact else 0.0, scores)


def _probabilities(adapter: Adapter, frame: pd.DataFrame, sample: Sample) -> Floats:
    typed = in_types_of(frame, sample.probes.like, sample.rows.schema)
    found = adapter.predict(typed.reset_index(drop=True))
    if found.ndim not in (1, 2) or len(found) != len(frame):
        raise InputError(
            f"model: it should give one probability a row, but gives shape {found.shape} for {len(frame)} rows"
        )
    found = found.reshape(len(frame), -1).astype(float)
    return np.column_stack([1 - found[:, 0], found[:, 0]]) if found.shape[1] == 1 else found


def _on_complete_rows(adapter: Adapter, sample: Sample, complaint: str) -> Floats:
    """A model may have learnt from the complete rows of `train` alone."""
    is_complete = ~np.isnan(sample.rows.values).any(axis=1)
    try:
        found = _probabilities(adapter, sample.rows.source[is_complete], sample)
    except Exception as error:
        raise InputError(complaint) from error
    probabilities = np.full((len(sample.rows), found.shape[1]), np.nan)
    probabilities[is_complete] = found
    return probabilities


def _favourable_output(adapter: Adapter, sample: Sample, probabilities: Floats, role: str) -> int:
    if adapter.gives_favourable and probabilities.shape[1] == 2:
        return 1
    if names_labels(adapter, sample):
        return list(adapter.classes or ()).index(find_label(sample.favourable, list(adapter.classes or ()), role))
    if probabilities.shape[1] != 2:
        raise InputError(
            f"{role}: it has {probabilities.shape[1]} outputs, and does not say which is the favourable one"
        )
    if sample.is_favourable is None:
        return int(sample.favourable not in (0, "0"))
    if sample.favourable == 1 and set(sample.labels) <= {0, 1}:
        return 1
    # The labels were recoded for training, and nothing says how, so see which way the scores lean.
    scores = probabilities[:, 1]
    with warnings.catch_warnings(action="ignore"):
        return int(not np.nanmean(scores[sample.is_favourable]) < np.nanmean(scores[~sample.is_favourable]))


def names_labels(adapter: Adapter, sample: Sample) -> bool:
    """Whether the model learnt the table's own labels, and not 0 and 1 in their place."""
    if adapter.classes is None:
        return False
    names = {spelling(label) for label in adapter.classes}
    given = sample.labels or [sample.favourable]
    return list(adapter.classes) != [0, 1] or all(label in (0, 1) or spelling(label) in names for label in given)


def find_label(favourable: Any, labels: list[Any], where: str) -> Any:
    """The label that `favourable` means, whatever type a job file gave it."""
    for same in (lambda label: label == favourable, lambda label: spelling(label) == spelling(favourable)):
        if matches := [label for label in labels if same(label)]:
            return matches[0]
    known = ", ".join(map(repr, labels[:8]))
    if favourable is None:
        raise InputError(f"favourable: say which of {known} is the outcome that people want")
    raise InputError(f"favourable: {favourable!r} is not an outcome of {where}, which has {known}")


def _oddity(rows: Rows, row: int, position: int) -> str:
    column = rows.schema.columns[position]
    if np.isnan(rows.values[row, position]):
        return f"{column.name}: the value is missing (NaN), and the model cannot score that"
    value = "no column set" if column.members else rows.source[column.name].iloc[rows.positions[row]]
    return f"{column.name}: the model does not know {str(value)!r}"


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
