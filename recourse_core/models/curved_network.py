"""A network behind curves or bins, such as a quantile transform: each feature of a number is one more column to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Column, Schema
from recourse_core.models.additive import Additive
from recourse_core.models.curves import additive_of
from recourse_core.models.features import FeatureMap
from recourse_core.models.network import Dense, Network, NetworkSurface
from recourse_core.models.structure import Stage

# A feature's slope is taken over this share of its number's spread to each side. That is wide enough to see past
# the steps that repeated values leave in a quantile transform.
SLOPE_SPAN = 0.02


@dataclass(frozen=True)
class CurvedNetwork:
    network: Network
    schema: Schema
    """What `network` reads: the table's own columns, and then a number for each feature that is curved or binned."""
    sources: Ints
    """The column that each of those features follows."""
    ranks: Ints
    """Its place among that column's features."""
    curves: Sequence[Additive]
    """For each rank. A column's gain is the value of its feature of that rank, less the reference row's."""
    is_smooth: bool
    """False where the features are bins, which have no slope to follow."""

    @property
    def margin(self) -> float:
        return max(self.network.margin, *(curve.margin for curve in self.curves))

    def rescaled(self, scale: float, shift: float) -> "CurvedNetwork":
        return replace(self, network=self.network.rescaled(scale, shift))

    def feature_values(self, feature: int, values: Floats) -> Floats:
        return self.curves[self.ranks[feature]].gain(self.sources[feature], values)

    def around(self, rows: Rows) -> "CurvedSurface":
        added = [self.feature_values(feature, rows.values[:, source]) for feature, source in enumerate(self.sources)]
        widened = replace(rows, schema=self.schema, values=np.column_stack([rows.values, *added]))
        return CurvedSurface(self, self.network.around(widened))


@dataclass(frozen=True)
class CurvedSurface:
    scorer: CurvedNetwork
    inner: NetworkSurface

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        all_columns, all_points, is_scorable = self._widened(columns, points)
        return np.where(is_scorable, self.inner.logits(indices, all_columns, all_points), np.nan)

    def linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        all_columns, all_points, is_scorable = self._widened(columns, points)
        logits, all_slopes = self.inner.linearised(indices, all_columns, all_points)
        schema = self.scorer.schema
        first_entries = np.cumsum([0, *(max(len(schema.columns[column].levels), 1) for column in columns)])
        slopes = all_slopes[:, : first_entries[-1]].copy()
        # By the chain rule, each feature adds to the slope of its number.
        for entry, (feature, at) in enumerate(self._followers(columns), first_entries[-1]):
            span = SLOPE_SPAN * schema.spreads[columns[at]]
            rise = np.diff(self.scorer.feature_values(feature, points[:, at, None] + [-span, span]))[:, 0]
            slopes[:, first_entries[at]] += all_slopes[:, entry] * np.nan_to_num(rise) / (2 * span)
        return np.where(is_scorable, logits, np.nan), slopes

    def _followers(self, columns: Ints) -> list[tuple[int, int]]:
        """Each feature that follows one of `columns`, with that column's place among them."""
        return [(feature, at) for feature, at in np.argwhere(self.scorer.sources[:, None] == columns).tolist()]

    def _widened(self, columns: Ints, points: Floats) -> tuple[Ints, Floats, Bools]:
        """`columns` and `points` with the features that follow them, and which points have all those features."""
        followers = self._followers(columns)
        first_added = len(self.scorer.schema.columns) - len(self.scorer.sources)
        added_columns = np.array([first_added + feature for feature, _ in followers], dtype=np.int64)
        added = np.empty((len(points), len(followers)))
        for place, (feature, at) in enumerate(followers):
            added[:, place] = self.scorer.feature_values(feature, points[:, at])
        return np.append(columns, added_columns), np.hstack([points, added]), np.isfinite(added.sum(axis=1))


def curved_network(head: Dense, stage: Stage, features: FeatureMap) -> CurvedNetwork:
    """`head` on the table's own columns. It reads the features of `stage`."""
    schema = features.schema
    owners = {feature: amount.column for feature, amount in enumerate(stage.amounts) if amount is not None}
    with_slopes = set(owners.values())
    for column in stage.bins:
        moves = features.moves(stage.bin_features(column, features)[1]).any(axis=0)
        owners |= dict.fromkeys(np.flatnonzero(moves).tolist(), column)
    added = np.array(sorted(owners))
    sources = np.array([owners[feature] for feature in added])
    ranks = np.array([np.count_nonzero(sources[:at] == source) for at, source in enumerate(sources)])
    curves = [
        additive_of(np.isin(np.arange(len(features.base)), added[ranks == rank]) * 1.0, 0.0, stage, features)
        for rank in range(ranks.max() + 1)
    ]

    # The table's own columns keep their levels and their flags for gaps. Each added column has a slope of 1 on its
    # feature, and is missing only where the model cannot score.
    own_effects = features.effects.copy()
    own_effects[:, added] = 0
    added_effects = np.full((len(added), 2, len(features.base)), np.nan)
    added_effects[:, 0] = np.eye(len(features.base))[added]
    numbers = tuple(Column(f"feature {feature}", is_number=True) for feature in added)
    widened = Schema((*schema.columns, *numbers), schema.names)
    effects = np.vstack([own_effects, added_effects.reshape(-1, len(features.base))])
    network = head.on_slots(widened, features.base, effects)
    return CurvedNetwork(network, widened, sources, ranks, curves, is_smooth=with_slopes >= set(stage.bins))
