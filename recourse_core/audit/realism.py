"""How much advice looks like people who are really accepted."""

import numpy as np

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Floats
from recourse_core.audit.subject import Answers
from recourse_core.models.trained import design
from recourse_core.search.task import Problem

# The verdict of the outlier factor depends on this number, so the report plots a range of them.
NEIGHBOURS = tuple(range(1, 11))
# The share of accepted training rows that count as outliers themselves. Fixed, so that conditions compare.
CONTAMINATION = 0.1
# The matrix of distances between these takes 32 MB.
MOST_ROWS = 2000


def outlier_shares(accepted: Floats, conditions: dict[str, Floats]) -> dict[str, list[float]]:
    """For each set of points, the share that the local outlier factor rejects, with 1 to 10 neighbours.

    All are standardised rows, at L1 distances. Duplicates in `accepted` would be infinitely dense, and are dropped.
    """
    from scipy.spatial.distance import cdist
    from sklearn.neighbors import LocalOutlierFactor

    distinct = np.random.default_rng(0).permutation(np.unique(accepted, axis=0))[:MOST_ROWS]
    among = cdist(distinct, distinct, "cityblock")
    distances = {
        name: cdist(points[:MOST_ROWS], distinct, "cityblock") for name, points in conditions.items() if len(points)
    }
    shares: dict[str, list[float]] = {name: [] for name in distances}
    for neighbours in NEIGHBOURS[: max(len(distinct) - 1, 0)]:
        detector = LocalOutlierFactor(neighbours, novelty=True, metric="precomputed", contamination=CONTAMINATION)
        detector.fit(among)
        for name, apart in distances.items():
            shares[name].append(float((detector.predict(apart) < 0).mean()))
    return shares


def advice_outliers(problem: Problem, conditions: dict[str, tuple[RowBounds, Answers]]) -> dict[str, list[float]]:
    """`outlier_shares` of the rows that advice leads to, among the training rows that the model accepts."""
    sample = problem.train.take(np.random.default_rng(0).permutation(len(problem.train))[: 5 * MOST_ROWS])
    accepted = sample.values[problem.model.acceptance.accepts(problem.model.scores(sample.frame()))]
    advised = {}
    for name, (row_bounds, answers) in conditions.items():
        indices = np.flatnonzero(answers.found)[:MOST_ROWS]
        values = row_bounds.rows.values[indices]
        values[:, row_bounds.action_set.touched] = row_bounds.complete(indices, answers.points[indices])[0]
        advised[name] = design(problem.schema, values)
    return outlier_shares(design(problem.schema, accepted), advised)
