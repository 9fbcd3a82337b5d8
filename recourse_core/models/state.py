"""A bound model without the user's object and without anybody's row, for a saved adviser."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.data.rows import Rows, encode, in_types_of
from recourse_core.data.schema import Column
from recourse_core.errors import InputError
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Cutoff, adapt
from recourse_core.models.calls import Caller, first_line
from recourse_core.models.conversion import Conversion
from recourse_core.models.decision import Decision
from recourse_core.models.model import Model
from recourse_core.models.sample import CHECK_ROWS, Sample
from recourse_core.models.screening import screen

# One model's probabilities differ by less than this between machines, even in single precision.
SCORE_TOLERANCE = 1e-5


class ModelChanged(InputError):
    """A model works, but is not the one that was saved."""

    @property
    def role(self) -> str:
        """The model's key in the job, with which the message begins."""
        return str(self).partition(":")[0]


@dataclass(frozen=True)
class ModelState:
    """All that `bind` found, so that a model can be restored with no `train` and no second conversion."""

    sample: Sample
    """Its rows are made up from the columns' ranges and levels."""
    scores: Floats
    """The model's scores for those rows, by which it is recognised.

    A model that checks its columns against each other may score none of them. Only its file's hash then identifies it.
    """
    cutoff: Cutoff | None
    """The model's own threshold, which can change while its scores do not."""
    decision: Decision | None
    acceptance: Acceptance
    margin: float
    conversion: Conversion
    notes: list[str]

    @classmethod
    def of(cls, model: Model) -> "ModelState":
        sample, scores = _made_up_sample(model)
        return cls(
            sample=sample,
            scores=scores,
            cutoff=model.adapter.cutoff,
            decision=model.decision,
            acceptance=model.acceptance,
            margin=model.margin,
            conversion=model.conversion,
            notes=model.notes,
        )

    @property
    def can_recognise(self) -> bool:
        """Whether `confirm` can tell another model by its scores."""
        return bool(np.isfinite(self.scores).any())

    def restore(self, user_model: Any, role: str = "model", device: str = "cpu") -> Model:
        """The bound model, around `user_model`. Raises InputError if that is not the model that was saved."""
        caller = Caller.of(adapt(user_model).on(device), self.sample, role)
        notes = list(self.notes)
        model = Model(caller, self.decision, self.acceptance, self.margin, self.scores, self.conversion, notes)
        self.confirm(model)
        return model

    def confirm(self, model: Model) -> None:
        """Raises InputError unless `model` scores and decides as it did when this state was taken."""
        role = model.caller.role
        if self.sample.threshold is None and model.adapter.cutoff != self.cutoff:
            raise ModelChanged(f"{role}: its own threshold is not what it was when the adviser was prepared")
        if not self.can_recognise:
            return
        is_scored = np.isfinite(self.scores)
        try:
            scores = model.caller.scores(self.decision, self.sample.rows.source[is_scored])
        except Exception as error:
            raise InputError(f"{role}: it fails on rows that it scored before: {first_line(error)}") from error
        tolerance = (SCORE_TOLERANCE + self.margin * self.acceptance.is_amount) * self.acceptance.spread
        if not np.allclose(scores, self.scores[is_scored], rtol=0, atol=tolerance):
            raise ModelChanged(f"{role}: it gives other scores for the same rows than when the adviser was prepared")


def _made_up_sample(model: Model) -> tuple[Sample, Floats]:
    """A sample that holds no row of `train`, and the model's scores for it."""
    real = model.sample
    schema = real.rows.schema
    random = np.random.default_rng(0)
    count = max(CHECK_ROWS, *(len(column.levels) for column in schema.columns))
    points = np.column_stack([_made_up_values(column, count, random) for column in schema.columns])
    frame = real.probes.reference.changed(np.zeros(count, dtype=int), np.arange(len(schema.columns)), points)
    gaps = [
        schema.first_slots[position + 1] - 1 for position, column in enumerate(schema.columns) if column.has_missing
    ]
    frame = pd.concat([frame, real.probes.odd(np.array(gaps, dtype=int))], ignore_index=True) if gaps else frame
    reference = real.probes.reference.frame()

    # Free text and dates have no levels to draw from, and the reference row has one person's own.
    free = [column.name for column in schema.columns if not column.is_number and not column.levels]
    stand_ins = {name: _stand_in(real.rows.source[name]) for name in free}
    rows = _encoded(frame.assign(**stand_ins), real)
    scores = screen(model, rows, {})[0]
    if np.isnan(scores).all():
        # The model only takes values that it knows, such as postcodes. The commonest says least about anyone.
        stand_ins = {name: real.rows.source[name].value_counts(dropna=False).index[0] for name in free}
        rows = _encoded(frame.assign(**stand_ins), real)
        scores = screen(model, rows, {})[0]

    like = real.probes.like.take([])  # an empty slice still holds the rows that it was cut from
    probes = replace(real.probes, reference=_encoded(reference.assign(**stand_ins), real), like=like)
    return replace(real, rows=rows, probes=probes, train=rows, is_favourable=None, train_is_favourable=None), scores


def _made_up_values(column: Column, count: int, random: np.random.Generator) -> Floats:
    """Every level of a category, or numbers around the mean with the range's ends and the codes. NaN leaves a cell."""
    if not column.is_number:
        return random.permutation(count) % len(column.levels) if column.levels else np.full(count, np.nan)
    values = np.clip(random.normal(column.mean, column.spread, count), column.low, column.high)
    values = np.rint(values) if column.whole else values
    special = [column.low, column.high, *column.codes][:count]
    values[random.choice(count, len(special), replace=False)] = special
    return values


def _stand_in(cells: pd.Series) -> Any:
    if pd.api.types.is_datetime64_any_dtype(cells):
        return cells.mean().normalize() if cells.notna().any() else pd.NaT
    return "text"


def _encoded(frame: pd.DataFrame, real: Sample) -> Rows:
    schema = real.rows.schema
    return encode(schema, in_types_of(frame, real.probes.like, schema))[0]
