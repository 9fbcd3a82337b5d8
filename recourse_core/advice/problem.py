"""From a model, its training table and the settings to a checked problem."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.actions.action_set import build_action_set
from recourse_core.data.rows import Rows, encode, with_text_names
from recourse_core.data.schema import Schema, describe
from recourse_core.errors import InputError
from recourse_core.job import Settings
from recourse_core.job.files import suggestion
from recourse_core.job.settings import BUILT_IN_MODELS, Resolved
from recourse_core.models.adapter import Adapter, adapt, column_key
from recourse_core.models.column_order import check_column_order
from recourse_core.models.devices import torch_device
from recourse_core.models.labels import find_labels, is_among
from recourse_core.models.model import bind
from recourse_core.models.sample import Sample
from recourse_core.models.trained import TrainedModel
from recourse_core.models.training import Draw, train_heads
from recourse_core.promise.refits import Labelled, sample_weights
from recourse_core.search.task import Problem


def problem_for(model: Any, train: pd.DataFrame, settings: Settings, unseen: pd.DataFrame | None = None) -> Problem:
    """`model` may be the name of one to train. It then also knows the levels in `unseen`, rows that were held out."""
    if not len(train):
        raise InputError("train: it has no rows")
    own_names = {str(name): name for name in train.columns if not isinstance(name, str)}
    train = with_text_names(train)
    needed = {"target": settings.target, "time": settings.time, "slices": settings.slices}
    needed["sample_weight"] = settings.sample_weight
    for key, name in needed.items():
        require_columns(train, [name] if name else [], f"{key}: `train`")
    outcomes = _outcomes(train, settings, "train") if settings.target else None
    favourable = _favourable(settings)
    if outcomes is not None:
        favourable = find_labels(favourable, outcomes.unique().tolist(), f"{settings.target!r}")
    labels = None if outcomes is None else outcomes.isin(favourable).to_numpy(bool)

    device = torch_device(settings.device)
    adapter = None if isinstance(model, str) and model in BUILT_IN_MODELS else adapt(model).on(device)
    names = _model_columns(adapter, train, settings)
    require_columns(train, names, "the model does not fit the table: `train`")
    coded: dict[str, list[Any]] = {name: [] for name in _coded_columns(adapter, names)}
    coded |= {name: levels for name, action in settings.actions.items() if (levels := action.order or action.values)}
    known = train[names] if unseen is None else pd.concat([train[names], unseen[names]])
    rows = _encoded(describe(known, coded, settings.rules.one_hot), train, "train")
    if adapter is not None and adapter.columns is None and settings.columns is None:
        check_column_order(adapter, rows)
    action_set = build_action_set(settings, rows)
    for name in settings.reasons:
        rows.schema.position(name, "reasons")

    if adapter is None:
        if labels is None or labels.all():
            raise InputError("target: training a model takes a `target` column with both outcomes")
        whole = [Draw(np.arange(len(rows)), settings.seed)]
        weights = sample_weights(train, settings.sample_weight)
        (head,) = train_heads(model, settings.training, rows.schema, (rows.values, labels), whole, device, weights)
        adapter = adapt(TrainedModel(rows.schema, head, model, settings.training))
    bound = bind(adapter, Sample.of(rows, outcomes, favourable, settings.threshold, own_names))
    if settings.tau is not None and settings.bound == "conformal" and bound.threshold + settings.tau > 1:
        raise InputError(
            f"tau: threshold + tau is above 1 at a threshold of {bound.threshold:g}; no score can reach it"
        )
    return Problem(Resolved.of(settings, bound.threshold), rows, labels, bound, action_set)


def labelled(problem: Problem, table: pd.DataFrame, role: str) -> Labelled:
    """Further rows to refit on."""
    target = problem.settings.target
    if target is None:
        raise InputError(f"`{role}` needs a `target`")
    require_columns(table, [*problem.schema.names, target], f"`{role}`")
    outcomes = _outcomes(with_text_names(table), problem.settings, role)
    seen = outcomes.unique().tolist()
    wanted = problem.model.sample.favourable
    # Of several favourable outcomes, these rows need only have one.
    favourable = find_labels([label for label in wanted if is_among(label, seen)] or wanted, seen, f"`{role}`")
    return Labelled(
        with_text_names(table), _encoded(problem.schema, table, role), outcomes.isin(favourable).to_numpy(bool)
    )


def require_columns(table: pd.DataFrame, names: Iterable[str], where: str) -> None:
    table = with_text_names(table)
    repeated = set(table.columns[table.columns.duplicated()])
    for name in names:
        if name not in table.columns:
            raise InputError(f"{where} has no column {name!r}{suggestion(str(name), table.columns)}")
        if name in repeated:
            raise InputError(f"{where} has two columns called {name!r}")


def _outcomes(table: pd.DataFrame, settings: Settings, role: str) -> pd.Series:
    outcomes = table[settings.target]
    if outcomes.hasnans:
        raise InputError(f"target: {settings.target!r} is missing in {int(outcomes.isna().sum()):,} rows of `{role}`")
    return outcomes


def _encoded(schema: Schema, table: pd.DataFrame, role: str) -> Rows:
    rows, faults = encode(schema, table)
    if faults:
        raise InputError(f"{role}: row {min(faults) + 1}: {faults[min(faults)]}")
    return rows


def _favourable(settings: Settings) -> list[Any]:
    if isinstance(settings.favourable, list):
        return settings.favourable
    return [] if settings.favourable is None else [settings.favourable]


def _coded_columns(adapter: Adapter | None, names: list[str]) -> list[str]:
    """The columns that the model takes as categories, although they may hold numbers."""
    if adapter is None:
        return []
    keys = set(map(column_key, adapter.categories))
    return [name for at, name in enumerate(names) if column_key(name) in keys or at in adapter.category_positions]


def _model_columns(adapter: Adapter | None, train: pd.DataFrame, settings: Settings) -> list[str]:
    bookkeeping = {settings.target, settings.id, settings.time, settings.sample_weight}
    if adapter is not None and adapter.columns is not None:
        by_key = {column_key(name): name for name in train.columns}
        named = [name if name in train.columns else by_key.get(name, name) for name in adapter.columns]
        if settings.columns is not None and (absent := set(named) - set(settings.columns) - adapter.ignored):
            raise InputError(f"columns: the model also reads {min(absent)!r}")
        return [
            name for name in named if name not in adapter.ignored or (name not in bookkeeping and name in train.columns)
        ]
    if settings.target in (settings.columns or ()):
        raise InputError(f"columns: {settings.target!r} is the target")
    every = settings.columns or [name for name in train.columns if name not in bookkeeping]
    ungrouped = settings.columns or [name for name in every if name not in settings.groups or name in settings.actions]
    if not ungrouped if adapter is None else not every:
        raise InputError("train: it has no column for a model to read")
    if adapter is None or (adapter.width == len(ungrouped) != len(every)):
        return list(ungrouped)
    if adapter.width not in (None, len(every)) and adapter.classes is not None:
        raise InputError(
            f"the model does not fit the table: it reads {adapter.width} columns, and `train` has {len(every)}; "
            "list the model's `columns`, in its order"
        )
    return list(every)
