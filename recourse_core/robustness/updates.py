"""Plausible next models: which to fit, on which rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Ints
from recourse_core.data.rows import Rows, in_types_of
from recourse_core.errors import InputError
from recourse_core.models.adapter import adapt
from recourse_core.models.devices import torch_device
from recourse_core.models.features import FeatureMap
from recourse_core.models.forest import Forest
from recourse_core.models.model import bind, names_labels
from recourse_core.models.network import Network
from recourse_core.models.scorer import Scorer
from recourse_core.models.trained import TrainedModel
from recourse_core.models.training import Draw, train_heads
from recourse_core.search.task import Problem

# An ascent steers by the design refits' spread, and so takes more of them than a search that only measures it.
DESIGN_REFITS, STEERING_REFITS = 12, 24
# Built-in models that train as a stack come in orders of this many, and all others in small ones that spread well.
STACKED, SINGLY = 36, 6
MIN_ROWS = 30
MAX_SLICES = 200
Role = Literal["design", "judge", "whole"]
RefitFunction = Callable[[pd.DataFrame, int], Any]


class Resampling(NamedTuple):
    """Draw this share of the rows, with replacement. Repeating them up to the table's size keeps a recipe's penalty and
    epochs what they are on the full table, but would let trees grow leaves that their recipe forbids."""

    share: float
    is_repeated: bool


# A model on fresh rows differs from today's by twice the variance that a plain bootstrap shows, and half the rows
# restore that.
FORESTS = Resampling(0.5, False)
# The search also favours what today's rows overrate, and so other models lost more than was promised at one half.
USUAL, BOOSTERS = Resampling(0.4, True), Resampling(0.4, False)


@dataclass(frozen=True)
class Labelled:
    """Rows to fit on."""

    table: pd.DataFrame
    """Every column as the user gave it, for their `refit` function."""
    rows: Rows
    labels: Bools

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, picks: Ints) -> "Labelled":
        return Labelled(self.table.take(picks), self.rows.take(picks), self.labels[picks])

    @property
    def is_enough(self) -> bool:
        return len(self) >= MIN_ROWS and 2 <= self.labels.sum() <= len(self) - 2


@dataclass(frozen=True)
class RefitOrder:
    """Some refits on one pool of rows. `design` refits shape the ladder, `judge` refits carry the bound, and `whole`
    is one fit on all of the pool."""

    pool: str
    role: Role
    first: int = 0
    count: int = 1

    @property
    def name(self) -> str:
        return f"{self.pool}-{self.role}-{self.first}"


def orders_for(pool: str, designs: int, judges: int, is_stacked: bool) -> Iterator[RefitOrder]:
    size = STACKED if is_stacked else SINGLY
    counts: dict[Role, int] = {"design": designs, "judge": judges}
    for role, count in counts.items():
        yield from (RefitOrder(pool, role, first, min(size, count - first)) for first in range(0, count, size))


def draws_for(order: RefitOrder, pool: Labelled, seed: int, resampling: Resampling = USUAL) -> list[Draw]:
    draws = []
    for number in range(order.first, order.first + order.count):
        random = np.random.default_rng([seed, crc32(f"{order.pool}-{order.role}".encode()), number])
        rows = np.arange(len(pool)) if order.role == "whole" else _resample(pool, random, resampling)
        draws.append(Draw(rows, int(random.integers(2**31 - 1))))
    return draws


def _resample(pool: Labelled, random: np.random.Generator, resampling: Resampling) -> Ints:
    drawn = random.integers(len(pool), size=int(resampling.share * len(pool)))
    drawn = np.resize(drawn, len(pool) // 2 * 2) if resampling.is_repeated else drawn
    # A fit that never sees a rare level or outcome may fail on it, which a retraining on the full table would not.
    values, schema = pool.rows.values, pool.rows.schema
    for cells in (pool.labels, *(values[:, at] for at, column in enumerate(schema.columns) if column.levels)):
        codes = np.nan_to_num(cells.astype(float) + 1).astype(np.int64)
        counts = np.bincount(codes)
        for code in np.flatnonzero((np.bincount(codes[drawn], minlength=len(counts)) == 0) & (counts > 0)):
            drawn = np.append(drawn, random.choice(np.flatnonzero(codes == code)))
    return random.permutation(drawn)


@dataclass(frozen=True)
class Refitter:
    """Fits today's recipe again: through the job's function, by training here, or by cloning."""

    problem: Problem
    function: RefitFunction | None

    @property
    def trained(self) -> TrainedModel | None:
        model = self.problem.model.adapter.model
        return model if isinstance(model, TrainedModel) and self.function is None else None

    @property
    def is_possible(self) -> bool:
        return self.function is not None or self.trained is not None or self.problem.model.adapter.can_clone

    @property
    def is_stacked(self) -> bool:
        return self.trained is not None and self.trained.kind != "boosted"

    @property
    def designs(self) -> int:
        return STEERING_REFITS if isinstance(self.problem.model.scorer, Network) else DESIGN_REFITS

    def draws(self, order: RefitOrder, pool: Labelled) -> list[Draw]:
        scorer, resampling = self.problem.model.scorer, USUAL
        if isinstance(scorer, Forest):
            resampling = FORESTS if scorer.sums_scores else BOOSTERS
        return draws_for(order, pool, self.problem.settings.seed, resampling)

    def models(self, pool: Labelled, draws: Sequence[Draw]) -> Iterator[Any]:
        """The refits as the user would hold them."""
        if (trained := self.trained) is not None:
            schema, data = self.problem.schema, (pool.rows.values, pool.labels)
            heads = train_heads(trained.kind, trained.training, schema, data, draws, self._device)
            yield from (TrainedModel(schema, head, trained.kind, trained.training) for head in heads)
            return
        for draw in draws:
            try:
                yield self._fitted(pool, draw)
            except Exception as error:
                way = "the `refit` function" if self.function else "cloning the model"
                raise InputError(f"refit: {way} failed: {type(error).__name__}: {error}") from error

    def scorers(self, pool: Labelled, draws: Sequence[Draw]) -> list[Scorer]:
        if self.trained is None:
            return [self.scorer_of(model, "refit") for model in self.models(pool, draws)]
        return [model.head.onto(self._features) for model in self.models(pool, draws)]

    @property
    def _device(self) -> str:
        return torch_device(self.problem.settings.device)

    @cached_property
    def _features(self) -> FeatureMap:
        assert self.trained is not None
        return replace(self.trained, schema=self.problem.schema).features

    def scorer_of(self, model: Any, role: str) -> Scorer:
        return bind(adapt(model).on(self._device), self.problem.model.sample, role).scorer

    def _fitted(self, pool: Labelled, draw: Draw) -> Any:
        table = pool.table.take(draw.rows).reset_index(drop=True)
        if self.function is not None:
            return self.function(table, draw.seed)
        model = self.problem.model
        frame = in_types_of(pool.rows.take(draw.rows).frame(), model.sample.probes.like, self.problem.schema)
        labels = table[self.problem.settings.target]
        if not names_labels(model.adapter, model.sample):
            labels = pd.Series(pool.labels[draw.rows] == bool(model.output)).astype(int)
        return model.adapter.cloned(frame, labels, draw.seed)


def slices_of(train: Labelled, column: str) -> list[Labelled]:
    """The rows of each value of `column` that has enough to fit on."""
    codes = pd.factorize(train.table[column], sort=True)[0]
    counts = np.bincount(codes[codes >= 0])
    if (counts >= MIN_ROWS).sum() > MAX_SLICES:
        raise InputError(f"slices: {column!r} has {(counts >= MIN_ROWS).sum():,} values, and the limit is {MAX_SLICES}")
    parts = [train.take(np.flatnonzero(codes == code)) for code in np.flatnonzero(counts >= MIN_ROWS)]
    if not (parts := [part for part in parts if part.is_enough]):
        raise InputError(f"slices: no value of {column!r} has {MIN_ROWS} rows with both outcomes")
    return parts
