"""The default search: the cheapest change, by the engine that suits the model."""

from collections.abc import Callable

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.job.actions import Strict
from recourse_core.models.forest import Forest
from recourse_core.models.network import Network
from recourse_core.models.scorer import Scorer
from recourse_core.search.solvers.additive.linear import search_linear
from recourse_core.search.solvers.blackbox import search_beam
from recourse_core.search.solvers.gradient import search_gradient
from recourse_core.search.solvers.milp import is_linear_program, search_program
from recourse_core.search.solvers.shortcuts import with_shortcuts
from recourse_core.search.solvers.trees import leaves
from recourse_core.search.solvers.trees.branch_and_bound import search_trees
from recourse_core.search.task import Proposal, SearchTask

ENGINES: dict[str, Callable[[SearchTask], Proposal]] = {
    "linear": search_linear,
    "program": search_program,
    "gradient": search_gradient,
    "trees": search_trees,
    "beam": search_beam,
}


class Nearest(Strict):
    def solve(self, task: SearchTask) -> Proposal:
        is_exact = engine_for(task.scorer, task.action_set) in ("linear", "program", "trees")
        proposal = self._search(task) if is_exact else with_shortcuts(task, self._search)
        self._confirm(task, proposal)
        return proposal

    def _confirm(self, task: SearchTask, proposal: Proposal) -> None:
        """Keeps only proofs that hold for the real model, and searches that where an approximation finds nothing."""
        model = task.problem.model
        is_approximate = task.is_approximate
        proposal.proved[is_approximate] = False
        if task.effort >= 1 and len(indices := np.flatnonzero(is_approximate & task.is_at_threshold & ~proposal.found)):
            proposal.put(indices, self.solve(task.take(indices).under(model)))
        # That no point reaches a higher target, or suits a second reading too, does not show that none is accepted.
        proposal.proved[~task.is_at_threshold] = False
        if task.scorer is model and model.adapter.other_reading is not None:
            proposal.proved[:] = False

    def _search(self, task: SearchTask) -> Proposal:
        engine = engine_for(task.scorer, task.action_set)
        proposal = _run(engine, task)
        if engine not in ("beam", "program") and task.action_set.rules.inequalities:
            # The fast engines ignore inequalities. Where their answer keeps them anyway, it stands.
            keeps = task.row_bounds.complete(task.everyone, proposal.points)[1]
            indices = np.flatnonzero(proposal.found & ~keeps)
            proposal.put(indices, _run(_engine_for_rules(task.scorer, task.action_set), task.take(indices)))
        return proposal


def engine_for(scorer: Scorer, action_set: ActionSet) -> str:
    if action_set.rules.followers:
        return _engine_for_rules(scorer, action_set)
    if isinstance(scorer, Forest):
        return "trees" if action_set.cost_table.levels.max(initial=0) <= leaves.MAX_LEVELS else "beam"
    if not scorer.is_smooth:
        return "beam"
    return "linear" if isinstance(scorer, Network) and scorer.is_linear else "gradient"


def _engine_for_rules(scorer: Scorer, action_set: ActionSet) -> str:
    return "program" if isinstance(scorer, Network) and scorer.is_linear and is_linear_program(action_set) else "beam"


def _run(engine: str, task: SearchTask) -> Proposal:
    if len(task) and len(task.action_set.rays[0]):
        return ENGINES[engine](task)
    return Proposal(task.row_bounds.factual.copy(), np.zeros(len(task), dtype=bool), np.ones(len(task), dtype=bool))
