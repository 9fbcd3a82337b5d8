"""The one way in to a search. The driver chooses the solver, falls back when it fails, and verifies its advice.

Solvers only propose, and never call each other. Advice for a batch of people goes through these steps:

1. `tasks` gives each person the converted model, or the real one if the conversion scores them wrongly.
2. `solve` runs the first engine that supports the task, and hands on the people that it leaves without an answer.
3. `settle` (last_step.py) makes each point an allowed one, and `verify` (verify.py) asks the real model.
4. `advise` searches again for anyone whose advice the real model refused.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.errors import InputError
from recourse_core.job import MethodChoice
from recourse_core.search.engines import BLACK_BOX, ENGINES, RULE_KEEPING_ENGINES
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.methods import method_for
from recourse_core.search.proofs import is_approximate, is_at_threshold, proof_holds
from recourse_core.search.solver import BaseSolver, Solver
from recourse_core.search.solvers.gradient import learn_ruggedness
from recourse_core.search.solvers.pilot_sample import learn_rays
from recourse_core.search.solvers.shortcuts import has_shortcuts, learn_shortcuts, with_shortcuts
from recourse_core.search.task import Problem, Proposal, SearchProblem, SearchTask
from recourse_core.search.verify import Secure, Verified, verify

# The log-odds added to a target after the real model refused advice: ten times what single precision may cost.
RETRY_MARGIN = 2e-4


@dataclass(frozen=True)
class Driver:
    """`Driver()` is the default search, `nearest`. It is a `Solver` itself, and holds no state."""

    method: Solver | None = None
    """A published method or the user's own solver, to use in place of the built-in engines."""

    @property
    def is_default(self) -> bool:
        return self.method is None

    def check(self, problem: Problem) -> None:
        """Raises InputError if the method cannot do this job."""
        if isinstance(self.method, BaseSolver):
            self.method.check(problem)

    def prepared(self, problem: Problem) -> Problem:
        """The problem, checked, with all that the solvers learn from its training rows. Call it once for a model."""
        self.check(problem)
        problem = replace(problem, learned={})
        if isinstance(self.method, BaseSolver):
            problem = self.method.adapted(problem)
        problem = _with_learned(problem, learn_rays(problem))
        problem = _with_learned(problem, learn_ruggedness(problem))
        # Published methods call the default search too, and the audit compares them with it.
        if not Driver().is_exact(_sample_task(problem)):
            problem = _with_learned(problem, learn_shortcuts(problem, _run_engines))
        if isinstance(self.method, BaseSolver):
            problem = _with_learned(problem, self.method.learn(problem))
        if self.method is not None and not self.method.supports(_sample_task(problem)):
            raise InputError(f"method: {type(self.method).__name__} does not support this model with these rules")
        return problem

    def engine(self, problem: Problem) -> str | None:
        """The name of the engine that searches today's model. None where a method does."""
        return _first_to_support(_sample_task(problem), ENGINES).name if self.is_default else None

    def tasks(self, problem: SearchProblem, rows: Rows, scores: Floats) -> list[tuple[SearchTask, Ints]]:
        """The tasks for people with these real scores, each with its people's indices in `rows`."""
        model = problem.model
        task = problem.task(rows)
        if model.scorer is model:
            return [(task, task.everyone)]
        logits = task.factual_logits()
        agrees = model.agrees(logits, scores)
        if agrees.all():
            return [(task, task.everyone)]
        converted = np.flatnonzero(agrees)
        others = np.flatnonzero(~agrees)
        offsets = np.nan_to_num(model.acceptance.logits(scores) - logits)[others]
        on_real_model = replace(problem.task(rows.take(others), model), offsets=offsets)
        return [(task.take(converted), converted), (on_real_model, others)]

    def advise(self, task: SearchTask, secure: Secure | None = None) -> Verified:
        """Advice that the real model accepts. `secure` moves it on from the cheapest, to keep a promise.

        Where the real model refuses it, the search aims a little higher, and then runs on the real model itself.
        """
        verified, is_refused = self._attempt(task, secure)
        refused = np.flatnonzero(is_refused)
        for scorer in (task.scorer, task.problem.model):
            if not len(refused):
                break
            retry = task.take(refused).under(scorer)
            found, is_refused = self._attempt(retry.aiming(retry.targets + RETRY_MARGIN), secure)
            verified.put(refused, found)
            refused = refused[is_refused]
        return verified

    def search(self, task: SearchTask) -> Candidates:
        """Allowed points that reach the targets on the task's model. The real model has not been asked."""
        return settle(task, self.solve(task))

    def supports(self, task: SearchTask) -> bool:
        return True

    def is_exact(self, task: SearchTask) -> bool:
        return (self._method_for(task) or _first_to_support(task, ENGINES)).is_exact(task)

    def solve(self, task: SearchTask) -> Proposal:
        """The proposal of the method, or of the engines, with only those proofs that hold for the real model."""
        if not task.action_set.policy_rules or not (is_barred := task.row_bounds.is_barred).any():
            return self._propose(task)
        # No change can meet the policy, whatever the model says.
        proposal = replace(Proposal.nothing(task), proved=is_barred.copy())
        if len(others := np.flatnonzero(~is_barred)):
            proposal.put(others, self._propose(task.take(others)))
        return proposal

    def _propose(self, task: SearchTask) -> Proposal:
        if (method := self._method_for(task)) is not None:
            proposal = method.solve(task)
            return replace(proposal, proved=proposal.proved & method.is_exact(task) & proof_holds(task))
        tries_shortcuts = has_shortcuts(task) and not self.is_exact(task)
        proposal = with_shortcuts(task, _run_engines) if tries_shortcuts else _run_engines(task)
        if np.count_nonzero(proposal.proved):
            proposal.proved[~proof_holds(task)] = False
        if task.effort >= 1 and not proposal.is_complete:
            # That an approximation of the model accepts nothing does not show that the model does not.
            missed = np.flatnonzero(~proposal.found & is_approximate(task) & is_at_threshold(task))
            if len(missed):
                proposal.put(missed, self.solve(task.take(missed).under(task.problem.model)))
        return proposal

    def _method_for(self, task: SearchTask) -> Solver | None:
        """A method may decline a task, such as a retry on the real model. The engines then take it."""
        return self.method if self.method is not None and self.method.supports(task) else None

    def _attempt(self, task: SearchTask, secure: Secure | None) -> tuple[Verified, Bools]:
        """One search, and who should be searched again."""
        proposal = self.solve(task)
        cheapest = settle(task, proposal)
        # An engine's point fails the last step only by rounding. A published method may simply miss its target.
        is_lost = proposal.found & ~cheapest.found & self.is_default
        verified, is_refused = verify(task, cheapest, secure)
        return verified, is_refused | is_lost


