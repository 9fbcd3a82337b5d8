"""Linear models under linear rules across columns, as one small integer program a person, solved by HiGHS."""

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.models.forms import is_linear
from recourse_core.search.solver import BaseSolver
from recourse_core.search.task import Proposal, SearchTask

MAX_NODES = 2_000


def is_linear_program(action_set: ActionSet) -> bool:
    """Whether the costs and rules are linear, with no rounding in the way."""
    rules = action_set.rules
    steps = dict(zip(action_set.names, action_set.cost_table.step, strict=True))
    for follower in rules.followers:
        if follower.name in steps or (follower.formula is not None and not follower.formula.is_linear):
            return False
        sources = [link.column for link in follower.links] or list(follower.formula.columns if follower.formula else ())
        if follower.decimals is not None and not all(
            _shifts_whole(action_set, follower.name, name) for name in sources
        ):
            return False
    return not action_set.cost_table.knots.size and all(
        rule.smaller.is_linear and rule.larger.is_linear and not rule.is_strict for rule in rules.inequalities
    )


def _shifts_whole(action_set: ActionSet, follower: str, source: str) -> bool:
    """Whether a step of `source` moves the follower by an amount that needs no rounding."""
    if source not in action_set.names:
        return all(each.name != source for each in action_set.rules.followers)
    at = action_set.names.index(source)
    if action_set.cost_table.levels[at]:
        links = [link for each in action_set.rules.followers if each.name == follower for link in each.links]
        return bool(links) and all(link.by % 1 == 0 for link in links if link.column == source)
    step = action_set.cost_table.step[at]
    before = {name: np.zeros(1) for name in action_set.rules.reads}
    moved = [
        action_set.rules.follow(before, before | {source: np.array([count * step])})[follower][0]
        for count in (1, 2, 1000)
    ]
    return bool(step) and bool(np.isclose(moved[2] - moved[0], 999 * (moved[1] - moved[0]), rtol=1e-9))


class ProgramSolver(BaseSolver):
    name = "program"

    def supports(self, task: SearchTask) -> bool:
        actions = task.action_set
        has_plain_steps = not any(
            action.min_change or action.precision not in (None, 0, 1) for action in actions.actions
        )
        is_plain = has_plain_steps and not actions.policy_rules and not any(map(len, actions.holes))
        return is_linear(task.scorer) and is_plain and is_linear_program(actions)

    def is_exact(self, task: SearchTask) -> bool:
        return True

    def solve(self, task: SearchTask) -> Proposal:
        proposal = Proposal.nothing(task)
        for person in range(len(task)):
            _solve(task.take(slice(person, person + 1)), proposal, person)
        return proposal


def _solve(task: SearchTask, proposal: Proposal, person: int) -> None:
    """One variable for each way to change a column, and one flag each where the number of changes is capped."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    row_bounds = task.row_bounds
    action_set = task.action_set
    factual = task.row_bounds.factual[0]
    columns, signs, levels = action_set.rays
    far = np.where(signs > 0, row_bounds.high[0, columns], np.where(signs < 0, row_bounds.low[0, columns], levels))
    points = np.tile(factual, (len(columns) + 1, 1))
    points[np.arange(1, len(points)), columns] = np.where(
        row_bounds.low[0, columns] < row_bounds.high[0, columns], far, factual[columns]
    )
    indices = np.zeros(len(points), dtype=np.int64)
    costs = row_bounds.cost(indices, points)
    usable = np.flatnonzero(np.isfinite(costs[1:]) & (costs[1:] > 0))
    columns = columns[usable]
    points = points[[0, *(usable + 1)]]
    costs = costs[usable + 1]
    indices = indices[: len(usable) + 1]
    proposal.proved[person] = True
    if not (count := len(usable)):
        return
    steps = action_set.cost_table.step[columns]
    spans = points[np.arange(1, count + 1), columns] - factual[columns]
    with np.errstate(divide="ignore"):
        units = np.where(steps > 0, np.rint(np.abs(spans) / steps), 1.0)

    # Everything is linear, so each variable's effects can be read off the far end of its ray.
    logits = task.logits(indices, points)[0]
    excess = np.nan_to_num(row_bounds.excess(indices, points))
    effects = (excess[1:] - excess[0]).T / units
    room = np.maximum(-excess[0], 0)
    scale = np.maximum(np.abs(effects).max(axis=1, initial=0), 1e-300)
    is_continuous = (steps == 0) & (action_set.cost_table.levels[columns] == 0)
    flags = np.eye(count)
    none = np.zeros((1, count))
    same_column = (columns == np.unique(columns)[:, None]).astype(float)
    rows = [
        (
            np.hstack([(logits[1:] - logits[0])[None] / units * 1e3, none]),
            (task.targets[0] - logits[0] + 1e-8 * is_continuous.any()) * 1e3,
            np.inf,
        ),
        (
            np.hstack([effects / scale[:, None], 0 * effects]),
            -np.inf,
            room / scale - 1e-9 * (room > 0) * is_continuous.any(),
        ),
        (np.hstack([flags, -np.diag(units)]), -np.inf, 0),
        (np.hstack([0 * same_column, same_column]), 0, 1),
        (np.hstack([none, none + 1]), 0, action_set.max_changes),
    ]
    result = milp(
        np.append(costs / units, none),
        constraints=[LinearConstraint(*row) for row in rows if len(row[0])],
        integrality=np.append(~is_continuous, none + 1),
        bounds=Bounds(0, np.append(units, none + 1)),
        options={"mip_rel_gap": 1e-9, "node_limit": MAX_NODES},
    )
    proposal.proved[person] = result.status in (0, 2)
    if result.x is not None:
        amounts = np.where(is_continuous, result.x[:count], np.rint(result.x[:count]))
        np.add.at(proposal.points[person], columns, np.where(amounts > 1e-12, amounts / units * spans, 0))
        proposal.found[person] = True
