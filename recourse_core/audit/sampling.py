"""Choosing whom to audit: everyone is scored, and a random sample of each group's refused is kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from recourse_core.actions.row_bounds import row_bounds_for
from recourse_core.advice.batch import Batch
from recourse_core.advice.plan import Plan
from recourse_core.arrays import Ints
from recourse_core.audit.evidence import EVERYONE, GroupedRows
from recourse_core.data.groups import group_labels
from recourse_core.data.rows import encode
from recourse_core.errors import InputError

# A column with more values than this names places or people, and no longer groups that a review could compare.
MOST_LABELS = 50
# Enough for the test for rigging to find its 60 refused people in a group that is a tenth of the table.
TRAINING_ROWS = 2000

# Names the first key of `_labels`. No column of a table has an empty name.
_ALL = ""

Columns = tuple[str, ...]


@dataclass(frozen=True)
class SampledGroup:
    """One group's counts among all applicants, and its sample."""

    labels: tuple[str, ...]
    applicants: int
    refused: int
    invalid: int
    members: Ints
    """Positions in `People.refused`."""


@dataclass(frozen=True)
class People:
    """The applicants, as the audit keeps them."""

    refused: pd.DataFrame
    """In random order, so the first of any group are a fair sample of it."""
    size: int
    """How many of each group were kept, at most."""
    counts: pd.DataFrame
    """The `applicants`, `refused` and `invalid` of each combination of labels, indexed as `_labels` gives them."""

    @property
    def everyone(self) -> SampledGroup:
        members = np.arange(min(self.size, len(self.refused)))
        applicants, refused, invalid = self.counts.sum().astype(int).tolist()
        return SampledGroup((), applicants, refused, invalid, members)

    def groups(self, columns: Columns) -> list[SampledGroup]:
        """The groups of one column, or of two crossed, the largest first."""
        keys = [_ALL, *columns]
        positions = self.refused.groupby(_labels(self.refused, columns)).indices
        totals = self.counts.groupby(level=keys).sum().sort_values("applicants", ascending=False, kind="stable")
        nobody = np.empty(0, dtype=np.int64)
        return [
            SampledGroup(key[1:], applicants, refused, invalid, positions.get(key, nobody)[: self.size])
            for key, applicants, refused, invalid in totals.itertuples()
        ]


def groupings(groups: Sequence[str]) -> list[Columns]:
    """Each group column alone, and then each two together."""
    names = list(dict.fromkeys(groups))
    return [*combinations(names, 1), *combinations(names, 2)]


def choose_people(plan: Plan, chunks: Iterable[pd.DataFrame], size: int) -> People:
    """Holds one chunk and the sample at a time. There must be at least one chunk, which may be empty."""
    random = np.random.default_rng(plan.settings.seed)
    columns = tuple(dict.fromkeys(plan.settings.groups))
    counts: list[pd.DataFrame] = []
    kept: list[pd.DataFrame] = []
    for chunk in chunks:
        batch = Batch.of_applicants(plan.problem, chunk)
        kinds = pd.DataFrame({"applicants": 1, "refused": batch.is_refused, "invalid": np.isnan(batch.scores)})
        counted = pd.concat([*counts, kinds.groupby(_labels(batch.table, columns)).sum()])
        counts = [counted.groupby(level=[_ALL, *columns]).sum()]
        _check_few_labels(counts[0], columns)

        drawn = batch.table[plan.names].set_axis(random.random(len(chunk)))[batch.is_refused]
        shuffled = pd.concat([*kept, drawn]).sort_index()
        numbered = shuffled.reset_index(drop=True)
        places = [numbered.groupby(_labels(numbered, each)).cumcount() for each in [(), *groupings(columns)]]
        kept = [shuffled[np.min(places, axis=0) < size]]
    return People(kept[0].reset_index(drop=True), size, counts[0])


def _check_few_labels(counts: pd.DataFrame, columns: Columns) -> None:
    for column in columns:
        if counts.index.get_level_values(column).nunique() > MOST_LABELS:
            raise InputError(
                f"groups: an audit compares at most {MOST_LABELS} values of a column, and {column!r} has more"
            )


def _labels(table: pd.DataFrame, columns: Columns) -> list[pd.Series]:
    """Keys to group by. The first is the same for all, so that no columns at all make one group."""
    everyone = pd.Series(np.zeros(len(table), dtype=int), name=_ALL)
    return [everyone, *(group_labels(table[column]).rename(column) for column in columns)]


def rows_to_examine(plan: Plan, refused: pd.DataFrame) -> GroupedRows:
    """For the test for rigging: the sampled applicants, and then training rows, which stand in where those are few."""
    settings = plan.settings
    schema = plan.problem.schema
    names = list(dict.fromkeys([*schema.required, *settings.groups]))
    table = refused
    if set(names) <= set(plan.train.columns):
        extra = plan.train.take(np.random.default_rng(settings.seed).permutation(len(plan.train))[:TRAINING_ROWS])
        # A job may name one table twice, and nobody may both find a shift and confirm it.
        table = pd.concat([refused[names], extra[names]]).drop_duplicates()
    groups = {} if settings.groups else {EVERYONE: np.ones(len(table), dtype=bool)}
    for column in settings.groups:
        labels = group_labels(table[column])
        groups |= {f"{column} = {label}": (labels == label).to_numpy() for label in sorted(set(labels))}
    return GroupedRows(row_bounds_for(plan.problem.action_set, encode(schema, table)[0]), groups)
