"""The default search: the cheapest change, by the engine that suits the model."""

from collections.abc import Callable

import numpy as np

from recourse_core.actions.space import Space
from recourse_core.job.actions import Strict
from recourse_core.models.forest import Forest
from recourse_core.models.network import Network
from recourse_core.models.scorer import Scorer
from recourse_core.search import leaves
from recourse_core.search.beam import search_beam
from recourse_core.search.gradient import search_gradient
from recourse_core.search.linear import search_linear
from recourse_core.search.program import is_linear_program, search_program
from recourse_core.search.shortcuts import with_shortcuts
from recourse_core.search.task import Proposal, SearchTask
from recourse_core.search.trees import search_trees

# Each engine, and the candidate points that it holds at once for one person and one way to change a column.
ENGINES: dict[str, tuple[Callable[[SearchTask], Proposal], float]] = {
    "linear": (search_linear, 0.02),
    "program": (search_program, 1),
    "gradient": (search_gradient, 3),
    "trees": (search_trees, 7),
    "beam": (search_beam, 16),
}
BLOCK_CELLS = 4_000_000


class Nearest(Strict):
    def propose(self, task: SearchTask) -> Proposal:
        is_exact = engine_for(task.scorer, task.space) in ("linear", "program", "trees")
        return self._search(task) if is_exact else with_shortcuts(task, self._search)

    def _search(self, task: SearchTask) -> Proposal:
        engine = engine_for(task.scorer, task.space)
        proposal = _in_blocks(engine, task)
        if engine not in ("beam", "program") and task.space.rules.inequalities:
            # The fast engines ignore inequalities. Where their answer keeps them anyway, it stands.
            keeps = task.moves.complete(task.everyone, proposal.points)[1]
            who = np.flatnonzero(proposal.found & ~keeps)
            proposal.put(who, _in_blocks(_engine_for_rules(task.scorer, task.space), task.take(who)))
        return proposal


def engine_for(scorer: Scorer, space: Space) -> str:
    if space.rules.followers:
        return _engine_for_rules(scorer, space)
    if isinstance(scorer, Forest):
        return "trees" if space.prices.levels.max(initial=0) <= leaves.MAX_LEVELS else "beam"
    if not scorer.is_smooth:
        return "beam"
    return "linear" if isinstance(scorer, Network) and scorer.is_linear else "gradient"


def _engine_for_rules(scorer: Scorer, space: Space) -> str:
    return "program" if isinstance(scorer, Network) and scorer.is_linear and is_linear_program(space) else "beam"


def _in_blocks(engine: str, task: SearchTask) -> Proposal:
    search, candidates = ENGINES[engine]
    cells = candidates * len(task.space.rays[0]) * (len(task.space.columns) + 4)
    proposal = Proposal(task.moves.own.copy(), np.zeros(len(task), dtype=bool), np.ones(len(task), dtype=bool))
    if cells:
        size = max(1, int(BLOCK_CELLS / cells))
        for start in range(0, len(task), size):
            block = slice(start, start + size)
            proposal.put(block, search(task.take(block)))
    return proposal
