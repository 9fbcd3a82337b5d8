"""From a model, its training table and the settings to a checked problem."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.actions.building import build_action_set
from recourse_core.actions.job_schema import formula_columns, job_schema
from recourse_core.advice.target import Target, favourable_of
from recourse_core.data.rows import Rows, encode, with_text_names
from recourse_core.data.schema import Schema
from recourse_core.errors import InputError
from recourse_core.job import Settings
from recourse_core.job.files import suggestion
from recourse_core.job.settings import BUILT_IN_MODELS, Resolved
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Adapter, adapt, column_key
from recourse_core.models.column_order import check_column_order
from recourse_core.models.devices import torch_device
from recourse_core.models.model import bind
from recourse_core.models.sample import Sample
from recourse_core.models.trained import TrainedModel
from recourse_core.models.training import Draw, train_heads
from recourse_core.promise.refits import Labelled, sample_weights
from recourse_core.search.task import Problem


def problem_for(model: Any, train: pd.DataFrame, settings: Settings, unseen: pd.DataFrame | None = None) -> Problem:
    """Checks the model, the table and the settings against each other.

    Args:
        model: The user's model, or the name of one to train here.
        train: The rows that it learnt from.
        settings: The job's.
        unseen: Rows that were held out. A model that is trained here knows their levels too.
    """
    own_names = {str(name): name for name in train.columns if not isinstance(name, str)}
    train = with_text_names(train)
    _check_train(train, settings)
    target = Target.of(train, settings, "train") if settings.target else None

    is_built_in = isinstance(model, str) and model in BUILT_IN_MODELS
    adapter = None if is_built_in else adapt(model).on(torch_device(settings.device))
    names = _model_columns(adapter, train, settings)
    unread = [] if adapter is None else _unread_actions(names, train, settings)
    rows = _training_rows(adapter, [*names, *unread], train, settings, unseen)
    if adapter is not None and adapter.columns is None and settings.columns is None:
        check_column_order(adapter, rows)
    action_set = build_action_set(settings, rows)
    if adapter is None:
        adapter = adapt(_trained(model, train, rows, target, settings))

    favourable = favourable_of(settings) if target is None else target.favourable
    classes = target.outcomes if target is not None and favourable else None
    sample = Sample.of(rows, classes, favourable, settings.threshold, own_names, settings.accept)
    bound = bind(adapter, replace(sample, unread=tuple(unread)))
    _check_promise(settings, bound.acceptance)
    return Problem(
        settings=Resolved.of(settings, bound.threshold),
        model=bound,
        action_set=action_set,
        train=rows,
        labels=None if target is None else target.labels(bound, rows),
    )


def labelled(problem: Problem, table: pd.DataFrame, role: str) -> Labelled:
    """Further rows to refit on. `role` is the table's key in the job."""
    if problem.settings.target is None:
        raise InputError(f"`{role}` needs a `target`")
    require_columns(table, [*problem.schema.required, problem.settings.target], f"`{role}`")
    table = with_text_names(table)
    target = Target.of(table, problem.settings, role)
    rows = _encoded(problem.schema, table, role)
    return Labelled(table, rows, target.labels(problem.model, rows))


def require_columns(table: pd.DataFrame, names: Iterable[str], where: str) -> None:
    table = with_text_names(table)
    repeated = set(table.columns[table.columns.duplicated()])
    for name in names:
        if name not in table.columns:
            raise InputError(f"{where} has no column {name!r}{suggestion(str(name), table.columns)}")
        if name in repeated:
            raise InputError(f"{where} has two columns called {name!r}")


def _check_train(train: pd.DataFrame, settings: Settings) -> None:
    if not len(train):
        raise InputError("train: it has no rows")
    for key in ("target", "time", "slices", "sample_weight"):
        if name := getattr(settings, key):
            require_columns(train, [name], f"{key}: `train`")


