"""What a gradient search moves over: people, their limits and the model around them, in standardised units."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints


class Slopes(Protocol):
    """The model as a function of the movable coordinates. Row i of `points` belongs to person `people[i]`."""

    def logits(self, points: Floats, people: Ints) -> Floats:
        """The log-odds of acceptance, shape (n,)."""

    def logits_and_gradients(self, points: Floats, people: Ints) -> tuple[Floats, Floats]:
        """The log-odds, and their gradients, shape (n, coordinates)."""


@dataclass(frozen=True)
class RelaxedProblem:
    """A number is one coordinate, in standard deviations. A category is a one-hot run, relaxed to the simplex."""

    slopes: Slopes
    origins: Floats
    """Where each person stands, shape (people, coordinates)."""
    low: Floats
    """Each person's lower limits."""
    high: Floats
    """Each person's upper limits; 0 for a level that they may not take."""
    targets: Floats
    """The log-odds that each person must reach."""
    seeds: Ints
    """A seed for each person, made from their row."""
    steps: Floats
    """The size of a whole step in each coordinate, or 0 where any move is allowed."""
    categories: Ints
    """The start and the end of each one-hot run, shape (categories, 2)."""
    prices: Floats
    """The job's weight on a unit move, for each person. A person's own level is free, so a switch counts once."""
    mads: Floats
    """The median absolute deviation of each coordinate; 1 for a level."""
    accepted: Floats
    """Training rows that the model accepts, in the same coordinates."""
    observed: tuple[Floats | float, Floats | float] = (-np.inf, np.inf)
    """The least and the greatest of each coordinate among the training rows."""

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def numbers(self) -> Bools:
        """Which coordinates are numbers."""
        numbers = np.ones(self.origins.shape[1], dtype=bool)
        for start, end in self.categories:
            numbers[start:end] = False
        return numbers

    def snapped(self, points: Floats, people: Ints, outward: bool = False) -> Floats:
        """`points` on whole steps and single levels: the nearest, or with `outward` those further from the origin."""
        origins = self.origins[people]
        result = points.copy()
        if (whole := self.steps > 0).any():
            steps = self.steps[whole]
            origin = origins[:, whole]
            moves = (points[:, whole] - origin) / steps
            moves = np.sign(moves) * np.ceil(np.abs(moves) - 1e-3) if outward else np.rint(moves)
            least = np.ceil((self.low[people][:, whole] - origin) / steps - 1e-3)
            most = np.floor((self.high[people][:, whole] - origin) / steps + 1e-3)
            result[:, whole] = origin + np.clip(moves, least, most) * steps
        for start, end in self.categories:
            result[:, start:end] = np.eye(end - start)[points[:, start:end].argmax(axis=1)]
        return result


def uniform_draws(seeds: Ints, count: int, stream: int) -> Floats:
    """`count` numbers in (0, 1) for each seed, that depend on that seed and `stream` alone (SplitMix64)."""
    counters = np.arange(1, count + 1, dtype=np.uint64) + np.uint64(stream << 32)
    bits = seeds.astype(np.uint64)[:, None] + counters * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


def prototype_sample(accepted: Floats, most: int = 1000) -> Floats:
    """At most `most` evenly spaced rows, stored column by column, which is how the nearest is found fastest."""
    return np.asfortranarray(accepted[:: max(-(-len(accepted) // most), 1)])
