"""How unlike the accepted training rows a point is: the local outlier factor (Breunig and others, 2000).

A point's factor is the density of rows around its neighbours over that around itself. Rows are standardised, and
distances are L1. This is the audit's measure, made quick for many points that differ in a few columns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.errors import InputError
from recourse_core.models.trained import design
from recourse_core.search.task import Problem

# The audit's settings: the factor with 1 to 10 neighbours, among up to 2,000 rows.
NEIGHBOURS = 10
MOST_ROWS = 2_000
# The shares of the accepted rows that count as outliers, under the strict limit and then the audit's own. A search
# seeks out the accidents of its rows: under the audit's limit alone, 15 to 20% of advice was outlying among other
# accepted rows, and under the strict one 7 to 9%. But the strict one leaves many people with no advice.
CONTAMINATIONS = (0.3, 0.1)
# With fewer accepted rows, every point's neighbours are a large part of them, and the factor says little.
LEAST_ROWS = 3 * NEIGHBOURS
# Keeps a density finite, as in scikit-learn.
TINY_DISTANCE = 1e-10


@dataclass(frozen=True)
class AcceptedRows:
    """Training rows that the model and the policy accept. The last axis of each array runs over them."""

    features: NDArray[np.float32]
    """Standardised, a row for each feature."""
    points: Floats
    """A row for each changeable column."""
    radii: Floats
    """In row k - 1, the distance to the k-th nearest other row."""
    densities: Floats
    """In row k - 1, the density with k neighbours."""
    limits: Floats
    """For each of `CONTAMINATIONS`, and each k, the factor above which a point is an outlier."""

    @classmethod
    def of(cls, problem: Problem) -> "AcceptedRows":
        from scipy.spatial.distance import cdist

        values = _accepted_values(problem)
        features = design(problem.schema, values)
        # Equal rows would be infinitely dense.
        distinct = np.random.default_rng(0).permutation(np.unique(features, axis=0, return_index=True)[1])[:MOST_ROWS]
        if len(distinct) < LEAST_ROWS:
            raise InputError(
                f"plausible: the model accepts {len(distinct)} distinct rows of `train`, and it takes {LEAST_ROWS}"
            )
        apart = cdist(features[distinct], features[distinct], "cityblock")
        np.fill_diagonal(apart, np.inf)
        nearest = np.argsort(apart, axis=1, kind="stable")[:, :NEIGHBOURS]
        distances = np.take_along_axis(apart, nearest, axis=1)
        radii = distances.T.copy()
        densities = _densities(radii, nearest, distances)
        return cls(
            features=np.ascontiguousarray(features[distinct].T, dtype=np.float32),
            points=values[distinct][:, problem.action_set.columns].T.copy(),
            radii=radii,
            densities=densities,
            limits=np.quantile(_factors(radii, densities, nearest, distances), 1 - np.array(CONTAMINATIONS), axis=1),
        )

    def as_learned(self) -> dict[str, NDArray[Any]]:
        return {f"accepted {name}": array for name, array in vars(self).items()}

    @classmethod
    def from_learned(cls, learned: Mapping[str, NDArray[Any]]) -> "AcceptedRows":
        return cls(*(learned[f"accepted {field.name}"] for field in fields(cls)))

    def nearest(self, indices: Ints, features: Floats, count: int) -> tuple[Ints, Floats]:
        """The `count` nearest rows to each point, and their distances. `indices` says whose each point is."""
        return _nearest(self.features, indices, features.astype(np.float32), min(count, self.features.shape[1]))

    def are_inliers(self, indices: Ints, features: Floats, limits: Floats) -> Bools:
        """Whether each point is an outlier with none of the numbers of neighbours, by a row of `self.limits`."""
        factors = _factors(self.radii, self.densities, *self.nearest(indices, features, NEIGHBOURS))
        return np.asarray((factors <= limits[:, None]).all(axis=0))


def _accepted_values(problem: Problem) -> Floats:
    # Five times as many are enough unless the model refuses most.
    rows = problem.train.take(np.random.default_rng(0).permutation(len(problem.train))[: 5 * MOST_ROWS])
    is_accepted = problem.model.acceptance.accepts(problem.model.scores(rows.frame()))
    return rows.values[is_accepted & ~problem.action_set.failed_policy(rows).any(axis=1)]


def _densities(radii: Floats, nearest: Ints, distances: Floats) -> Floats:
    """One over the mean distance to the neighbours, each of which counts as at least its own radius away."""
    reach = [np.maximum(distances[:, :k], radii[k - 1, nearest[:, :k]]).mean(axis=1) for k in range(1, NEIGHBOURS + 1)]
    return 1 / (np.array(reach) + TINY_DISTANCE)


def _factors(radii: Floats, densities: Floats, nearest: Ints, distances: Floats) -> Floats:
    """A row for each number of neighbours, and a column for each point."""
    around = np.array([densities[k - 1, nearest[:, :k]].mean(axis=1) for k in range(1, NEIGHBOURS + 1)])
    return around / _densities(radii, nearest, distances)


@kernel
def _nearest(rows: NDArray[np.float32], indices: Ints, points: NDArray[np.float32], count: int) -> tuple[Ints, Floats]:
    """Each person's first point is measured in full, and their others only where they differ from it."""
    nearest = np.zeros((len(points), count), dtype=np.int64)
    distances = np.full((len(points), count), np.inf)
    to_first = np.empty(rows.shape[1], dtype=np.float32)
    to_point = np.empty(rows.shape[1], dtype=np.float32)
    first = 0
    for at in range(len(points)):
        if at == 0 or indices[at] != indices[at - 1]:
            first = at
            to_first.fill(0)
            for feature in range(len(rows)):
                _add_distances(to_first, rows[feature], points[at, feature], np.float32(1))
        for row in range(len(to_point)):
            to_point[row] = to_first[row]
        for feature in range(len(rows)):
            if points[at, feature] != points[first, feature]:
                _add_distances(to_point, rows[feature], points[first, feature], np.float32(-1))
                _add_distances(to_point, rows[feature], points[at, feature], np.float32(1))
        _keep_least(to_point, nearest[at], distances[at])
    return nearest, distances


@inlined
def _add_distances(totals: NDArray[np.float32], values: NDArray[np.float32], value: Any, sign: Any) -> None:
    for row in range(len(totals)):
        totals[row] += sign * abs(values[row] - value)


@inlined
def _keep_least(values: NDArray[np.float32], places: Ints, least: Floats) -> None:
    """An insertion sort into `least`, which starts infinite, with each value's position in `places`."""
    worst = np.inf
    for row in range(len(values)):
        if values[row] < worst:
            place = len(least) - 1
            while place > 0 and least[place - 1] > values[row]:
                least[place] = least[place - 1]
                places[place] = places[place - 1]
                place -= 1
            least[place] = values[row]
            places[place] = row
            worst = least[-1]
