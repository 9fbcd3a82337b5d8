"""Refits: today's recipe, fitted on other rows."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows, encode
from recourse_core.errors import InputError
from recourse_core.models.adapter import FitData
from recourse_core.models.devices import torch_device
from recourse_core.models.labels import names_labels
from recourse_core.models.model import bind
from recourse_core.models.scorer import Scorer, logits_of
from recourse_core.models.trained import TrainedModel
from recourse_core.models.training import Draw, train_heads
from recourse_core.search.task import TIE, Problem, SearchTask

# On fewer rows than this, a fit says more about its accidents than about the recipe.
MIN_ROWS = 30
RefitFunction = Callable[[pd.DataFrame, int], Any]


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

    def followed_by(self, other: "Labelled") -> "Labelled":
        table = pd.concat([self.table, other.table], join="inner", ignore_index=True)
        return Labelled(table, encode(self.rows.schema, table)[0], np.concatenate([self.labels, other.labels]))

    @property
    def is_enough(self) -> bool:
        return len(self) >= MIN_ROWS and 2 <= self.labels.sum() <= len(self) - 2

    @cached_property
    def classes(self) -> list[tuple[Ints, Ints]]:
        """For the outcome and for each category: every row's code, and how many rows have each code."""
        columns = self.rows.schema.columns
        cells = [self.labels, *(self.rows.values[:, at] for at, column in enumerate(columns) if column.levels)]
        codes = [np.nan_to_num(each.astype(float) + 1).astype(np.int64) for each in cells]
        return [(each, np.bincount(each)) for each in codes]


@dataclass(frozen=True)
class Refit:
    """A model, and the log-odds from which it accepts. A tuned threshold differs from one refit to the next."""

    scorer: Scorer
    threshold: float

    def refuses(self, rows: Rows) -> Bools:
        return ~(logits_of(self.scorer, rows) >= self.threshold - TIE)

    def task(self, problem: Problem, rows: Rows) -> SearchTask:
        """The task of getting these people accepted by this model."""
        task = problem.task(rows, self.scorer)
        return task.aiming(task.targets + (self.threshold - problem.threshold_logit))


def sample_weights(table: pd.DataFrame, column: str | None, role: str = "train") -> Floats | None:
    if column is None:
        return None
    if column not in table:
        raise InputError(f"sample_weight: `{role}` has no column {column!r}")
    weights = pd.to_numeric(table[column], errors="coerce").to_numpy(float, na_value=np.nan)
    if len(odd := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(f"sample_weight: {column!r} is no number of 0 or more in row {odd[0] + 1} of `{role}`")
    return weights


@dataclass(frozen=True)
class Refitter:
    """Fits today's recipe again: through the job's function, by training here, or from the model's own parameters."""

    problem: Problem
    function: RefitFunction | None

    @property
    def trained(self) -> TrainedModel | None:
        model = self.problem.model.adapter.model
        return model if isinstance(model, TrainedModel) and self.function is None else None

    @property
    def is_possible(self) -> bool:
        return self.function is not None or self.trained is not None or self.problem.model.adapter.can_refit

    @property
    def is_stacked(self) -> bool:
        """Whether many refits train together for little more than the price of one."""
        return self.trained is not None and self.trained.kind != "boosted"

    @property
    def today(self) -> Refit:
        return Refit(self.problem.model.scorer, self.problem.threshold_logit)

    def refits(self, pool: Labelled, draws: Sequence[Draw]) -> list[Refit]:
        if self.trained is None:
            return [self.bound(model, "refit") for model in self.models(pool, draws)]
        models = list(self.models(pool, draws))
        if not models:
            return []
        folder = models[0].folder()  # which serves them all, since they differ only in their heads
        return [Refit(folder.folded(model.head), self.problem.threshold_logit) for model in models]

    def bound(self, model: Any, role: str) -> Refit:
        """Another fitted model, checked against the job's table. `role` names it in errors."""
        today = self.problem.model
        # Where today's model could not be converted, trying again for every refit would take longer than fitting it.
        is_black_box = role == "refit" and today.conversion.scorer is None
        found = bind(today.adapter.for_another(model).on(self._device), today.sample, role, converts=not is_black_box)
        return Refit(found.scorer, found.acceptance.threshold_logit)

    def models(self, pool: Labelled, draws: Sequence[Draw]) -> Iterator[Any]:
        """The refits as the user would hold them."""
        weights = sample_weights(pool.table, self.problem.settings.sample_weight)
        if (trained := self.trained) is not None:
            schema = self.problem.schema
            data = pool.rows.values, pool.labels
            heads = train_heads(trained.kind, trained.training, schema, data, draws, self._device, weights)
            yield from (TrainedModel(schema, head, trained.kind, trained.training) for head in heads)
            return
        with threadpool_limits(1):
            models = [self._fitted(pool, draw, weights) for draw in draws]
        yield from models

    @property
    def _device(self) -> str:
        return torch_device(self.problem.settings.device)

    def _fitted(self, pool: Labelled, draw: Draw, weights: Floats | None) -> Any:
        try:
            if self.function is not None:
                return self.function(pool.table.take(draw.rows).reset_index(drop=True), draw.seed)
            with warnings.catch_warnings(action="ignore"):
                return self._from_parameters(pool, draw, weights)
        except Exception as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
            if self.function is not None:
                raise InputError(f"refit: the `refit` function failed on {len(draw.rows):,} rows: {cause}") from error
            raise InputError(
                f"refit: the model could not be fitted again from its parameters, on {len(draw.rows):,} rows: {cause}. "
                "Give your own training code as `refit`, a function of rows and a seed that returns a model"
            ) from error

    def _from_parameters(self, pool: Labelled, draw: Draw, weights: Floats | None) -> Any:
        model = self.problem.model
        adapter: Any = model.adapter
        if model.acceptance.is_amount or names_labels(adapter, model.sample):
            targets = pool.table[self.problem.settings.target].take(draw.rows).to_numpy()
        else:
            targets = (pool.labels[draw.rows] == bool(model.output)).astype(int)
        frame = model.caller.table(pool.rows.take(draw.rows).frame())
        data = FitData(frame, targets, None if weights is None else weights[draw.rows], draw.seed)
        if not hasattr(adapter, "given"):
            return adapter.refitted(data)
        from recourse_core.promise.recipes import refitted  # a job without scikit-learn need not import it

        return refitted(adapter.model, replace(data, features=adapter.given(frame)))
