"""A user's causal graph: linear equations with additive noise, as rules that the last step applies.

Abduction is implicit. A child's noise is whatever its parents leave unexplained, and stays, so the child moves by its
coefficients times its parents' moves.
"""

from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from recourse_core.actions.rules import Columns, JointRules, joint_rules
from recourse_core.arrays import Floats
from recourse_core.data.rows import differs
from recourse_core.errors import InputError
from recourse_core.job import Link
from recourse_core.job.actions import Strict
from recourse_core.search.solver import BaseSolver
from recourse_core.search.task import Problem

_WHERE = "method.options.graph"


@dataclass(frozen=True)
class Interventions(JointRules):
    """A column that advice sets itself is cut off from its parents, as by Pearl's do()."""

    children: frozenset[str]

    def follow(self, before: Columns, chosen: Columns) -> dict[str, Floats]:
        after = dict(chosen)
        for follower in self.followers:
            name = follower.name
            value = JointRules((follower,), (), self.ranks, self.reads).follow(before, after)[name]
            is_set = differs(chosen[name], before[name]) & (name in self.children)
            after[name] = np.where(is_set, chosen[name], value)
        return after


class Causal(Strict, BaseSolver):
    graph: dict[str, list[str] | dict[str, float]] = {}
    """Each column's direct causes. A list has its coefficients fitted to `train` by least squares; a mapping states
    them, in the child's unit for each unit, or each level of `order`, of the parent."""

    def check(self, problem: Problem) -> None:
        self.adapted(problem)

    def adapted(self, problem: Problem) -> Problem:
        """The problem in which changes propagate. Only the interventions have a cost."""
        if not self.graph:
            return problem
        rules = problem.settings.rules
        action_set = problem.action_set
        # Edges from columns that can never move would only slow the search.
        mobile = {problem.schema.columns[at].name for at in action_set.touched}
        links = []
        for link in self.links(problem):
            if link.column in mobile:
                mobile.add(link.moves)
                links.append(link)
        joint = joint_rules(
            rules.model_copy(update={"linked": [*rules.linked, *links]}), problem.train, action_set.rules.ranks
        )
        causal = Interventions(joint.followers, joint.inequalities, joint.ranks, joint.reads, frozenset(self.graph))
        return replace(problem, action_set=replace(action_set, rules=causal))

    def links(self, problem: Problem) -> list[Link]:
        """The edges from numbers and ordered categories, each child after its parents."""
        try:
            order = [name for name in TopologicalSorter(self.graph).static_order() if self.graph.get(name)]
        except CycleError as error:
            raise InputError(f"{_WHERE}: {' -> '.join(error.args[1])} cause each other in a circle") from None
        links = []
        for child in order:
            parents = self.graph[child]
            _check_family(problem, child, list(parents))
            effects = parents if isinstance(parents, dict) else _fitted(problem, child, list(dict.fromkeys(parents)))
            links += [
                Link(column=name, moves=child, by=by) for name, by in effects.items() if _has_slope(problem, name)
            ]
        return links

    def jacobian(self, problem: Problem) -> Floats:
        """How each number answers to each number's noise, all in standard deviations."""
        schema = problem.schema
        direct = np.zeros((len(schema.columns),) * 2)
        for link in self.links(problem):
            child = schema.positions[link.moves]
            parent = schema.positions[link.column]
            direct[child, parent] = link.by * schema.spreads[parent] / schema.spreads[child]
        among_numbers = direct[np.ix_(schema.is_number, schema.is_number)]
        return np.linalg.inv(np.eye(len(among_numbers)) - among_numbers)


def _has_slope(problem: Problem, name: str) -> bool:
    return bool(problem.schema.is_number[problem.schema.positions[name]]) or name in problem.action_set.rules.ranks


def _check_family(problem: Problem, child: str, parents: list[str]) -> None:
    schema = problem.schema
    rules = problem.settings.rules
    if not schema.is_number[schema.position(child, _WHERE)]:
        raise InputError(f"{_WHERE}: {child!r} is a category, and only numbers can be effects")
    if child in rules.derived or any(link.moves == child for link in rules.linked):
        raise InputError(f"{_WHERE}: {child!r} already follows other columns under `rules`")
    for name in parents:
        schema.position(name, _WHERE)
        if name in problem.action_set.names and not _has_slope(problem, name):
            raise InputError(f"{_WHERE}: the cause {name!r} is a category that may change, so its action needs `order`")


def _fitted(problem: Problem, child: str, parents: list[str]) -> dict[str, float]:
    """Least squares on the complete rows. A fixed category enters by its levels, and has no coefficient of its own."""
    schema = problem.schema
    values = problem.train.values
    sloped = [name for name in parents if _has_slope(problem, name)]
    numbers = [problem.action_set.rules.as_number(name, values[:, schema.positions[name]]) for name in sloped]
    others = [schema.positions[name] for name in parents if name not in sloped]
    levels = [values[:, [at]] == np.arange(len(schema.columns[at].levels)) for at in others]
    table = np.column_stack([values[:, schema.positions[child]], *numbers, *levels])
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) <= table.shape[1]:
        raise InputError(f"{_WHERE}: `train` has too few complete rows to fit {child!r}; state its coefficients")
    scales = np.where(table.std(axis=0) > 0, table.std(axis=0), 1)
    table = (table - table.mean(axis=0)) / scales
    effects = np.linalg.lstsq(table[:, 1:], table[:, 0])[0] * scales[0] / scales[1:]
    return dict(zip(sloped, effects.tolist(), strict=False))
