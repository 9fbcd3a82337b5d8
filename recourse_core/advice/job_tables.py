"""Reading the tables that a job names, each column as the model takes it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recourse_core.actions.job_schema import formula_columns
from recourse_core.data.expected import Expected
from recourse_core.data.kinds import loosely
from recourse_core.data.tables import read_chunks, read_table, written_levels
from recourse_core.errors import InputError
from recourse_core.job import Job, Settings
from recourse_core.job.csv import Role
from recourse_core.models.adapter import adapt
from recourse_core.models.levels import probed_levels, stored_levels
from recourse_core.models.trained import TrainedModel

if TYPE_CHECKING:
    from recourse_core.advice.plan import Plan

# The usual test split. It leaves most rows to learn from.
HELD_OUT_SHARE = 0.2


def read_job_tables(job: Job, model: Any) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """`train`, the rows held out of it where the job names no applicants, and `recent`."""
    with _hints_for("train"):
        train, expected = _read_train(job, model)
    recent = None
    if job.recent:
        with _hints_for("recent"):
            recent = read_table(job.recent, job.csv.of("recent"), replace(expected, like=_like(train, model)))
    if job.applicants is not None:
        return train, None, recent
    is_held = np.random.default_rng(job.seed).permutation(len(train)) < HELD_OUT_SHARE * len(train)
    return train[~is_held].reset_index(drop=True), train[is_held].reset_index(drop=True), recent


def applicant_chunks(job: Job, plan: "Plan") -> Iterator[pd.DataFrame]:
    """The job's applicants, some at a time and always in the same types. There is at least one chunk."""
    if job.applicants is None:
        yield plan.held_out
        return
    with _hints_for("applicants"):
        yield from read_chunks(job.applicants, job.csv.of("applicants"), expected_of_applicants(plan))


def expected_of_applicants(plan: "Plan") -> Expected:
    """What the applicants' table must hold: the job's columns, typed and spelt as `train` has them."""
    like = _like(plan.train, plan.problem.model.adapter.model)
    labels = [name for name in plan.names if name == plan.settings.id or name not in like]
    return Expected(plan.names, {name: like[name] for name in plan.names if name in like}, plan.names, labels)


def _read_train(job: Job, model: Any) -> tuple[pd.DataFrame, Expected]:
    """`train`, read a second time if probing the model shows that it spells some levels otherwise."""
    options = job.csv.of("train")
    named = [] if isinstance(model, str) else list(adapt(model).columns or ())
    ignored = adapt(model).ignored if named else ()
    needed = [name for name in named if name not in ignored] or job.columns
    like = {name: levels.as_series() for name, levels in stored_levels(model).items()}
    expected = _expected_of_train(job, needed)
    expected = replace(expected, names=[*expected.names, *named], like=like)
    if isinstance(model, str | TrainedModel):
        # A model that is trained here learns from this very reading, so percentages may stand as they are.
        options = options.model_copy(update={"percent": options.percent or "points"})
        return read_table(job.train, options, expected), expected
    train = read_table(job.train, options, expected)
    if probed := _probed(job, model, train, expected):
        train = read_table(job.train, options, replace(expected, like=like | probed))
    return train, expected


def _expected_of_train(job: Job, model_columns: list[str] | None) -> Expected:
    names = [*(model_columns or ()), *job_names(job)]
    labels = [job.id, None if job.time in (model_columns or ()) else job.time]
    return Expected(names, used=None if model_columns is None else names, labels=[name for name in labels if name])


def _probed(job: Job, model: Any, train: pd.DataFrame, expected: Expected) -> dict[str, pd.Series]:
    """Levels for the columns of which the model stores none, but whose cells it takes otherwise than they were read."""
    adapter = adapt(model)
    options = job.csv.of("train")
    bookkeeping = (job.target, job.id, job.time, job.sample_weight)
    columns = adapter.columns or job.columns or [name for name in train if name not in bookkeeping]
    if not set(columns) <= set(train):
        return {}  # the plan's own check names the column
    words = [name for name in columns if train[name].dtype == "str" and name not in (*expected.like, *adapter.ignored)]
    rows = train[list(columns)]
    rows = rows.iloc[rows.isna().sum(axis=1).argsort(kind="stable")]  # some models refuse a missing value
    like = {}
    for name, written in written_levels(job.train, options, expected, words).items():
        known = probed_levels(adapter.predict, rows, name, written, doubts_none=options.missing is None)
        if known and isinstance(known[0], int):
            like[name] = pd.Series(known)
        elif known:
            replaced = set(map(loosely, known))
            others = [
                level for level in train[name].dropna().unique() if level in written or loosely(level) not in replaced
            ]
            like[name] = pd.Series([*known, *others])
    return like


def _like(train: pd.DataFrame, model: Any) -> dict[str, pd.Series]:
    """The columns of `train`, with any words that only the model knows."""
    like = {str(name): column for name, column in train.items()}
    for name, levels in stored_levels(model).items():
        if name in like and like[name].dtype == "str":
            like[name] = pd.concat([like[name].drop_duplicates().astype(object), levels.as_series()])
    return like


@contextmanager
def _hints_for(role: Role) -> Iterator[None]:
    """Makes a message suggest a key for this table alone, where the job's other tables may be saved in other ways."""
    try:
        yield
    except InputError as error:
        hint = r"`csv: (\{(?:encoding|separator|decimal|sheet): [^`]*\})`"
        raise InputError(re.sub(hint, rf"`csv: {{{role}: \1}}`", str(error))) from error


def job_names(settings: Settings) -> list[str]:
    """The table's columns as the job spells them."""
    rules = settings.rules
    names = [settings.target, settings.id, settings.time, settings.slices, *(settings.columns or ()), *settings.groups]
    names += [settings.sample_weight, *settings.actions, *rules.derived]
    names += [name for name in settings.reasons if name not in settings.policy]
    names += [name for link in rules.linked for name in (link.column, link.moves)]
    names += [*settings.categories, *(settings.codes if isinstance(settings.codes, dict) else ())]
    names += [name for _, name in formula_columns(settings)]
    names += [name for members in rules.one_hot.values() for name in members]
    return [name for name in dict.fromkeys(names) if name and name not in rules.one_hot]
