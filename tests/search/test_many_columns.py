"""Tables with many changeable columns, where the searches take other paths."""

import numpy as np
import pandas as pd
import pytest
from numba import njit
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.ensemble import HistGradientBoostingClassifier

from recourse_core import advise
from recourse_core.advice.problem import problem_for
from recourse_core.job import Settings
from recourse_core.search.driver import Driver
from recourse_core.search.rule_bounds.program import compile_rules
from recourse_core.search.solvers.trees.cells import Grid, SearchState, look_within, start_at
from recourse_core.search.solvers.trees.ensemble import Ensemble
from recourse_core.search.solvers.trees.gains import measure_gains
from recourse_core.search.solvers.trees.people import People, person_at
from tests.support import zoo

RANDOM = np.random.default_rng(0)
TRAIN = pd.DataFrame(RANDOM.integers(0, 9, (1500, 70))).add_prefix("x")
WEIGHTS = RANDOM.uniform(0.02, 0.1, 70)
ACTIONS = {name: {"direction": "up", "max_change": 2} for name in TRAIN}


@pytest.mark.parametrize(("kind", "tolerance"), [("linear", 0.02), ("network", 0.02), ("function", 0.1)])
def test_advice_of_many_changes_costs_what_highs_finds(kind, tolerance):
    """With so many whole steps of like worth, the exact engine can run out of nodes, and then says so."""
    bias = -TRAIN.to_numpy().mean(axis=0) @ WEIGHTS - 1.5
    model = zoo.with_score(kind, TRAIN, dict(zip(TRAIN, WEIGHTS, strict=True)), bias)
    people = TRAIN[(TRAIN @ WEIGHTS + bias).between(-2.5, -1.5)][:4]
    advice = advise(model, people, train=TRAIN, favourable=1, actions=ACTIONS, invalidation=None).advice
    assert min(map(len, advice["changes"])) > 7
    for cost, is_proved, person in zip(advice["cost"], advice["proved"], people.to_numpy(), strict=True):
        enough = LinearConstraint(WEIGHTS, -bias - person @ WEIGHTS)
        room = Bounds(0, np.minimum(8 - person, 2))
        least = milp(1 / TRAIN.std(), constraints=enough, bounds=room, integrality=1, options={"mip_rel_gap": 0}).fun
        assert cost == pytest.approx(least, rel=1e-9 if is_proved else tolerance)


def test_without_steps_many_changes_are_proved_least():
    train = TRAIN + 0.5
    bias = -train.to_numpy().mean(axis=0) @ WEIGHTS - 2
    model = zoo.with_score("linear", train, dict(zip(train, WEIGHTS, strict=True)), bias)
    people = train[train @ WEIGHTS + bias < -2][:6]
    actions = {name: action | {"precision": 0} for name, action in ACTIONS.items()}
    advice = advise(model, people, train=train, favourable=1, actions=actions, invalidation=None).advice
    assert advice["proved"].all()
    for cost, person in zip(advice["cost"], people.to_numpy(), strict=True):
        enough = LinearConstraint(WEIGHTS, -bias - person @ WEIGHTS)
        room = Bounds(0, np.minimum(8.5 - person, 2))
        assert cost == pytest.approx(milp(1 / train.std(), constraints=enough, bounds=room).fun, rel=1e-6)


def test_local_search_on_trees_comes_near_the_proved_least_cost(monkeypatch):
    train = TRAIN.iloc[:, :24]
    model = HistGradientBoostingClassifier(max_iter=25, max_leaf_nodes=6).fit(train, train @ WEIGHTS[:24] > 6)
    problem = problem_for(model, train, Settings(favourable=True, actions={name: {} for name in train}))
    task = problem.task(problem.train.take(np.flatnonzero(~model.predict(train))[:25]))
    costs = []
    for work in (0, 100_000_000):
        monkeypatch.setattr("recourse_core.search.solvers.trees.solver.MAX_WORK", work)
        found = Driver().solve(task)
        assert model.predict(task.row_bounds.frame(task.everyone, found.points)).all()
        costs.append(task.row_bounds.cost(task.everyone, found.points).sum())
    assert found.proved.all()
    assert costs[1] <= costs[0] <= 1.05 * costs[1]


@njit
def measure_from_own_point(grid, people, state):
    start_at(grid, person_at(people, 0), state)
    look_within(state, np.inf)
    return measure_gains(grid, state)


@pytest.mark.parametrize("kind", ["histogram", "gradient"])
def test_one_pass_over_the_trees_gives_the_real_models_score_in_every_cell(kind):
    train = zoo.population(500, 0)
    model = zoo.pipeline(kind, train)
    actions = {name: {} for name in ("income", "debt", "grade")}
    problem = problem_for(model, train, Settings(target="paid", favourable=1, actions=actions))
    task = problem.task(problem.train.take(slice(1)))
    row_bounds = task.row_bounds
    grid = Grid.of(Ensemble.of(task.scorer, task.action_set), task.action_set.cost_table, followers=0)
    state = SearchState.on(grid, compile_rules(row_bounds))
    total = measure_from_own_point(grid, People.of(row_bounds, task.targets), state) + task.scorer.bias
    cells = np.arange(state.first_cell[-1])
    indices = np.zeros(len(cells), dtype=int)
    columns = np.searchsorted(state.first_cell, cells, side="right") - 1
    points = row_bounds.factual[indices]
    points[cells, columns] = state.values[cells]
    assert len(cells) > 15
    np.testing.assert_allclose(
        total + state.gains[cells], model.decision_function(row_bounds.frame(indices, points)), atol=1e-9
    )
    np.testing.assert_allclose(state.costs[cells], row_bounds.cost(indices, points))
