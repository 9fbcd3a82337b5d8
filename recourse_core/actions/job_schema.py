"""The schema of a job: the model's columns, their codes, and the columns that only rules and limits read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from recourse_core.actions.parsing import levels_in, names_in
from recourse_core.data.kinds import loosely
from recourse_core.data.schema import Column, Schema, describe, describe_column
from recourse_core.errors import InputError
from recourse_core.job import Settings
from recourse_core.job.files import suggestion


def job_schema(
    settings: Settings, train: pd.DataFrame, names: Sequence[str], categories: Mapping[str, Sequence[Any]]
) -> Schema:
    """The schema of `train` under a job.

    Args:
        settings: The job.
        train: The training table, with all its columns.
        names: The model's columns, in its order.
        categories: The columns that are categories even if they hold numbers, with any levels to add.
    """
    for key, listed in (("categories", settings.categories), ("codes", _coded_columns(settings))):
        for name in listed:
            if name not in train.columns:
                raise InputError(f"{key}: `train` has no column {name!r}{suggestion(name, train.columns)}")
    categories = {**dict.fromkeys(settings.categories, ()), **categories}
    codes = stated_codes(settings, list(train.columns))
    schema = describe(train[list(names)], categories, settings.rules.one_hot, codes)
    extras = {}
    for where, name in formula_columns(settings):
        if name in schema.positions or name in schema.names or name in extras:
            continue
        if name == settings.target:
            raise InputError(f"{where}: {name!r} is the target, which no applicant has yet")
        if name not in train.columns:
            hint = suggestion(name, train.columns) or '; if it is a level, put it in "quotes"'
            raise InputError(f"{where}: `train` has no column {name!r}{hint}")
        if list(train.columns).count(name) > 1:
            raise InputError(f"{where}: `train` has two columns called {name!r}")
        extras[name] = describe_column(name, train[name], categories.get(name), codes.get(name))
    schema = replace(schema, extras=tuple(_with_policy_levels(column, settings) for column in extras.values()))
    for name in _coded_columns(settings):
        if codes[name] and name in schema.by_name and not schema.by_name[name].is_number:
            raise InputError(
                f"codes: {name!r} is a category. Leave a level out of its action's `order` to keep advice away from it"
            )
    return schema


def _with_policy_levels(column: Column, settings: Settings) -> Column:
    """A category with the levels that the policy names. `train` may lack them just because they were knocked out.

    One that differs from a level of `train` only as typing would is left out, to be refused as a slip.
    """
    if column.is_number:
        return column
    known = {loosely(str(level)) for level in column.levels}
    named = [level for text in settings.policy for name, level in levels_in(text, "policy") if name == column.name]
    added = [level for level in dict.fromkeys(named) if loosely(level) not in known]
    return replace(column, levels=(*column.levels, *added))


def _coded_columns(settings: Settings) -> list[str]:
    return list(settings.codes) if isinstance(settings.codes, dict) else []


def stated_codes(settings: Settings, names: Sequence[str]) -> Mapping[str, Sequence[float]]:
    """The codes of those columns for which the job settles them. The others' are guessed."""
    if settings.codes is None:
        return {}
    if isinstance(settings.codes, dict) and settings.codes:
        return settings.codes
    return dict.fromkeys(names, tuple(settings.codes))  # type: ignore[arg-type]


def formula_columns(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each column that one of the job's formulas or rules reads, after the key that it is under."""
    texts = [("policy", text) for text in settings.policy]
    texts += [("rules.require", text) for text in settings.rules.require]
    texts += [(f"rules.derived.{name}", text) for name, text in settings.rules.derived.items()]
    for name, action in settings.actions.items():
        texts += [(f"actions.{name}.{key}", text) for key, text in action.formulas().items()]
    for where, text in texts:
        for name in names_in(text, where):
            yield where, name
