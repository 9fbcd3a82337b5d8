"""What a model's structure shows of its features: which number each one follows, in what shape, and where it breaks.

Agreement with the real model on some rows is no proof, since a step may treat a narrow range of values in its own way.
So each known step says where that can happen. The features' values are never worked out here: they are read from the
real steps, at points between those breaks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.models.crossings import Crossings, Question, crossings
from recourse_core.models.features import CannotConvert, FeatureMap, Probes
from recourse_core.models.reader import Reader, columns_at


class Shape(IntEnum):
    """How a feature follows its input between two breaks. Each shape includes those before it."""

    FLAT = 0
    STRAIGHT = 1
    MONOTONE = 2
    SMOOTH = 3


@dataclass(frozen=True)
class Effect:
    """How one output of a step depends on one of its inputs."""

    source: int | None
    """The input's position. None for an output that depends only on a level, or on whether a value is missing."""
    shape: Shape = Shape.STRAIGHT
    jumps: Sequence[float] | Floats = ()
    """Inputs at which the output may jump, or have a value of its own: the edges of bins, and special codes."""
    kinks: Sequence[float] | Floats = ()
    """Inputs at which the output is continuous, and goes on in another way."""
    is_copy: bool = False

    @classmethod
    def copy_of(cls, source: int) -> "Effect":
        return cls(source, is_copy=True)


@dataclass(frozen=True)
class Amount:
    """A feature that follows one of the schema's numbers."""

    column: int | None
    """None for a linear mix of several columns."""
    shape: Shape = Shape.STRAIGHT
    cuts: Floats = field(default_factory=lambda: np.empty(0))
    """Values of the column, in rising order. The feature keeps its shape from just above one up to the next."""
    is_copy: bool = False
    """Whether it is the column itself."""

    @property
    def is_linear(self) -> bool:
        return self.shape == Shape.STRAIGHT and not len(self.cuts)


