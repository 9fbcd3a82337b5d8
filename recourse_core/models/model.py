"""The user's own model, bound to a job: it scores rows of raw values, and so is the judge of all advice."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.job import Accept
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Adapter
from recourse_core.models.calls import Caller
from recourse_core.models.conversion import AGREEMENT, Conversion, convert
from recourse_core.models.decision import Decision
from recourse_core.models.notes import reading_notes
from recourse_core.models.releases import blaming_release
from recourse_core.models.sample import Sample
from recourse_core.models.scorer import Scorer
from recourse_core.models.tryout import try_out

# The most cells that the user's model is given in one call: 16 MB as floats, before its own preprocessing widens them.
CALL_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Model:
    """Made by `bind`. Nothing in it changes afterwards, so threads may share it if the user's model allows that.

    It is also a `Scorer`, which is how a model is searched as a black box.
    """

    caller: Caller
    decision: Decision | None
    """How its probabilities become one score. None for a model that gives an amount."""
    acceptance: Acceptance
    margin: float
    """The log-odds that the model's own rounding may cost."""
    sample_scores: Floats
    """Its scores for `sample.rows`."""
    conversion: Conversion
    notes: list[str]
    """What the user should know of how the model was read, in sentences."""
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
        return 1 if self.decision is None else self.decision.outputs[0]

    @property
    def threshold(self) -> float:
        """The last score that is accepted: the job's `threshold` or `accept`, or else the model's own."""
        return self.acceptance.threshold

    @property
    def scorer(self) -> Scorer:
        """What searches work on: the converted model, or else this one as a black box."""
        return self if self.conversion.scorer is None else self.conversion.scorer

    def scores(self, frame: pd.DataFrame) -> Floats:
        """Each row's score, in the model's own unit. NaN for a row that the model fails on."""
        return self._scores_by(self.caller, frame)

    def advice_scores(self, frame: pd.DataFrame) -> Floats:
        """`scores`, but refused too where the model has another reading, and that one refuses."""
        scores = self.scores(frame)
        if self.caller.other_reading is None:
            return scores
        others = self._scores_by(self.caller.other_reading, frame)
        sign = self.acceptance.sign
        worse = sign * np.minimum(sign * scores, sign * others)
        return np.where(sign * others > sign * self.threshold, scores, worse)

    def around(self, rows: Rows) -> "BlackBoxSurface":
        return BlackBoxSurface(self, rows)

    def agrees(self, logits: Floats, scores: Floats) -> Bools:
        """Whether a converted model's log-odds stand for these real scores, or at least for their decisions."""
        if not self.conversion.gives_scores:
            beyond = logits - self.acceptance.threshold_logit
            return np.where(self.acceptance.accepts(scores), beyond >= -AGREEMENT, beyond <= AGREEMENT)
        return np.abs(self.acceptance.scores(logits) - scores) <= AGREEMENT * self.acceptance.spread

    def is_exact_for(self, rows: Rows) -> Bools:
        """Whether `scorer` is known to decide as the model does, wherever each person moves. Proofs rest on this."""
        follows_scores = self.decision is None or not self.decision.always_asks
        is_exact = np.full(len(rows), self.conversion.is_exact and follows_scores)
        for position in np.flatnonzero(~rows.schema.is_number).tolist():
            if (column := rows.schema.columns[position]).name not in self.adapter.ignored:
                # One probe stands for every level that `train` lacks, but the model may know some of them.
                is_exact &= rows.values[:, position] != len(column.levels)
        return is_exact

    def judged_at(self, threshold: float | None, accept: Accept | Mapping[str, float | None] | None = None) -> "Model":
        """The same model under another job's `threshold` or `accept`, or with neither, by its own decision."""
        accept = None if accept is None else Accept.model_validate(accept)
        if (threshold, accept) == (self.sample.threshold, self.sample.accept):
            return self
        today = self.sample.today if (accept is None) == (self.sample.accept is None) else None
        return bind(
            self.adapter, replace(self.sample, threshold=threshold, accept=accept, today=today), self.caller.role
        )

    def _scores_by(self, caller: Caller, frame: pd.DataFrame) -> Floats:
        size = max(1, CALL_CELLS // frame.shape[1])
        parts = [self._isolating(caller, frame.iloc[start : start + size]) for start in range(0, len(frame), size)]
        return np.concatenate([np.empty(0), *parts])

    def _isolating(self, caller: Caller, frame: pd.DataFrame, is_whole: bool = True) -> Floats:
        """Halves a batch that the model fails on, until only the rows that cause the failure are left unscored."""
        try:
            return caller.scores(self.decision, frame)
        except MemoryError:
            raise
        except Exception:
            # The user's code may raise anything. `screening` records the cause for each applicant whom it hits.
            if is_whole:
                # If it now fails on a row that it scored before, the fault is not these people's: let it raise.
                scored_before = int(np.isfinite(self.sample_scores).argmax())
                caller.scores(self.decision, self.sample.rows.source.iloc[[scored_before]])
        if len(frame) == 1:
            return np.array([np.nan])
        halves = frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :]
        return np.concatenate([self._isolating(caller, half, is_whole=False) for half in halves])


@dataclass(frozen=True)
class BlackBoxSurface:
    """Log-odds by calling the user's model."""

    model: Model
    rows: Rows

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        size = max(1, CALL_CELLS // len(self.rows.schema.names))
        scores = np.empty(len(indices))
        for start in range(0, len(indices), size):
            part = slice(start, start + size)
            scores[part] = self.model.advice_scores(self.rows.changed(indices[part], columns, points[part]))
        return self.model.acceptance.logits(scores)


def bind(adapter: Adapter, sample: Sample, role: str = "model", converts: bool = True) -> Model:
    """Tries a model on the sample, finds whom it accepts, and converts it.

    Args:
        adapter: The user's model, from `adapt`.
        sample: The job's rows. For a refit or another version, give today's `model.sample`.
        role: What errors call the model.
        converts: False leaves it a black box.
    """
    with blaming_release(adapter.model):
        found = try_out(Caller.of(adapter, sample, role))
        conversion = convert(found) if converts else Conversion(None)
    notes = [*reading_notes(found), *conversion.notes]
    return Model(found.caller, found.decision, found.acceptance, found.margin, found.scores, conversion, notes)
