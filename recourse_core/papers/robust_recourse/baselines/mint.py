"""MINT (Karimi, Schölkopf and Valera 2021): the cheapest intervention in a causal model."""

from recourse_core.errors import InputError
from recourse_core.papers.robust_recourse.baselines.causal import Causal
from recourse_core.search.driver import Driver
from recourse_core.search.task import Problem, Proposal, SearchTask


class Mint(Causal):
    def check(self, problem: Problem) -> None:
        if not any(self.graph.values()):
            raise InputError(
                "method: mint needs a causal graph, such as "
                "`method: {name: mint, options: {graph: {duration: [amount], amount: [age]}}}`"
            )
        super().check(problem)

    def is_exact(self, task: SearchTask) -> bool:
        return True

    def solve(self, task: SearchTask) -> Proposal:
        """`task` is of the `adapted` problem, which scores every point after its effects have spread."""
        return Driver().solve(task)
