"""How far each column holds a person's log-odds below those of a comparison group.

For an additive model that is exact: the group's mean points in the column, minus the person's. Where columns interact,
it is the mean of two changes: giving the person the group's values, and giving the group the person's value. That is
the Shapley value against the group as long as columns interact only in pairs, for a few scores a column.
"""

from dataclasses import dataclass, replace

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.models.network import NetworkSurface
from recourse_core.models.scorer import Scorer, Surface, factual_logits, logits_of

# Each typical value costs one score for every refused person, so a column is summed up by only a few.
TYPICAL_NUMBERS = 3
TYPICAL_LEVELS = 6
# A column's mean effect is tabulated once: on this many of the group's rows, at this many quantiles.
BACKGROUND_ROWS = 16
GRID_QUANTILES = 48
# An effect that differs between rows by less than this, in log-odds, is additive up to single-precision rounding.
ADDITIVE_TOLERANCE = 1e-4
# Where shortfalls are estimates anyway, the group's means are taken over this many rows.
ESTIMATED_MEAN_ROWS = 500


@dataclass(frozen=True)
class ColumnReference:
    """What is kept of the comparison group for one column."""

    typical: Floats
    shares: Floats
    """The share of the group that each typical value stands for."""
    grid: Floats
    losses: Floats
    """The log-odds that the group loses by taking each value of `grid`. Empty for an additive model."""


@dataclass(frozen=True)
class Shortfalls:
    """Measures people against the group's typical values. It holds no row of the group."""

    columns: list[ColumnReference]
    is_additive: bool

    @classmethod
    def fit(cls, scorer: Scorer, group: Rows, train: Rows) -> "Shortfalls":
        background = evenly_spaced(group, BACKGROUND_ROWS)
        # An interaction may show only among the refused, so rows from the whole table help to tell if there is one.
        samples = [(rows, scorer.around(rows)) for rows in (background, evenly_spaced(train, BACKGROUND_ROWS))]
        columns = []
        is_additive = True
        for position in range(len(train.schema.columns)):
            typical, shares = _typical_values(group, position)
            grid = np.union1d(typical, _grid(train, position))
            logits = np.vstack(
                [
                    _logits_with(surface, np.arange(len(rows)), position, grid)
                    for rows, surface in samples[: 1 + is_additive]
                ]
            )
            losses = (logits[:, np.searchsorted(grid, typical)] @ shares)[:, None] - logits
            is_additive &= not (np.ptp(losses, axis=0) > ADDITIVE_TOLERANCE).any()
            columns.append(ColumnReference(typical, shares, grid, losses[: len(background)].mean(axis=0)))
        if is_additive:
            # Any one value will do, since `means` takes the difference from the group's mean out again.
            nothing = np.empty(0)
            columns = [ColumnReference(each.typical[:1], np.ones(1), nothing, nothing) for each in columns]
        return cls(columns, is_additive)

    def means(self, scorer: Scorer, group: Rows) -> Floats:
        """What to subtract from `of`, so that this group's own mean shortfall is zero in every column."""
        rows = group if self.is_additive else evenly_spaced(group, ESTIMATED_MEAN_ROWS)
        return self.of(scorer, scorer.around(rows), np.arange(len(rows)), rows).mean(axis=0)

    def of(self, scorer: Scorer, surface: Surface, people: Ints, rows: Rows) -> Floats:
        """A row for each person and a column for each of the schema's. `people` are the rows' indices in `surface`."""
        factual = factual_logits(surface, people)
        shortfalls = np.zeros(rows.values.shape, order="F")
        for position, column in enumerate(self.columns):
            if not len(column.typical):
                continue
            values = rows.values[:, position]
            logits = _logits_with(surface, people, position, column.typical)
            if len(gaps := np.flatnonzero(np.isnan(values))):
                logits[gaps] = _logits_when_filled(scorer, rows.take(gaps), position, column.typical)
            gains = logits @ column.shares - factual
            if len(column.grid):
                losses = np.interp(values, column.grid, column.losses)
                is_tabulated = ~np.isnan(losses)
                if not rows.schema.columns[position].is_number:
                    is_tabulated &= np.isin(values, column.grid)
                gains = np.where(is_tabulated, (gains + losses) / 2, gains)
            shortfalls[:, position] = gains
        return np.nan_to_num(shortfalls, copy=False)


def evenly_spaced(rows: Rows, most: int) -> Rows:
    return rows.take(np.unique(np.linspace(0, len(rows) - 1, most).astype(int)))


def _known_values(rows: Rows, position: int) -> Floats:
    """Numbers are rounded as people write them, so that no cell of `train` is kept exactly. Free text gives none."""
    column = rows.schema.columns[position]
    values = rows.values[:, position]
    values = values[~np.isnan(values)]
    if column.is_number:
        return column.written(values)
    return values if column.levels else np.empty(0)


def _typical_values(group: Rows, position: int) -> tuple[Floats, Floats]:
    """Values that the group really has, and the share that each stands for."""
    values = _known_values(group, position)
    distinct, counts = np.unique(values, return_counts=True)
    if group.schema.columns[position].is_number and len(distinct) > TYPICAL_NUMBERS:
        middles = (np.arange(TYPICAL_NUMBERS) + 0.5) / TYPICAL_NUMBERS
        distinct, counts = np.unique(np.quantile(values, middles, method="inverted_cdf"), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:TYPICAL_LEVELS]
    return distinct[commonest], counts[commonest] / counts[commonest].sum()


def _grid(train: Rows, position: int) -> Floats:
    values = _known_values(train, position)
    distinct = np.unique(values)
    if len(distinct) <= GRID_QUANTILES or not train.schema.columns[position].is_number:
        return distinct
    # Quantiles of the distinct values too, or a column that is mostly zero would have its grid there.
    levels = np.linspace(0, 1, GRID_QUANTILES // 2)
    return np.union1d(*(np.quantile(each, levels, method="inverted_cdf") for each in (values, distinct)))


def _logits_with(surface: Surface, people: Ints, position: int, values: Floats) -> Floats:
    """Each person's log-odds with each of the values in one column."""
    if isinstance(surface, NetworkSurface) and (found := surface.logits_with(people, position, values)) is not None:
        return found
    points = np.tile(values, len(people))[:, None]
    logits = surface.logits(np.repeat(people, len(values)), np.array([position]), points)
    return logits.reshape(len(people), len(values))


def _logits_when_filled(scorer: Scorer, rows: Rows, position: int, values: Floats) -> Floats:
    """The same for people whose value is missing. A surface never fills a gap, since advice must not."""
    people = np.repeat(np.arange(len(rows)), len(values))
    points = np.tile(values, len(rows))
    filled = rows.values[people]
    filled[:, position] = points
    source = rows.changed(people, np.array([position]), points[:, None])
    return logits_of(scorer, replace(rows, values=filled, source=source, positions=np.arange(len(people)))).reshape(
        len(rows), len(values)
    )
