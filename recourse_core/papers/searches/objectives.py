"""The four objectives of Slack et al. (2021), appendix B.1, with log-odds counted from each person's target."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import compiler
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem


@dataclass(frozen=True)
class SquaredLoss:
    """lambda (f - 1)^2 + an L1 distance: Wachter. With `squared`, Sparse Wachter; with `prototypes` too, Prototypes."""

    relaxed_problem: RelaxedProblem
    schedule: Floats
    l1: Floats
    """The L1 weight of each coordinate, for each person."""
    squared: bool = False
    """Adds the squared distance from the origin."""
    prototypes: bool = False
    """Adds the squared distance from the nearest accepted training row."""
    copies: int = 1

    def prices(self, people: Ints, weights: Floats) -> Floats:
        return self.l1[people]

    def gradients(self, points: Floats, people: Ints, weights: Floats) -> Floats:
        here = points[:, 0]
        logits, gradients = self.relaxed_problem.slopes.logits_and_gradients(here, people)
        odds = np.exp(np.clip(logits - self.relaxed_problem.targets[people], -60, 25))
        refusal = 1 / (1 + odds)
        gradients *= (-2 * weights * odds * refusal * refusal * refusal)[:, None]
        if self.squared:
            gradients += 2 * (here - self.relaxed_problem.origins[people])
        if self.prototypes and len(self.relaxed_problem.accepted):
            gradients += 2 * (here - self.relaxed_problem.accepted[nearest_rows(here, self.relaxed_problem.accepted)])
        return gradients[:, None]

    def succeeded(self, points: Floats, people: Ints) -> Bools:
        return reaches_target(self.relaxed_problem, points, people)


@dataclass(frozen=True)
class DiverseHinge:
    """DiCE: the mean hinge of k copies + lambda / k x their distances moved - diversity / k^2 x those between."""

    relaxed_problem: RelaxedProblem
    schedule: Floats
    copies: int
    diversity: float

    def prices(self, people: Ints, weights: Floats) -> Floats:
        return self.relaxed_problem.prices[people] / self.relaxed_problem.mads * (weights[:, None] / self.copies)

    def gradients(self, points: Floats, people: Ints, weights: Floats) -> Floats:
        owners = np.repeat(people, self.copies)
        logits, gradients = self.relaxed_problem.slopes.logits_and_gradients(points.reshape(len(owners), -1), owners)
        gradients = np.ascontiguousarray(gradients).reshape(points.shape)
        _hinge_and_repulsion(points, logits - self.relaxed_problem.targets[owners], gradients, self.spreads)
        return gradients

    @cached_property
    def spreads(self) -> Floats:
        """The reward for a unit of distance between two copies. A switch of level shows in two coordinates."""
        return (
            self.diversity / self.copies**2 * np.where(self.relaxed_problem.numbers, 1 / self.relaxed_problem.mads, 0.5)
        )

    def succeeded(self, points: Floats, people: Ints) -> Bools:
        return reaches_target(self.relaxed_problem, points, people)


def reaches_target(relaxed_problem: RelaxedProblem, points: Floats, people: Ints) -> Bools:
    return relaxed_problem.slopes.logits(points, people) >= relaxed_problem.targets[people]


@compiler()
def _hinge_and_repulsion(points: Floats, margins: Floats, gradients: Floats, spreads: Floats) -> None:
    """Turns the log-odds' gradients into the objective's. Copies that coincide are parted by their order."""
    copies = points.shape[1]
    for person in range(len(points)):
        for a in range(copies):
            slope = -1 / copies if margins[person * copies + a] < 1 else 0.0
            for j in range(points.shape[2]):
                gradients[person, a, j] *= slope
            for b in range(a):
                for j in range(points.shape[2]):
                    push = spreads[j] if points[person, a, j] >= points[person, b, j] else -spreads[j]
                    gradients[person, a, j] -= push
                    gradients[person, b, j] += push


@compiler()
def nearest_rows(points: Floats, rows: Floats) -> Ints:
    """The index of the row nearest to each point. Fastest when `rows` is stored column by column."""
    nearest = np.empty(len(points), dtype=np.int64)
    columns = np.ascontiguousarray(rows.T)
    distances = np.empty(len(rows), dtype=rows.dtype)
    for i in range(len(points)):
        distances[:] = 0
        for j in range(points.shape[1]):
            column = columns[j]
            value = points[i, j]
            for k in range(len(column)):
                distances[k] += (column[k] - value) * (column[k] - value)
        nearest[i] = distances.argmin()
    return nearest
