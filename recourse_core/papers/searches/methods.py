"""The published searches as `method:` choices."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from pydantic import Field

from recourse_core.arrays import Floats
from recourse_core.papers.searches.driver import Descent, Found, descend
from recourse_core.papers.searches.objectives import DiverseHinge, SquaredLoss
from recourse_core.papers.searches.relaxation import ACCEPTED, DEVIATIONS, Relaxed, accepted_points, median_deviations
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem
from recourse_core.search.solver import BaseSolver
from recourse_core.search.task import Problem, Proposal, SearchTask


class GradientSearch(Descent, BaseSolver):
    """A search that is an objective on the shared driver."""

    @abstractmethod
    def objective(self, relaxed_problem: RelaxedProblem) -> SquaredLoss | DiverseHinge:
        """What to minimise for these people."""

    def search(self, relaxed_problem: RelaxedProblem) -> Found:
        return descend(relaxed_problem, self.objective(relaxed_problem), self)

    @property
    def needs_accepted(self) -> bool:
        return self.start == "mean"

    def learn(self, problem: Problem) -> dict[str, Floats]:
        learned = {DEVIATIONS: median_deviations(problem)}
        if self.needs_accepted:
            learned[ACCEPTED] = accepted_points(problem, problem.model.scorer)
        return learned

    def solve(self, task: SearchTask) -> Proposal:
        """Someone whose answer changes too many columns is searched again, on those that they changed most."""
        proposal = self._proposal(task)
        costs = task.row_bounds.column_costs(task.everyone, proposal.points)
        if len(indices := np.flatnonzero(proposal.found & ((costs > 0).sum(axis=1) > task.action_set.max_changes))):
            places = np.argsort(-costs[indices], axis=1, kind="stable").argsort(axis=1)
            again = task.take(indices)
            proposal.put(
                indices,
                self._proposal(
                    replace(again, row_bounds=again.row_bounds.without(places >= task.action_set.max_changes))
                ),
            )
        return proposal

    def _proposal(self, task: SearchTask) -> Proposal:
        relaxed = Relaxed(task, self.needs_accepted)
        return relaxed.proposal(self.search(relaxed.relaxed_problem))


class Wachter(GradientSearch):
    """Wachter, Mittelstadt and Russell (2017): a squared loss, and L1 distance in median absolute deviations."""

    weight: float = Field(default=1, gt=0, le=1e9)
    """The first lambda, on the loss. It doubles after each round that fails."""
    rounds: int = Field(default=20, ge=1, le=40)
    """The most values of lambda to try."""

    def objective(self, relaxed_problem: RelaxedProblem) -> SquaredLoss:
        return SquaredLoss(
            relaxed_problem, self.weight * 2.0 ** np.arange(self.rounds), relaxed_problem.prices / relaxed_problem.mads
        )


class SparseWachter(Wachter):
    """Wachter's loss with an elastic-net distance in standard deviations, after Dhurandhar et al. (2018)."""

    def objective(self, relaxed_problem: RelaxedProblem) -> SquaredLoss:
        return SquaredLoss(
            relaxed_problem, super().objective(relaxed_problem).schedule, relaxed_problem.prices, squared=True
        )


class Prototypes(Wachter):
    """Sparse Wachter, drawn toward the nearest accepted training row, after Van Looveren and Klaise (2021)."""

    beta: float = Field(default=1, ge=0)
    """The weight of the L1 distance."""

    @property
    def needs_accepted(self) -> bool:
        return True

    def objective(self, relaxed_problem: RelaxedProblem) -> SquaredLoss:
        schedule = super().objective(relaxed_problem).schedule
        return SquaredLoss(relaxed_problem, schedule, self.beta * relaxed_problem.prices, squared=True, prototypes=True)


class Dice(GradientSearch):
    """DiCE (Mothilal, Sharma and Tan 2020): several points that repel each other. The closest is the advice."""

    weight: float = Field(default=10, gt=0)
    """The first lambda, on the distance. It falls tenfold after each round in which a point fails."""
    rounds: int = Field(default=4, ge=1, le=20)
    """The most values of lambda to try."""
    copies: int = Field(default=4, ge=1, le=32)
    """The points that are searched together."""
    diversity: float = Field(default=1, ge=0)
    """The weight of the distances between them."""

    def objective(self, relaxed_problem: RelaxedProblem) -> DiverseHinge:
        return DiverseHinge(relaxed_problem, self.weight / 10.0 ** np.arange(self.rounds), self.copies, self.diversity)
