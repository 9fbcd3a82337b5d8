"""Calling a model on the job's rows, in the types and column order that it was trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.data.rows import Rows, in_types_of
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter, column_key
from recourse_core.models.decision import Decision
from recourse_core.models.labels import is_among, listed
from recourse_core.models.sample import Sample

AMOUNTS_NEED_ACCEPT = "For points, a price or another amount, say what is accepted, as in `accept: {at_least: 605}`"


@dataclass(frozen=True)
class Caller:
    """Hands the job's rows to one model, and checks the shape of what comes back."""

    adapter: Adapter
    sample: Sample
    role: str
    """What errors call the model."""
    names: tuple[str, ...]
    """The job's columns that this model reads, in its order. Another version's need not be today's."""
    other_reading: "Caller | None" = None
    """For the adapter's `other_reading`."""

    @classmethod
    def of(cls, adapter: Adapter, sample: Sample, role: str) -> "Caller":
        if sample.accept is not None:
            adapter = adapter.for_amounts()
        elif adapter.gives_amounts:
            raise InputError(f"{role}: it gives amounts and no probabilities. {AMOUNTS_NEED_ACCEPT}")
        schema = sample.rows.schema
        names = tuple(name for name in schema.names if name not in sample.unread)
        if adapter.columns is not None and tuple(adapter.columns) != names:
            spelt = {column_key(name): name for name in schema.names} | {name: name for name in schema.names}
            if lacking := [name for name in adapter.columns if name not in spelt and name not in adapter.ignored]:
                raise InputError(f"{role}: it reads the column {lacking[0]!r}, which today's model does not")
            names = tuple(spelt[name] for name in adapter.columns if name in spelt)
        adapter.learn_levels(schema, sample.probes.like[list(names)])
        other = None if adapter.other_reading is None else cls.of(adapter.other_reading, sample, role)
        return cls(adapter, sample, role, names, other)

    def arranged(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The model's columns in its order, under the names that the user's table has."""
        if self.names != self.sample.rows.schema.names:
            frame = frame[list(self.names)]
        if self.sample.own_names and self.adapter.columns is None:
            frame = frame.rename(columns=self.sample.own_names)
        return frame

    def table(self, frame: pd.DataFrame) -> pd.DataFrame:
        """`arranged`, and in the types of `train`."""
        typed = in_types_of(frame, self.sample.probes.like, self.sample.rows.schema)
        return self.arranged(typed.reset_index(drop=True))

    def scores(self, decision: Decision | None, frame: pd.DataFrame) -> Floats:
        """One call of the model, which may raise. Without a `decision`, the score is the amount that it gives."""
        if decision is None:
            return self._amounts(frame)[:, 0]
        probabilities = self._probabilities(frame)
        return decision.scores(
            probabilities, lambda rows: self._accepts(decision.outputs, frame.iloc[rows], probabilities[rows])
        )

    def _outputs(self, frame: pd.DataFrame, wanted: str) -> Floats:
        found = self.adapter.predict(self.table(frame))
        if found.ndim not in (1, 2) or len(found) != len(frame):
            raise InputError(
                f"{self.role}: it should give one {wanted} a row, but gives shape {found.shape} for {len(frame)} rows"
            )
        return found.reshape(len(frame), -1).astype(float)

    def _probabilities(self, frame: pd.DataFrame) -> Floats:
        """A column for each class."""
        found = self._outputs(frame, "probability")
        return np.column_stack([1 - found[:, 0], found[:, 0]]) if found.shape[1] == 1 else found

    def _amounts(self, frame: pd.DataFrame) -> Floats:
        """One column, with NaN for an amount that is not finite."""
        found = self._outputs(frame, "amount")
        if found.shape[1] != 1:
            raise InputError(f"{self.role}: with `accept` it should give one amount a row, but gives {found.shape[1]}")
        return np.where(np.isfinite(found), found, np.nan)

    def _accepts(self, outputs: tuple[int, ...], frame: pd.DataFrame, probabilities: Floats) -> Bools:
        """The model's own decision: its `predict`, or else its likeliest class."""
        if self.adapter.cutoff is None:
            return np.isin(probabilities.argmax(axis=1), outputs)
        predicted = np.asarray(self.adapter.decide(self.table(frame))).reshape(len(frame))
        codes, labels = pd.factorize(predicted, use_na_sentinel=False)
        is_favourable = [self._is_favourable(label, outputs, probabilities.shape[1]) for label in labels.tolist()]
        return np.array(is_favourable)[codes]

    def _is_favourable(self, label: Any, outputs: tuple[int, ...], count: int) -> bool:
        classes = self.adapter.classes
        if classes is None and not set(self.sample.labels) <= {0, 1} and is_among(label, self.sample.labels):
            return is_among(label, self.sample.favourable)
        classes = classes or range(count)
        if not is_among(label, classes):
            raise InputError(
                f"{self.role}: its `predict` gives something other than its classes, {listed(classes)}; "
                "give a `threshold` to decide by its probabilities"
            )
        return is_among(label, [classes[output] for output in outputs])

    def checked_probabilities(self, rows: Rows) -> Floats:
        """For rows of `train`. A model that fails on them, or gives no probabilities, is refused."""
        probabilities = self._on_training_rows(self._probabilities, rows)
        known = probabilities[np.isfinite(probabilities).all(axis=1)]
        if not len(known):
            raise InputError(f"{self.role}: it should give probabilities, but gives values that are all missing")
        if known.min() < 0 or known.max() > 1:
            raise InputError(
                f"{self.role}: it should give probabilities, but gives values from {known[:, -1].min():g} to "
                f"{known[:, -1].max():g}. {AMOUNTS_NEED_ACCEPT}"
            )
        return probabilities

    def checked_amounts(self, rows: Rows) -> Floats:
        """For rows of `train`. A model that fails on them is refused."""
        amounts = self._on_training_rows(self._amounts, rows)[:, 0]
        if np.isnan(amounts).all():
            raise InputError(f"{self.role}: it should give amounts, but gives values that are all missing")
        return amounts

    def _on_training_rows(self, call: Callable[[pd.DataFrame], Floats], rows: Rows) -> Floats:
        try:
            return call(rows.frame())
        except InputError:
            raise
        except Exception as error:
            complaint = f"{self.role}: it cannot score the table: {first_line(error)}"
        # A model may have learnt from the complete rows of `train` alone.
        complete = np.flatnonzero(~np.isnan(rows.values).any(axis=1))
        try:
            found = call(rows.take(complete).frame())
        except Exception as error:
            raise InputError(complaint) from error
        outputs = np.full((len(rows), found.shape[1]), np.nan)
        outputs[complete] = found
        return outputs

    def checked_decisions(self, outputs: tuple[int, ...], frame: pd.DataFrame, probabilities: Floats) -> Bools:
        """Which of these rows of `train` the model itself accepts."""
        try:
            return self._accepts(outputs, frame, probabilities)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.role}: its `predict` fails: {first_line(error)}; give a `threshold` to decide by its "
                "probabilities"
            ) from error


def first_line(error: Exception) -> str:
    """An error's type and the start of its message, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
