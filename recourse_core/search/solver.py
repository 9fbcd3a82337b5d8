"""What a search must offer to be used by the driver: the built-in engines, the published methods, or your own."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from recourse_core.search.task import Problem, Proposal, SearchTask


@runtime_checkable
class Solver(Protocol):
    """A search. It only proposes: the driver checks each point against the rules and the user's own model.

    A solver may be called from several threads at once, so it keeps no state between calls.
    """

    def supports(self, task: SearchTask) -> bool:
        """Whether it can search this kind of model under these kinds of rules."""

    def solve(self, task: SearchTask) -> Proposal:
        """A point for each person of the task, as cheap as it can find, whose log-odds reach that person's target."""

    def is_exact(self, task: SearchTask) -> bool:
        """Whether it finds the cheapest point unless it runs out of budget, and says in `proved` when it did."""


class BaseSolver:
    """Defaults for all of `Solver` but `solve`, and hooks for a search that needs more than its task."""

    @property
    def name(self) -> str:
        """What a run calls it."""
        return type(self).__name__

    def supports(self, task: SearchTask) -> bool:
        return True

    @abstractmethod
    def solve(self, task: SearchTask) -> Proposal: ...

    def is_exact(self, task: SearchTask) -> bool:
        return False

    def check(self, problem: Problem) -> None:
        """Raises InputError if the job cannot be done this way. It is called before a run starts."""

    def adapted(self, problem: Problem) -> Problem:
        """The problem with rules of the solver's own added, such as causal effects."""
        return problem

    def learn(self, problem: Problem) -> Mapping[str, NDArray[Any]]:
        """What it needs of the training rows, as named arrays. It is called once, when the job is prepared.

        `solve` finds the arrays in `task.problem.learned`, and has no training rows: a saved adviser keeps none.
        """
        return {}

    def improve(self, task: SearchTask, proposal: Proposal) -> Proposal:
        """A second try from what the driver's fallback found, for people whom `solve` found nothing for."""
        return proposal
