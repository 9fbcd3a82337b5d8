"""What a robust method does for people whose limits do not allow all the safety that it asks for."""

from collections.abc import Callable

import numpy as np

from recourse_core.job.actions import Strict
from recourse_core.search.solver import BaseSolver
from recourse_core.search.task import Proposal, SearchTask

# Shares of the robustness asked for. The last is plain validity.
STRENGTHS = (1.0, 0.75, 0.5, 0.25, 0.0)


def nothing_found(task: SearchTask) -> Proposal:
    return Proposal.unproved(task.row_bounds.factual.copy(), np.zeros(len(task), dtype=bool))


class BackOff(Strict, BaseSolver):
    ease: bool = True
    """Where the full robustness is out of reach, lower it by quarters. The published penalty searches also return
    their best effort. Without this, such people get no advice."""

    def backing_off(self, task: SearchTask, search: Callable[[SearchTask, float], Proposal]) -> Proposal:
        """Each person's first success, with `search` at falling strengths. It proves nothing about the least cost."""
        proposal = nothing_found(task)
        for strength in STRENGTHS if self.ease else STRENGTHS[:1]:
            if len(indices := np.flatnonzero(~proposal.found)):
                found = search(task.take(indices), strength)
                proposal.put(indices, Proposal.unproved(found.points, found.found))
        return proposal