def driver_for(method: MethodChoice | Solver) -> Driver:
    """The driver of a job's `method`, or of the user's own solver."""
    if isinstance(method, MethodChoice):
        return Driver(method_for(method))
    if isinstance(method, type) or not isinstance(method, Solver):
        raise InputError("method: give a method's name, or an object with the methods supports, solve and is_exact")
    return method if isinstance(method, Driver) else Driver(method)


def _run_engines(task: SearchTask) -> Proposal:
    """The best engine's answers, and a slower engine's wherever that one found nothing or broke a rule."""
    if not len(task) or not len(task.action_set.rays[0]):
        # Nothing can change, so there is no advice.
        return replace(Proposal.nothing(task), proved=np.ones(len(task), dtype=bool))
    engine = _first_to_support(task, ENGINES)
    proposal = engine.solve(task)
    if engine is BLACK_BOX:
        return proposal

    if (
        task.effort >= 1
        and not proposal.is_complete
        and len(unanswered := np.flatnonzero(~proposal.found & ~proposal.proved))
    ):
        rest = task.take(unanswered)
        proposal.put(unanswered, engine.improve(rest, BLACK_BOX.solve(rest)))

    # The fast engines may ignore rules. Where their answer keeps them anyway it stands, and so does its proof.
    if (task.action_set.reads or task.action_set.coded_columns) and engine not in RULE_KEEPING_ENGINES:
        broken = np.flatnonzero(proposal.found & ~task.row_bounds.allows(task.everyone, proposal.points))
        if len(broken):
            proposal.put(broken, _first_to_support(task, RULE_KEEPING_ENGINES).solve(task.take(broken)))
    return proposal


def _first_to_support(task: SearchTask, engines: tuple[BaseSolver, ...]) -> BaseSolver:
    return next(engine for engine in engines if engine.supports(task))


def _with_learned(problem: Problem, arrays: Mapping[str, NDArray[Any]]) -> Problem:
    return replace(problem, learned={**problem.learned, **arrays})


def _sample_task(problem: Problem) -> SearchTask:
    """A task on today's model, to ask solvers whether they support it."""
    return problem.task(problem.train.take(slice(1)))
