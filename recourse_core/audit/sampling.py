"""Choosing whom to audit: everyone is scored, and a random sample of each group's refused is kept."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recourse_core.actions.row_bounds import row_bounds_for
from recourse_core.advice.plan import Plan
from recourse_core.arrays import Bools
from recourse_core.audit.evidence import EVERYONE, Crowd
from recourse_core.data.groups import group_labels
from recourse_core.data.rows import encode
from recourse_core.errors import InputError

MOST_LABELS = 50
TRAINING_ROWS = 2000


@dataclass(frozen=True)
class People:
    refused: pd.DataFrame
    """In random order, so the first of any group are a fair sample of it."""
    size: int
    """How many of each group were kept, at most."""
    counts: Counter[tuple[str, str, str]]
    """Of all applicants, by column, label and `applicants`, `refused` or `invalid`. Everyone has the column ""."""

    def samples(self, column: str) -> dict[str, Bools]:
        """Each label's sample, the largest group first."""
        labels = _labels(self.refused, column)
        names = sorted({label for name, label, _ in self.counts if name == column})
        names.sort(key=lambda label: -self.counts[column, label, "refused"])
        return {name: (members := (labels == name).to_numpy()) & (members.cumsum() <= self.size) for name in names}


def choose_people(plan: Plan, chunks: Iterable[pd.DataFrame], size: int) -> People:
    """Holds one chunk and the sample at a time."""
    random = np.random.default_rng(plan.settings.seed)
    columns = ["", *plan.settings.groups]
    counts: Counter[tuple[str, str, str]] = Counter()
    kept = None
    for chunk in chunks:
        plan.check_applicants(chunk)
        scores = plan.problem.model.screened(*encode(plan.problem.schema, chunk))[0]
        kinds = {
            "applicants": np.ones(len(chunk), bool),
            "refused": scores < plan.settings.threshold,
            "invalid": np.isnan(scores),
        }
        for column in columns:
            labels = _labels(chunk, column)
            for kind, indices in kinds.items():
                counts.update({(column, label, kind): count for label, count in labels[indices].value_counts().items()})
            if len({label for name, label, _ in counts if name == column}) > MOST_LABELS:
                raise InputError(
                    f"groups: an audit compares at most {MOST_LABELS} values of a column, and {column!r} has more"
                )
        drawn = chunk[plan.names].set_axis(random.random(len(chunk)))[kinds["refused"]]
        kept = (drawn if kept is None else pd.concat([kept, drawn])).sort_index()
        places = [(labels := _labels(kept, column)).groupby(labels).cumcount() for column in columns]
        kept = kept[np.min(places, axis=0) < size]
    assert kept is not None
    return People(kept.reset_index(drop=True), size, counts)


def crowd_of(plan: Plan, refused: pd.DataFrame) -> Crowd:
    """The sampled applicants, and after them training rows, which stand in where applicants are few."""
    settings = plan.settings
    schema = plan.problem.schema
    names = list(dict.fromkeys([*schema.names, *settings.groups]))
    table = refused
    if set(names) <= set(plan.train.columns):
        extra = plan.train.take(np.random.default_rng(settings.seed).permutation(len(plan.train))[:TRAINING_ROWS])
        # A job may name one table twice, and nobody may both find a shift and confirm it.
        table = pd.concat([refused[names], extra[names]]).drop_duplicates()
    groups = {} if settings.groups else {EVERYONE: np.ones(len(table), dtype=bool)}
    for column in settings.groups:
        labels = _labels(table, column)
        groups |= {f"{column} = {label}": (labels == label).to_numpy() for label in sorted(set(labels))}
    return Crowd(row_bounds_for(plan.problem.action_set, encode(schema, table)[0]), groups)


def _labels(table: pd.DataFrame, column: str) -> pd.Series:
    return group_labels(table[column]) if column else pd.Series([EVERYONE] * len(table), dtype="str")
