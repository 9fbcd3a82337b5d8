"""Each engine's cost against an independent optimum: HiGHS or brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from recourse_core import prepare
from tests.support import oracle, zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRAIN = zoo.population(1200, 0)
GRID = {
    "income": {"step": 3, "max_change": 30},
    "debt": {"step": 0.7, "direction": "down", "weight": 1.5},
    "hours": {"step": 4, "max_change": 12, "weight": 0.6},
    "grade": {"order": zoo.GRADES, "direction": "up", "weight": 0.7},
    "home": {"values": ["own", "rent"], "weight": 0.5},
}


def advice_for(model, actions, engine, count=25, train=TRAIN, **keys):
    adviser = prepare(model, train=train, target="paid", favourable=1, actions=actions, invalidation=None, **keys)
    assert adviser.about()["engine"] == engine
    people = train.drop(columns="paid")
    people = people[zoo.scoring(model)(people) < 0.5].head(count)
    return people, adviser.advise(people)


def costs_and_optima(model, actions, engine, count=25, cost="l1", max_changes=None, train=TRAIN):
    people, result = advice_for(model, actions, engine, count, train, cost=cost, rules={"max_changes": max_changes})
    score = zoo.scoring(model)
    oracle.check_result(result, score, train, people, actions, 0.5, cost, max_changes)
    optima = [oracle.brute_force(score, train, row, actions, 0.5, cost, max_changes) for _, row in people.iterrows()]
    return result.advice, result.advice["cost"].fillna(np.inf).to_numpy(), np.array(optima)


def highs_optimum(model, person, actions):
    """One variable for each direction of a number and each level of a category."""

    def log_odds(name, value):
        return model.decision_function(pd.DataFrame([{**person, name: value}]))[0]

    today = log_odds("age", person["age"])
    variables = []
    for name, action in actions.items():
        own = person[name]
        if oracle.is_category(TRAIN, name, action):
            ends = [(level, 1, 1) for level in oracle.choices(TRAIN, name, action, own) if level != own]
        else:
            step = oracle.step_of(TRAIN, name, action)
            reaches = np.array(oracle.span(TRAIN, name, action, own)) - own
            ends = [(own + np.sign(r) * (step or 1), abs(r) / (step or 1) + 1e-9, bool(step)) for r in reaches if r]
        for value, most, is_whole in ends:
            gain = log_odds(name, value) - today
            cost = oracle.price(TRAIN, name, action, own, value)
            variables.append((name, gain, cost, np.floor(most) if is_whole else most, is_whole))
    names, gains, costs, most, is_whole = map(np.array, zip(*variables, strict=True))
    constraints = [LinearConstraint(gains * 1e4, -today * 1e4)]
    constraints += [LinearConstraint((names == name) * 1.0, 0, 1) for name in ("grade", "home")]
    found = milp(
        costs, constraints=constraints, integrality=is_whole, bounds=Bounds(0, most), options={"mip_rel_gap": 0}
    )
    return found.fun if found.success else np.inf


@pytest.mark.parametrize("seed", range(4))
def test_linear_cost_equals_highs(seed):
    random = np.random.default_rng(seed)
    actions = {
        "income": {"step": int(random.integers(1, 8)), "max_change": int(random.integers(8, 30))},
        "debt": {"max_change": random.uniform(0.5, 4)} | ({"step": 0.25} if seed % 2 else {}),
        "hours": {"direction": "up", "max": 55},
        "grade": {"order": zoo.GRADES, "max_change": 2},
        "home": {},
    }
    actions = {name: action | {"weight": random.uniform(0.4, 2)} for name, action in actions.items()}
    model = zoo.pipeline("logistic", TRAIN)
    people, result = advice_for(model, actions, "linear", 15)
    oracle.check_result(result, zoo.scoring(model), TRAIN, people, actions)
    optima = np.array([highs_optimum(model, row, actions) for _, row in people.iterrows()])
    np.testing.assert_allclose(result.advice["cost"].fillna(np.inf), optima, rtol=1e-6)
    assert (result.advice["status"] == np.where(np.isinf(optima), "impossible", "advised")).all()


@pytest.mark.parametrize("kind", ["logistic", "lightgbm"])
@pytest.mark.parametrize(("cost", "max_changes"), [("mad", None), ("percentile", None), ("l1", 1), ("percentile", 2)])
def test_exact_engines_equal_brute_force_under_other_costs_and_caps(kind, cost, max_changes):
    engine = "linear" if kind == "logistic" else "trees"
    advice, costs, optima = costs_and_optima(zoo.pipeline(kind, TRAIN), GRID, engine, 15, cost, max_changes)
    np.testing.assert_allclose(costs, optima, rtol=1e-9)
    assert (advice["proved"] | (advice["status"] == "impossible")).all()


@pytest.mark.parametrize("kind", zoo.TREES)
def test_trees_equal_brute_force(kind):
    advice, costs, optima = costs_and_optima(zoo.pipeline(kind, TRAIN), GRID, "trees", 15)
    np.testing.assert_allclose(costs, optima, rtol=1e-9)
    assert (advice["proved"] | (advice["status"] == "impossible")).all()


@pytest.mark.parametrize("kind", ["histogram", "xgboost", "lightgbm"])
def test_native_categories_and_missing_values_equal_brute_force(kind):
    train = TRAIN.astype({"grade": pd.CategoricalDtype(zoo.GRADES), "home": "category"})
    train = train.assign(debt=train["debt"].mask(train.index % 5 == 0), age=train["age"].mask(train.index % 7 == 0))
    train["home"] = train["home"].mask(train.index % 6 == 1)
    model = zoo.ESTIMATORS[kind](0)
    if kind == "xgboost":
        model.set_params(enable_categorical=True, max_cat_to_onehot=1)
    _, costs, optima = costs_and_optima(model.fit(train[zoo.COLUMNS], train["paid"]), GRID, "trees", 15, train=train)
    np.testing.assert_allclose(costs, optima, rtol=1e-9)


@pytest.mark.parametrize("kind", ["relu", "tanh"])
@pytest.mark.parametrize(
    ("names", "max_changes"), [(list(GRID), None), (["income", "debt", "hours"], None), (list(GRID), 2)]
)
def test_networks_are_within_two_percent_of_brute_force(kind, names, max_changes):
    actions = {name: GRID[name] for name in names}
    _, costs, optima = costs_and_optima(zoo.pipeline(kind, TRAIN), actions, "gradient", 30, "l1", max_changes)
    is_possible = np.isfinite(optima)
    assert (np.isfinite(costs) == is_possible).all()
    assert 1 - 1e-9 <= np.mean(costs[is_possible] / optima[is_possible]) <= 1.02


@pytest.mark.parametrize("kind", ["logistic", "tanh", "lightgbm", "forest"])
def test_black_boxes_are_within_five_percent_of_brute_force(kind):
    _, costs, optima = costs_and_optima(zoo.black_box(zoo.pipeline(kind, TRAIN)), GRID, "beam")
    is_possible = np.isfinite(optima)
    assert (np.isfinite(costs) == is_possible).all()
    assert 1 - 1e-9 <= np.mean(costs[is_possible] / optima[is_possible]) <= 1.05


@pytest.mark.parametrize(
    ("kind", "engine", "slack"), [("logistic", "additive", 1e-7), ("relu", "beam", 0.05), ("xgboost", "trees", 1e-9)]
)
def test_links_and_inequalities_against_brute_force(kind, engine, slack):
    def rules(grid, person):
        grid["age"] += 3 * (grid["grade"].map(zoo.GRADES.index) - zoo.GRADES.index(person["grade"]))
        return grid[grid["income"] - 2 * grid["hours"] <= max(0, person["income"] - 2 * person["hours"])]

    keys = {"linked": [{"column": "grade", "moves": "age", "by": 3}], "require": ["income <= 2 * hours"]}
    model = zoo.pipeline(kind, TRAIN)
    people, result = advice_for(model, GRID, engine, 20, rules=keys)
    optima = np.array(
        [oracle.brute_force(zoo.scoring(model), TRAIN, row, GRID, rules=rules) for _, row in people.iterrows()]
    )
    costs = result.advice["cost"].to_numpy()
    is_possible = np.isfinite(optima)
    assert (np.isfinite(costs) == is_possible).all()
    assert 1 - 1e-9 <= np.mean(costs[is_possible] / optima[is_possible]) <= 1 + slack