def _training_rows(
    adapter: Adapter | None, names: list[str], train: pd.DataFrame, settings: Settings, unseen: pd.DataFrame | None
) -> Rows:
    """`train`, encoded by a schema of the columns in `names`."""
    require_columns(train, names, "the model does not fit the table: `train`")
    coded: dict[str, list[Any]] = {name: [] for name in _coded_columns(adapter, names)}
    coded |= {name: levels for name, action in settings.actions.items() if (levels := action.order or action.values)}
    known = train if unseen is None else pd.concat([train, with_text_names(unseen)])
    return _encoded(job_schema(settings, known, names, coded), train, "train")


def _unread_actions(names: list[str], train: pd.DataFrame, settings: Settings) -> list[str]:
    """Columns that advice may change and a rule reads, though the model does not: debt, behind a model of a ratio."""
    in_rules = {name for _, name in formula_columns(settings)} - {*names, settings.target}
    return [name for name in settings.actions if name in in_rules and name in train.columns]


def _trained(kind: str, train: pd.DataFrame, rows: Rows, target: Target | None, settings: Settings) -> TrainedModel:
    if settings.accept is not None:
        raise InputError(f"accept: `{kind}` gives probabilities, so use `threshold`, or bring a model of your own")
    if target is None or target.is_favourable.all():
        raise InputError("target: training a model takes a `target` column with both outcomes")
    data = rows.values, target.is_favourable
    whole = [Draw(np.arange(len(rows)), settings.seed)]
    weights = sample_weights(train, settings.sample_weight)
    (head,) = train_heads(kind, settings.training, rows.schema, data, whole, torch_device(settings.device), weights)
    return TrainedModel(rows.schema, head, kind, settings.training)


def _check_promise(settings: Settings, acceptance: Acceptance) -> None:
    """The promise's settings that depend on what the model's scores are."""
    if acceptance.is_amount:
        if settings.bound != "conformal":
            raise InputError(f"bound: {settings.bound} is about probabilities, and does not go with `accept`")
    elif settings.tau is not None and settings.bound == "conformal" and acceptance.beyond(settings.tau) > 1:
        raise InputError(
            f"tau: threshold + tau is above 1 at a threshold of {acceptance.threshold:g}; no score can reach it"
        )


def _encoded(schema: Schema, table: pd.DataFrame, role: str) -> Rows:
    rows, faults = encode(schema, table)
    if faults:
        raise InputError(f"{role}: row {min(faults) + 1}: {faults[min(faults)]}")
    return rows


def _coded_columns(adapter: Adapter | None, names: list[str]) -> list[str]:
    """The columns that the model takes as categories, although they may hold numbers."""
    if adapter is None:
        return []
    keys = set(map(column_key, adapter.categories))
    return [name for at, name in enumerate(names) if column_key(name) in keys or at in adapter.category_positions]


def _model_columns(adapter: Adapter | None, train: pd.DataFrame, settings: Settings) -> list[str]:
    """The columns of `train` that the model reads, in its order. `adapter` is None for a model to be trained."""
    bookkeeping = {settings.target, settings.id, settings.time, settings.sample_weight}
    if adapter is not None and adapter.columns is not None:
        by_key = {column_key(name): name for name in train.columns}
        named = [name if name in train.columns else by_key.get(name, name) for name in adapter.columns]
        if settings.columns is not None and (absent := set(named) - set(settings.columns) - adapter.ignored):
            raise InputError(f"columns: the model also reads {min(absent)!r}")
        # A column that the model names and then drops is only kept if applicants can be expected to have it.
        return [
            name for name in named if name not in adapter.ignored or (name not in bookkeeping and name in train.columns)
        ]
    if settings.target in (settings.columns or ()):
        raise InputError(f"columns: {settings.target!r} is the target")
    every = settings.columns or [name for name in train.columns if name not in bookkeeping]
    ungrouped = settings.columns or [name for name in every if name not in settings.groups or name in settings.actions]
    # Columns to report by are left out of a model that is trained here, and of one whose width shows that they were.
    names = ungrouped if adapter is None or adapter.width == len(ungrouped) else every
    if not names:
        raise InputError("train: it has no column for a model to read")
    if adapter is not None and adapter.width not in (None, len(names)) and adapter.classes is not None:
        raise InputError(
            f"the model does not fit the table: it reads {adapter.width} columns, and `train` has {len(every)}; "
            "list the model's `columns`, in its order"
        )
    return list(names)