@dataclass(frozen=True)
class Stage:
    """The table that some step of a model is given, or gives."""

    probes: Probes
    read: Callable[[pd.DataFrame], Any]
    """Makes that table from rows of the job's columns, by the model's own steps."""
    rows: pd.DataFrame
    """Some rows of `train` that the model can score."""
    amounts: Sequence[Amount | None] = ()
    """One for each feature. None if it depends only on one column's level, its bin, or whether it is missing."""
    bins: Mapping[int, Floats] = field(default_factory=dict)
    """The cuts of each number that has been binned."""
    doubt: str | None = None
    """Why the structure is not known, as a clause that names the step. Then `amounts` and `bins` are empty, and the
    features are assumed to be linear in each number."""
    _bin_features: dict[int, tuple[Floats, Floats, Bools]] = field(default_factory=dict, init=False)

    @classmethod
    def of_table(
        cls, probes: Probes, read: Callable[[pd.DataFrame], Any], names: Sequence[str], rows: pd.DataFrame | None = None
    ) -> "Stage":
        """The first stage: the table that `read` gives, which has the job's columns of these `names`."""
        columns = probes.schema.columns
        numbers = {column.name: Amount(at, is_copy=True) for at, column in enumerate(columns) if column.is_number}
        amounts = [numbers.get(name) for name in names]
        return cls(probes, read, probes.reference.source if rows is None else rows, amounts)

    def example(self) -> Any:
        """The table for one row."""
        return self.read(self.rows.iloc[:1].copy())

    @property
    def is_linear(self) -> bool:
        """Whether every feature is linear in the numbers that it follows."""
        return not self.bins and all(amount is None or amount.is_linear for amount in self.amounts)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.probes, self.read)

    def then(self, step: Callable[[Any], Any]) -> "Stage":
        """The same features, after a step that only changes their type."""
        return replace(self, read=lambda frame: step(self.read(frame)))

    def doubted(self, doubt: str) -> "Stage":
        return replace(self, amounts=(), bins={}, doubt=self.doubt or doubt)

    def picked(self, positions: Sequence[int], pick: Callable[[Any], Any] | None = None) -> "Stage":
        """Only these features. `pick` takes them from the table, if their positions will not do."""
        stage = self.then(pick or (lambda table: columns_at(table, positions)))
        return stage if self.doubt else replace(stage, amounts=[self.amounts[at] for at in positions])

    def side_by_side(self, step: Callable[[Any], Any], branches: Sequence["Stage"]) -> "Stage":
        """What `step` makes of these features, where that is the features of `branches`, in order."""
        if doubt := next((branch.doubt for branch in (self, *branches) if branch.doubt), None):
            return self.then(step).doubted(doubt)
        bins = dict(self.bins)
        for branch in branches:
            bins |= {column: np.union1d(bins.get(column, []), cuts) for column, cuts in branch.bins.items()}
        return replace(self.then(step), amounts=[each for branch in branches for each in branch.amounts], bins=bins)

    def after(self, step: Callable[[Any], Any], effects: Sequence[Effect], name: str) -> "Stage":
        """What `step` makes of these features. It has one effect for each output, and `name` is for the user."""
        if self.doubt:
            return self.then(step)
        try:
            amounts, bins = self._after(effects)
        except CannotConvert as error:
            return self.then(step).doubted(f"{name} {error}")
        return replace(self.then(step), amounts=amounts, bins=bins)

    def _after(self, effects: Sequence[Effect]) -> tuple[list[Amount | None], dict[int, Floats]]:
        sources = [None if effect.source is None else self.amounts[effect.source] for effect in effects]
        # The outputs of one input, such as its bins or its splines, share their breaks.
        thresholds: dict[int, Floats] = {}
        for effect, amount in zip(effects, sources, strict=True):
            if amount is None or effect.source is None:
                continue
            jumps = np.asarray(effect.jumps, dtype=float)
            jumps = jumps[np.isfinite(jumps)]
            # A cut on each side makes the jump's own value a piece, whichever side the step counts it to.
            breaks = np.concatenate([jumps, np.nextafter(jumps, -np.inf), effect.kinks])
            if amount.column is None and (len(breaks) or effect.shape != Shape.STRAIGHT):
                raise CannotConvert("is not linear, and follows a step that mixes columns")
            if len(breaks := breaks[np.isfinite(breaks)]):
                thresholds[effect.source] = np.union1d(thresholds.get(effect.source, []), breaks)
        passed = self.crossings(thresholds)

        amounts: list[Amount | None] = []
        bins = dict(self.bins)
        for effect, amount in zip(effects, sources, strict=True):
            if amount is None or effect.source is None:
                amounts.append(None)
                continue
            cuts = np.union1d(amount.cuts, passed[effect.source].cuts if effect.source in passed else [])
            if effect.shape == Shape.FLAT:
                assert amount.column is not None
                bins[amount.column] = np.union1d(bins.get(amount.column, []), cuts)
                amounts.append(None)
            else:
                shape = max(amount.shape, effect.shape)
                amounts.append(Amount(amount.column, shape, cuts, amount.is_copy and effect.is_copy))
        return amounts, bins

    def crossings(self, thresholds: Mapping[int, Floats], is_nan_below: bool = False) -> dict[int, Crossings]:
        """Where each of these features passes each of its thresholds, in the values of its own column."""
        found = {}
        questions = []
        for feature, levels in thresholds.items():
            amount = self.amounts[feature]
            assert amount is not None and amount.column is not None
            if amount.is_copy:
                found[feature] = Crossings(np.arange(len(levels)), levels, np.ones(len(levels), dtype=bool))
            elif amount.shape > Shape.MONOTONE:
                raise CannotConvert("splits a feature that both rises and falls, such as a spline")
            else:
                questions.append(Question(feature, amount.column, amount.cuts, levels))
        return found | crossings(self.reader, questions, is_nan_below)

    def bin_features(self, column: int, features: FeatureMap) -> tuple[Floats, Floats, Bools]:
        """The ends of a number's bins, a row of features for each bin, and which bins the steps take."""
        if not self._bin_features:
            # Every column in one call of the steps, since each refit is converted too, and a call takes milliseconds.
            every = {position: self.reader.pieces(position, cuts) for position, cuts in self.bins.items()}
            found = features.at_numbers({position: each.middles[~each.is_empty] for position, each in every.items()})
            for position, pieces in every.items():
                table, is_known = found[position]
                # A bin that no value of the column's type falls into goes with the next.
                rows = np.searchsorted(np.flatnonzero(~pieces.is_empty), np.arange(len(pieces.ends)))
                self._bin_features[position] = pieces.ends, table[rows], is_known[rows]
        return self._bin_features[column]
