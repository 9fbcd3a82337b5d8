"""Models trained here: a schema and a head, stored without pickle."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.data.rows import encode
from recourse_core.data.schema import Column, Schema
from recourse_core.job import Training
from recourse_core.models import storage
from recourse_core.models.adapter import Adapter, Part
from recourse_core.models.features import Probes
from recourse_core.models.folding import Folder
from recourse_core.models.network import Dense
from recourse_core.models.scorer import Scorer, logits_of, sigmoid
from recourse_core.models.structure import Effect, Shape, Stage
from recourse_core.models.trees import Trees


def design(schema: Schema, values: Floats) -> Floats:
    """The features of a linear model or a network, column by column.

    A number is standardised, with a missing one at 0. A category is one-hot. Each is followed by a flag for a missing
    value if training had one.
    """
    widths = [_design_width(column) for column in schema.columns]
    matrix = np.zeros((len(values), sum(widths)))
    first = 0
    for column, cells, width in zip(schema.columns, values.T, widths, strict=True):
        if column.is_number:
            matrix[:, first] = np.nan_to_num((cells - column.mean) / column.spread)
        else:
            known = np.flatnonzero(cells < len(column.levels))
            matrix[known, first + cells[known].astype(int)] = 1
        if column.has_missing:
            matrix[:, first + width - 1] = np.isnan(cells)
        first += width
    return matrix


def design_with_codes(schema: Schema, values: Floats) -> Floats:
    """`design`, with each code at 0 as if it were the mean, and then a flag for each code of each column."""
    amounts = values.copy()
    flags = []
    for position, column in enumerate(schema.columns):
        amounts[column.is_code(values[:, position]), position] = column.mean
        flags += [values[:, position] == code for code in column.codes]
    return np.column_stack([design(schema, amounts), *flags]) if flags else design(schema, values)


def _design_width(column: Column) -> int:
    return (1 if column.is_number else len(column.levels)) + column.has_missing


@dataclass(frozen=True)
class TrainedModel:
    """Trees read the encoded values themselves. A dense head reads `design_with_codes`, or if it has no inputs for
    the flags, as a rigged model has not, `design`."""

    schema: Schema
    head: Dense | Trees
    kind: str
    """`logistic`, `mlp` or `boosted`: with `training`, the recipe of its refits."""
    training: Training

    @property
    def _flags_codes(self) -> bool:
        width = sum(map(_design_width, self.schema.columns))
        return isinstance(self.head, Dense) and len(self.head.weights[0]) > width

    def features(self, frame: pd.DataFrame) -> Floats:
        values = encode(self.schema, frame)[0].values
        if isinstance(self.head, Trees):
            return values
        return design_with_codes(self.schema, values) if self._flags_codes else design(self.schema, values)

    def stage_after(self, table: Stage) -> Stage:
        """The head's features, given the model's columns."""
        effects = []
        flags = []
        for column in self.schema.columns:
            # Of a column's features, only the first can follow a number.
            own = [Effect(None)] * (1 if isinstance(self.head, Trees) else _design_width(column))
            if column.is_number:
                source = self.schema.names.index(column.name)
                codes = column.codes if self._flags_codes else ()
                own[0] = Effect(source, jumps=codes)
                flags += [Effect(source, Shape.FLAT, codes)] * len(codes)
            effects += own
        return table.after(self.features, effects + flags, self.kind)

    @cached_property
    def scorer(self) -> Scorer:
        return self.folder().folded(self.head)

    def folder(self) -> Folder:
        """What puts this head, or another like it, on the columns of the model's own schema."""
        cells: dict[str, list[Any]] = {}
        for column in self.schema.columns:
            first = column.low if column.is_number else column.levels[0]
            if column.members:
                cells |= {name: [float(name == first)] for name in column.members}
            else:
                cells[column.name] = [first]
        probes = Probes.of(encode(self.schema, pd.DataFrame(cells))[0])
        return Folder(self.stage_after(Stage.of_table(probes, lambda frame: frame, self.schema.names)))

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """P(favourable). NaN for a level that training never saw, or a gap in a column that had none."""
        rows, faults = encode(self.schema, frame)
        scores = sigmoid(logits_of(self.scorer, rows))
        for column, cells in zip(self.schema.columns, rows.values.T, strict=True):
            scores[np.isnan(cells) & (not column.has_missing)] = np.nan
            scores[(cells == len(column.levels)) & (not column.is_number)] = np.nan
        scores[list(faults)] = np.nan
        return scores

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """Two columns: P(unfavourable) and P(favourable)."""
        scores = self(frame)
        return np.column_stack([1 - scores, scores])

    def to_bytes(self) -> bytes:
        return storage.to_bytes(self)


class TrainedAdapter(Adapter):
    model: TrainedModel

    def __init__(self, model: TrainedModel) -> None:
        super().__init__(model)
        self.columns = model.schema.names
        self.categories = frozenset(column.name for column in model.schema.columns if not column.is_number)

    @classmethod
    def takes(cls, model: Any) -> bool:
        return isinstance(model, TrainedModel)

    @property
    def name(self) -> str:
        return self.model.kind

    def parts(self, table: Stage) -> list[Part]:
        schema = self.model.schema
        numbers = {column.name for column in schema.columns if column.is_number}
        categories = [at for at, name in enumerate(schema.names) if name not in numbers]
        has_new_number = any(table.amounts[at] for at in categories)
        doubt = "one of its categories is a number in this table" if has_new_number else None
        return [Part(self.model.stage_after(table), [self.model.head], doubt=doubt)]
