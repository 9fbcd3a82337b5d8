"""The tree solver with followers, rules, a policy, codes and several heads, against brute force on the real model."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline

from recourse_core import prepare
from tests.support import oracle, zoo

TRAIN = zoo.population(1200, 0)
TRAIN["ratio"] = (TRAIN["debt"] / TRAIN["income"]).round(3)
TRAIN["strain"] = np.abs(TRAIN["hours"] - 45) * TRAIN["debt"]
DERIVED = {"ratio": "debt / income", "strain": "abs(hours - 45) * debt"}
GRID = {
    "income": {"step": 3, "max_change": 24},
    "debt": {"step": 0.7, "direction": "down", "weight": 1.5},
    "hours": {"step": 4, "max_change": 12, "weight": 0.6},
    "grade": {"order": zoo.GRADES, "direction": "up", "weight": 0.7},
}


def with_followers(grid, person):
    moved = (grid["debt"] != person["debt"]) | (grid["income"] != person["income"])
    grid["ratio"] = grid["ratio"].mask(moved, (grid["debt"] / grid["income"]).round(3))
    grid["strain"] = np.abs(grid["hours"] - 45) * grid["debt"]
    grid["age"] += 3 * (grid["grade"].map(zoo.GRADES.index) - zoo.GRADES.index(person["grade"]))
    return grid


def assert_proved_least(model, actions, complete, count=12, people=None, oracle_actions=None, engine="trees", **keys):
    adviser = prepare(model, train=TRAIN, target="paid", favourable=1, actions=actions, invalidation=None, **keys)
    assert adviser.about()["engine"] == engine
    score = zoo.scoring(model)
    people = TRAIN[score(TRAIN) < 0.5] if people is None else people
    people = people.drop(columns="paid").head(count)
    advice = adviser.advise(people).advice
    max_changes = keys.get("rules", {}).get("max_changes")
    optima = [
        oracle.brute_force(
            score, TRAIN, row, oracle_actions or actions, 0.5, keys.get("cost", "l1"), max_changes, complete
        )
        for _, row in people.iterrows()
    ]
    assert np.isfinite(optima).sum() >= count / 3
    np.testing.assert_allclose(advice["cost"].fillna(np.inf), optima, rtol=1e-9)
    assert (advice["proved"] | (advice["status"] == "impossible")).all()


@pytest.mark.parametrize(
    ("kind", "cost", "max_changes"), [("lightgbm", "l1", None), ("xgboost", "percentile", None), ("forest", "l1", 2)]
)
def test_a_ratio_a_product_a_link_and_a_rule(kind, cost, max_changes):
    def rules(grid, person):
        grid = with_followers(grid, person)
        return grid[grid["income"] - 2 * grid["hours"] <= max(0, person["income"] - 2 * person["hours"])]

    keys = {
        "derived": DERIVED,
        "linked": [{"column": "grade", "moves": "age", "by": 3}],
        "require": ["income <= 2 * hours"],
        "max_changes": max_changes,
    }
    assert_proved_least(zoo.pipeline(kind, TRAIN), GRID, rules, rules=keys, cost=cost)


def test_a_policy_binds_those_whom_the_model_accepts_too():
    def rules(grid, person):
        grid = with_followers(grid, person)
        return grid[
            (grid["ratio"] <= 0.06) & (grid["hours"] >= 25) & ((grid["grade"] != "school") | (grid["income"] > 60))
        ]

    policy = ["ratio <= 0.06", "hours >= 25", "grade != 'school' or income > 60"]
    keys = {"derived": DERIVED, "linked": [{"column": "grade", "moves": "age", "by": 3}]}
    model = zoo.pipeline("lightgbm", TRAIN)
    people = TRAIN[(TRAIN["ratio"] > 0.06) | (TRAIN["hours"] < 25)]
    assert (zoo.scoring(model)(people.head(16)) > 0.5).any()
    assert_proved_least(model, GRID, rules, 16, people, rules=keys, policy=policy)


@pytest.mark.parametrize("engine", ["trees", "beam"])
def test_least_changes_precisions_personal_limits_and_codes(engine):
    """The grids are small enough for the black-box solver to try every point."""
    actions = {
        "income": {"precision": 4, "min_change": 7, "max_change": "0.4 * income", "direction": "up"},
        "debt": {"precision": 2, "direction": "down"},
        "hours": {"step": 3, "max_change": 9, "direction": "up"},
    }
    codes = {"income": [48, 60, 64], "hours": [37, 38]}
    with_codes = {name: action | {"codes": codes.get(name, [])} for name, action in actions.items()}
    model = zoo.pipeline("lightgbm", TRAIN)
    model = model if engine == "trees" else zoo.black_box(model)
    people = TRAIN[zoo.scoring(model)(TRAIN) < 0.5].query("income > 35 and debt < 8")
    assert_proved_least(model, actions, None, 16, people, with_codes, engine, codes=codes)


@pytest.mark.parametrize(("kind", "method"), [("lightgbm", "sigmoid"), ("xgboost", "isotonic"), ("forest", "sigmoid")])
def test_a_mean_of_calibrated_folds(kind, method):
    *steps, last = (step for _, step in zoo.pipeline(kind, TRAIN).steps)
    model = make_pipeline(*steps, CalibratedClassifierCV(last, method=method, cv=3))
    model.fit(TRAIN.drop(columns="paid"), TRAIN["paid"])
    keys = {"derived": DERIVED, "linked": [{"column": "grade", "moves": "age", "by": 3}]}
    assert_proved_least(model, GRID, with_followers, rules=keys)


def test_the_likeliest_of_several_classes():
    *steps, last = (step for _, step in zoo.pipeline("lightgbm", TRAIN).steps)
    grades = np.where(TRAIN["paid"], np.where(TRAIN["age"] > 50, "A", "B"), np.where(TRAIN["debt"] > 4, "C", "D"))
    train = TRAIN.drop(columns="paid")
    model = make_pipeline(*steps, last).fit(train, grades)

    def is_accepted(rows):
        return np.isin(model.predict(rows[train.columns]), ["A", "B"])

    keys = {"derived": DERIVED, "linked": [{"column": "grade", "moves": "age", "by": 3}]}
    people = train[~is_accepted(train)].head(12)
    adviser = prepare(model, train=train, favourable=["A", "B"], actions=GRID, rules=keys, invalidation=None)
    advice = adviser.advise(people).advice
    optima = [oracle.brute_force(is_accepted, train, row, GRID, rules=with_followers) for _, row in people.iterrows()]
    np.testing.assert_allclose(advice["cost"].fillna(np.inf), optima, rtol=1e-9)
    assert (advice["proved"] | (advice["status"] == "impossible")).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("engine", ["gradient", "beam"])
def test_inexact_solvers_start_from_the_change_that_a_policy_forces(engine):
    model = zoo.pipeline("relu", TRAIN)
    score = zoo.scoring(model)
    actions = GRID | {"income": {"precision": 3, "min_change": 5, "max_change": 24}}
    people = TRAIN[TRAIN["hours"].between(20, 29)].drop(columns="paid").head(16)
    keys = {"actions": actions, "policy": ["hours >= 30"], "invalidation": None}
    adviser = prepare(
        model if engine == "gradient" else zoo.black_box(model), train=TRAIN, target="paid", favourable=1, **keys
    )
    assert adviser.about()["engine"] == engine
    result = adviser.advise(people)
    oracle.check_result(result, score, TRAIN, people, actions)
    assert (result.counterfactuals["hours"] >= 30).all()
    optima = np.array(
        [
            oracle.brute_force(score, TRAIN, row, actions, rules=lambda grid, _: grid.query("hours >= 30"))
            for _, row in people.iterrows()
        ]
    )
    costs = result.advice["cost"].to_numpy()
    assert (np.isfinite(costs) == np.isfinite(optima)).all()
    assert 1 - 1e-9 <= np.nanmean(costs / optima) <= 1.05
