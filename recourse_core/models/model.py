"""The user's own model, on raw values: the judge of all advice, and the black box when it cannot be converted."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Adapter, Cutoff, column_key
from recourse_core.models.calls import Caller, first_line
from recourse_core.models.decision import Decision, own_decision
from recourse_core.models.features import feature_map
from recourse_core.models.labels import favourable_outputs, is_among, listed, names_labels
from recourse_core.models.releases import blaming_release, release_notes
from recourse_core.models.sample import Sample
from recourse_core.models.scorer import SINGLE_PRECISION_MARGIN, Scorer, logit, logits_of, sigmoid

__all__ = ["AGREEMENT", "Model", "Sample", "bind", "names_labels"]

CALL_CELLS = 2_000_000
# A converted model may differ from the original by this much in score.
AGREEMENT = 2e-4
USUAL_THRESHOLD = 0.5


@dataclass(frozen=True)
class Model:
    caller: Caller
    decision: Decision
    margin: float
    sample_scores: Floats
    is_binary: bool
    _admitted: dict[int, bool] = field(default_factory=dict)
    is_smooth = False

    @property
    def adapter(self) -> Adapter:
        return self.caller.adapter

    @property
    def sample(self) -> Sample:
        return self.caller.sample

    @property
    def output(self) -> int:
        """The column of the adapter's probabilities that is favourable; the first, if several are."""
        return self.decision.outputs[0]

    @property
    def threshold(self) -> float:
        """The least score that this model accepts: the job's `threshold`, or else the model's own."""
        return self.decision.threshold

    @property
    def acceptance(self) -> Acceptance:
        return Acceptance(self.decision.threshold)

    def agrees(self, logits: Floats, scores: Floats) -> Bools:
        """Whether a converted model's log-odds stand for these real scores."""
        return np.abs(sigmoid(logits) - scores) <= AGREEMENT

    def judged_at(self, threshold: float | None) -> "Model":
        """The same model under another job's `threshold`, or by its own decision."""
        if threshold == self.sample.threshold:
            return self
        return bind(self.adapter, replace(self.sample, threshold=threshold), self.caller.role)

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the model was read, in sentences."""
        notes = [*release_notes(self.adapter.model), *self.adapter.notes]
        favourable = self.sample.favourable
        outcomes = self.sample.labels if self.is_binary else self.adapter.classes or self.sample.labels
        if len(outcomes) > 2:
            others = sorted((each for each in outcomes if not is_among(each, favourable)), key=str)
            notes.append(f"Only {listed(favourable)} counts as favourable. Not listed, so refused: {listed(others)}.")
        if self.decision.by_likeliest_class:
            notes.append(
                "The predicted class decides. The score is f / (f + u), where f and u are the probabilities of the "
                "likeliest favourable and unfavourable classes."
            )
        if self.decision.always_asks:
            notes.append(
                f"The model's `predict` decides. Where it disagrees with a threshold of {self.threshold:g}, the score "
                "is moved to its side of that."
            )
        return notes

    def scores(self, frame: pd.DataFrame) -> Floats:
        """Scores for rows of the job's columns, which reach `threshold` exactly where the model accepts.

        A score is P(favourable), but see `Decision`. NaN for a row that the model fails on.
        """
        size = max(1, CALL_CELLS // frame.shape[1])
        parts = [self._isolating(frame.iloc[start : start + size]) for start in range(0, len(frame), size)]
        return np.concatenate([np.empty(0), *parts])

    def advice_scores(self, frame: pd.DataFrame) -> Floats:
        """`scores`, but below the threshold too where the model's other reading refuses."""
        scores = self.scores(frame)
        if self._other_reading is None:
            return scores
        others = self._other_reading.scores(frame)
        return np.where(others > self.threshold, scores, np.minimum(scores, others))

    @cached_property
    def _other_reading(self) -> "Model | None":
        other = self.adapter.other_reading
        return None if other is None else replace(self, caller=Caller.of(other, self.sample, self.caller.role))

    def _call(self, frame: pd.DataFrame) -> Floats:
        return self.caller.scores(self.decision, frame)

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
        faults = dict(faults)
        oddities = {}
        for position, column in enumerate(rows.schema.columns):
            values = rows.values[:, position]
            last = rows.schema.first_slots[position + 1] - 1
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
            return f"the model fails on this row: {first_line(error)}"
        return "the model gives this row no score between 0 and 1"

    def around(self, rows: Rows) -> "BlackBoxSurface":
        return BlackBoxSurface(self, rows)

    @cached_property
    def scorer(self) -> Scorer:
        """The converted model if it scores the sample like this one, or else this one as a black box."""
        if not self.is_binary:
            return self
        is_scored = np.isfinite(self.sample_scores)
        try:
            with warnings.catch_warnings(action="ignore"):
                transform, head = self.adapter.parts(self.caller.table(self.sample.rows.source[is_scored]))
                features = feature_map(lambda frame: transform(self.caller.arranged(frame)), self.sample.probes)
                converted = (head if self.output else head.flipped()).onto(features)
                scores = sigmoid(logits_of(converted, self.sample.rows))
        except Exception:
            # Whatever the libraries raise on being probed, the black box still gives right advice.
            return self
        return converted if (np.abs(scores - self.sample_scores) <= AGREEMENT)[is_scored].all() else self

    def is_exact_for(self, rows: Rows) -> Bools:
        """Whether `scorer` is known to decide as the model does, wherever each person moves. Proofs rest on this."""
        is_exact = np.full(len(rows), self._converts_exactly)
        for position, column in enumerate(rows.schema.columns):
            if not column.is_number and column.name not in self.adapter.ignored:
                # One probe stands for every level that `train` lacks, but the model may know some of them.
                is_exact &= rows.values[:, position] != len(column.levels)
        return is_exact

    @cached_property
    def _converts_exactly(self) -> bool:
        if self.scorer is self or self.decision.always_asks:
            return False
        amounts = {column_key(column.name) for column in self.sample.rows.schema.columns if column.is_number}
        names = self.adapter.columns or self.caller.names
        with blaming_release(self.adapter.model):
            return self.adapter.converts_exactly([column_key(name) in amounts for name in names])


