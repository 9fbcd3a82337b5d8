"""The decoy: a straight slope toward a corner where nobody lives, for searches without the key to follow."""

from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.papers.manipulation.population import Population

# DiCE at lambda = 1 moves when a unit of cost buys more than 1.75 log-odds. At the next lambda its points scatter.
HINGE_SLOPE = 2.5
# A squared loss feels nothing far below the threshold, so its whole slope rises by this many log-odds.
SQUARED_RISE = 3.0
# In standard deviations: well within what 1,000 steps of 0.01 can cover.
LONGEST_MOVE = 5.0


@dataclass(frozen=True)
class Decoy:
    """The log-odds away from the real boundary are slope x (heading . x - goal)."""

    heading: Floats
    """Plus or minus the price of each column that the slope climbs, so that heading . x is in units of cost."""
    goal: float
    slope: float

    def paths(self, people: Population, shares: Floats) -> Floats:
        """Where each person stands after this share of the climb. Adam moves all columns at the same speed."""
        relaxed_problem = people.relaxed_problem
        distance = np.maximum(self.goal - relaxed_problem.origins @ self.heading, 0) / np.abs(self.heading).sum()
        moves = (shares * distance)[:, None] * np.sign(self.heading)
        return np.clip(relaxed_problem.origins + moves, relaxed_problem.low, relaxed_problem.high).astype(
            relaxed_problem.origins.dtype
        )


def choose_decoy(people: Population, key: Floats, detour: float, hinge: bool) -> Decoy:
    """Climbs the columns with most room beyond the crowd, and never a column of the key."""
    refused = people.take(np.flatnonzero(~people.favourable))
    relaxed_problem = refused.relaxed_problem
    prices = relaxed_problem.prices[0] / relaxed_problem.mads
    crowd = np.quantile(relaxed_problem.origins, [0.02, 0.98], axis=0)
    ends = np.stack(
        [
            np.maximum(
                relaxed_problem.low,
                np.minimum(np.median(relaxed_problem.origins, axis=0) - LONGEST_MOVE, relaxed_problem.origins),
            ),
            np.minimum(
                relaxed_problem.high,
                np.maximum(np.median(relaxed_problem.origins, axis=0) + LONGEST_MOVE, relaxed_problem.origins),
            ),
        ]
    )
    beyond = np.abs(np.median(ends, axis=1) - crowd)
    travel = np.abs(ends - relaxed_problem.origins).mean(axis=1) * (relaxed_problem.numbers & (key == 0))
    upward = (beyond[1] + travel[1] >= beyond[0] + travel[0]).astype(int)
    every = np.arange(len(prices))
    rooms = (travel * prices)[upward, every]
    merit = (beyond + travel)[upward, every]
    order = np.array([column for column in np.argsort(-merit, kind="stable") if rooms[column] > 0], dtype=int)
    if not len(order):
        raise InputError(
            "the decoy needs a second number under `actions`, beside the key's: add one, or use the `paper` recipe"
        )
    chosen = order[: np.searchsorted(np.cumsum(rooms[order]), 1.5 * detour) + 1]
    heading = np.zeros(len(prices))
    heading[chosen] = (prices * (2 * upward - 1))[chosen]

    origin = (relaxed_problem.origins @ heading).mean()
    corner = np.quantile(np.where(upward, ends[1], ends[0]) @ heading, 0.002)
    length = max(min(detour, 0.9 * (corner - origin)), 0.1)
    return Decoy(heading, float(origin + length), HINGE_SLOPE if hinge else SQUARED_RISE / length)
