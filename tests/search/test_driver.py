"""The driver: a user's own solver, the fallbacks, and whose proofs are believed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from recourse_core import InputError, advise, load_adviser, prepare
from recourse_core.search.driver import Driver
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.additive import linear
from recourse_core.search.task import Proposal
from tests.support import oracle, zoo

TRAIN = zoo.population(400, 0)
MODEL = zoo.pipeline("logistic", TRAIN)
PEOPLE = TRAIN[MODEL.predict(TRAIN[zoo.COLUMNS]) == 0].drop(columns="paid").head(12)
ACTIONS = {"income": {"direction": "up", "step": 2}, "hours": {"max_change": 10}}
KEYS = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": ACTIONS, "invalidation": None}


class Claiming:
    """Has only the protocol's three methods. It raises every number to its limit, and calls that the cheapest."""

    def __init__(self, is_believed):
        self.is_believed = is_believed

    def supports(self, task):
        return True

    def is_exact(self, task):
        return self.is_believed

    def solve(self, task):
        everyone = np.ones(len(task), dtype=bool)
        return Proposal(task.row_bounds.high + 1000, everyone, everyone.copy())


@pytest.mark.parametrize("is_believed", [False, True])
def test_a_users_solver_is_held_to_the_limits_and_proves_only_if_it_is_exact(is_believed):
    result = advise(MODEL, PEOPLE, method=Claiming(is_believed), **KEYS)
    oracle.check_result(result, zoo.scoring(MODEL), TRAIN, PEOPLE, ACTIONS)
    advised = result.advice[result.advice["status"] == "advised"]
    assert len(advised) and (result.counterfactuals["income"] >= TRAIN["income"].max() - 1).all()
    assert (advised["proved"] == is_believed).all()
    assert set(result.advice["status"]) <= {"advised", "not_found"}


class Typical(BaseSolver):
    """Moves people to the 90th percentile of the training rows."""

    def learn(self, problem):
        return {"typical": np.quantile(problem.train.values[:, problem.action_set.columns], 0.9, axis=0)}

    def solve(self, task):
        return Proposal.unproved(np.tile(task.problem.learned["typical"], (len(task), 1)), np.ones(len(task), bool))


def test_a_solver_finds_what_it_learnt_in_its_task():
    incomes = advise(MODEL, PEOPLE, method=Typical(), **KEYS).counterfactuals["income"]
    assert 0 <= incomes.min() - TRAIN["income"].quantile(0.9) <= incomes.median() - TRAIN["income"].quantile(0.9) < 2


def test_what_a_published_method_learnt_is_saved(tmp_path):
    adviser = prepare(MODEL, method={"name": "prototypes"}, **KEYS)
    adviser.save(tmp_path / "adviser")
    costs = adviser.advise(PEOPLE[:3]).advice["cost"]
    assert costs.notna().any() and load_adviser(tmp_path / "adviser").advise(PEOPLE[:3]).advice["cost"].equals(costs)


class Declining(Typical):
    def supports(self, task):
        return False


@pytest.mark.parametrize(
    ("method", "message"), [(Declining(), "Declining does not support"), (Typical, "method"), (object(), "method")]
)
def test_what_cannot_search_is_refused(method, message):
    with pytest.raises(InputError, match=message):
        prepare(MODEL, method=method, **KEYS)


def test_whom_an_engine_gives_up_on_goes_to_the_black_box_search(monkeypatch):
    expected = advise(MODEL, PEOPLE, **KEYS).advice
    monkeypatch.setattr(linear.LinearSolver, "solve", lambda _, task: Proposal.nothing(task))
    advice = advise(MODEL, PEOPLE, **KEYS).advice
    assert advice["cost"].notna().equals(expected["cost"].notna())
    np.testing.assert_allclose(advice["cost"], expected["cost"], rtol=0.05)


def test_a_target_of_nothing_gives_the_cheapest_point_that_meets_the_policy():
    problem = prepare(MODEL, policy=["income + hours >= 70"], **KEYS).plan.problem
    task = problem.task(problem.train.take(slice(20)))
    found = Driver().search(task.aiming(np.full(len(task), -1e6)))

    def policy(grid, _):
        return grid[grid["income"] + grid["hours"] >= 70]

    def accepts_all(rows):
        return np.ones(len(rows))

    optima = [oracle.brute_force(accepts_all, TRAIN, row, ACTIONS, rules=policy) for _, row in TRAIN[:20].iterrows()]
    np.testing.assert_allclose(found.costs, optima)
    assert 0 < np.count_nonzero(optima) < 20


def test_a_lower_price_is_sought_and_proved():
    model = LinearRegression().fit(TRAIN[["income", "hours"]], 20 - TRAIN["income"] / 10 - TRAIN["hours"] / 20)
    keys = {"train": TRAIN[["income", "hours"]], "actions": ACTIONS, "invalidation": None}
    people = keys["train"].head(12)
    advice = advise(model, people, accept={"at_most": 12.01}, **keys).advice

    def saving(rows):
        return -model.predict(rows)

    optima = np.array([oracle.brute_force(saving, TRAIN, row, ACTIONS, -12.01) for _, row in people.iterrows()])
    is_advised = advice["status"] == "advised"
    assert is_advised.equals(pd.Series((optima > 0) & np.isfinite(optima))) and advice["proved"][is_advised].all()
    np.testing.assert_allclose(advice["cost"][is_advised], optima[is_advised])