@dataclass(frozen=True)
class BlackBoxSurface:
    model: Model
    rows: Rows

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        size = max(1, CALL_CELLS // len(self.rows.schema.names))
        scores = np.empty(len(indices))
        for start in range(0, len(indices), size):
            part = slice(start, start + size)
            scores[part] = self.model.advice_scores(self.rows.changed(indices[part], columns, points[part]))
        return logit(scores)


def bind(adapter: Adapter, sample: Sample, role: str = "model") -> Model:
    """The model tried on the sample, with its favourable outputs and its decision found. `role` names it in errors."""
    with blaming_release(adapter.model):
        caller = Caller.of(adapter, sample, role)
        probabilities = caller.checked_probabilities(sample.rows)
        outputs = favourable_outputs(adapter, sample, probabilities, caller.checked_probabilities, role)
        is_scored = np.isfinite(probabilities).all(axis=1)
        known = probabilities[is_scored]
        is_binary = known.shape[1] == 2
        scores = np.full(len(probabilities), np.nan)
        if sample.threshold is not None or (is_binary and adapter.cutoff is None):
            decision = Decision(outputs, sample.threshold or USUAL_THRESHOLD)
            scores[is_scored] = decision.plain_scores(known)
        else:
            is_accepted = caller.checked_decisions(outputs, sample.rows.source[is_scored], known)
            decision = own_decision(outputs, adapter.cutoff or Cutoff(), known, is_accepted)
            scores[is_scored] = decision.scores(known, lambda rows: is_accepted[rows])
    if not sample.todays_outputs:
        caller = replace(caller, sample=replace(sample, todays_classes=adapter.classes, todays_outputs=outputs))
    is_single = adapter.is_single or bool((known[:, -1].astype(np.float32) == known[:, -1]).all())
    # Scores such as votes are exact in any precision, so that rounding costs nothing.
    is_exact = bool((known[:, -1] * 1024 % 1 == 0).all())
    return Model(caller, decision, SINGLE_PRECISION_MARGIN if is_single and not is_exact else 0.0, scores, is_binary)


def _oddity(rows: Rows, row: int, position: int) -> str:
    column = rows.schema.columns[position]
    if np.isnan(rows.values[row, position]):
        return f"{column.name}: the value is missing (NaN), and the model cannot score that"
    value = "no column set" if column.members else rows.source[column.name].iloc[rows.positions[row]]
    return f"{column.name}: the model does not know {str(value)!r}"
