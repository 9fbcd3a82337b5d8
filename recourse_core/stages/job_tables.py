"""Reading the labelled tables that a job names."""

from typing import Any

import numpy as np
import pandas as pd

from recourse_core.data.tables import read_table
from recourse_core.job import Job, Settings
from recourse_core.models.adapter import adapt

HELD_OUT_SHARE = 0.2


def read_job_tables(job: Job, model: Any) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """`train`, the rows held out of it where the job names no applicants, and `recent`."""
    names = [*(() if isinstance(model, str) else adapt(model).columns or ()), *job_names(job)]
    train, held_out = read_table(job.train, job.csv, names=names), None
    if job.applicants is None:
        order = np.random.default_rng(job.seed).permutation(len(train))
        is_held = order < HELD_OUT_SHARE * len(train)
        train, held_out = (train[part].reset_index(drop=True) for part in (~is_held, is_held))
    like = train.drop(columns=job.id or [], errors="ignore")
    recent = read_table(job.recent, job.csv, like, names) if job.recent else None
    return train, held_out, recent


def job_names(settings: Settings) -> list[str]:
    """The table's columns as the job spells them."""
    rules = settings.rules
    names = [settings.target, settings.id, settings.time, settings.slices, *(settings.columns or ()), *settings.groups]
    names += [settings.sample_weight, *settings.actions, *settings.reasons, *rules.derived]
    names += [name for link in rules.linked for name in (link.column, link.moves)]
    names += [name for members in rules.one_hot.values() for name in members]
    return [name for name in dict.fromkeys(names) if name and name not in rules.one_hot]
