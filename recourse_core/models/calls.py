"""Calling a model on the job's rows, in the types and column order that it was trained on."""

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


@dataclass(frozen=True)
class Caller:
    adapter: Adapter
    sample: Sample
    role: str
    """What errors call the model."""
    names: tuple[str, ...]
    """The job's columns that this model reads, in its order. Another version's need not be today's."""

    @classmethod
    def of(cls, adapter: Adapter, sample: Sample, role: str) -> "Caller":
        schema = sample.rows.schema
        names = schema.names
        if adapter.columns is not None and tuple(adapter.columns) != names:
            spelt = {column_key(name): name for name in names} | {name: name for name in names}
            if lacking := [name for name in adapter.columns if name not in spelt and name not in adapter.ignored]:
                raise InputError(f"{role}: it reads the column {lacking[0]!r}, which today's model does not")
            names = tuple(spelt[name] for name in adapter.columns if name in spelt)
        adapter.learn_levels(schema, sample.probes.like[list(names)])
        return cls(adapter, sample, role, names)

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

    def scores(self, decision: Decision, frame: pd.DataFrame) -> Floats:
        probabilities = self._probabilities(frame)
        return decision.scores(
            probabilities, lambda rows: self._accepts(decision.outputs, frame.iloc[rows], probabilities[rows])
        )

    def _probabilities(self, frame: pd.DataFrame) -> Floats:
        found = self.adapter.predict(self.table(frame))
        if found.ndim not in (1, 2) or len(found) != len(frame):
            raise InputError(
                f"{self.role}: it should give one probability a row, but gives shape {found.shape} "
                f"for {len(frame)} rows"
            )
        found = found.reshape(len(frame), -1).astype(float)
        return np.column_stack([1 - found[:, 0], found[:, 0]]) if found.shape[1] == 1 else found

    def _accepts(self, outputs: tuple[int, ...], frame: pd.DataFrame, probabilities: Floats) -> Bools:
        if self.adapter.cutoff is None:
            return np.isin(probabilities.argmax(axis=1), outputs)
        predicted = np.asarray(self.adapter.decide(self.table(frame))).reshape(len(frame))
        codes, labels = pd.factorize(predicted, use_na_sentinel=False)
        return np.array([self._is_favourable(label, outputs, probabilities.shape[1]) for label in labels.tolist()])[
            codes
        ]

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
        try:
            probabilities = self._probabilities(rows.frame())
        except InputError:
            raise
        except Exception as error:
            complaint = f"{self.role}: it cannot score the table: {first_line(error)}"
            probabilities = self._on_complete_rows(rows, complaint)
        known = probabilities[np.isfinite(probabilities).all(axis=1)]
        if not len(known) or known.min() < 0 or known.max() > 1:
            span = f"from {known[:, -1].min():g} to {known[:, -1].max():g}" if len(known) else "that are all missing"
            raise InputError(f"{self.role}: it should give probabilities, but gives values {span}")
        return probabilities

    def _on_complete_rows(self, rows: Rows, complaint: str) -> Floats:
        """A model may have learnt from the complete rows of `train` alone."""
        complete = np.flatnonzero(~np.isnan(rows.values).any(axis=1))
        try:
            found = self._probabilities(rows.take(complete).frame())
        except Exception as error:
            raise InputError(complaint) from error
        probabilities = np.full((len(rows), found.shape[1]), np.nan)
        probabilities[complete] = found
        return probabilities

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
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
