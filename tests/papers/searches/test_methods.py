"""The published searches as ordinary `method:` choices."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from recourse_core import advise
from recourse_core.errors import InputError

METHODS = ["wachter", "sparse-wachter", "prototypes", "dice"]
ACTIONS = {
    "income": {"direction": "up", "step": 100, "max_change": 40_000},
    "debt": {"direction": "down"},
    "housing": {"values": ["rent", "own"]},
}


def truth(rows):
    return expit((rows["income"] - 50_000) / 5_000 - 2 * rows["debt"] + (rows["housing"] == "own") + rows["age"] / 40)


@pytest.fixture(scope="module")
def train():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": random.integers(18, 80, 600),
            "income": random.integers(20_000, 90_000, 600),
            "debt": random.uniform(0, 1, 600),
            "housing": random.choice(["rent", "own", "free"], 600),
        }
    )
    return rows.assign(ok=random.random(600) < truth(rows))


@pytest.fixture(scope="module")
def models(train):
    def fitted(estimator):
        columns = (StandardScaler(), ["age", "income", "debt"]), (OneHotEncoder(handle_unknown="ignore"), ["housing"])
        return make_pipeline(make_column_transformer(*columns), estimator).fit(train.drop(columns="ok"), train["ok"])

    return {
        "linear": fitted(LogisticRegression()),
        "network": fitted(MLPClassifier((16, 16), learning_rate_init=0.02, tol=0.01, random_state=0)),
        "trees": fitted(GradientBoostingClassifier(n_estimators=30, random_state=0)),
    }


def advised(model, train, method, people=None, **keys):
    people = train.drop(columns="ok").head(40) if people is None else people
    keys = {"actions": ACTIONS, "invalidation": None} | keys
    return advise(model, people, train=train, target="ok", favourable=True, method=method, **keys)


@pytest.mark.parametrize("kind", ["linear", "network"])
@pytest.mark.parametrize("method", METHODS)
def test_advice_is_accepted_allowed_and_no_cheaper_than_the_optimum(models, train, method, kind):
    result = advised(models[kind], train, {"name": method, "options": {"start": "noise"}}, threshold=0.7)
    before = result.applicants
    after = result.counterfactuals
    assert set(result.advice["status"]) == {"approved", "advised"}
    assert (models[kind].predict_proba(after.drop(columns="row"))[:, 1] >= 0.7).all()
    assert after["age"].equals(before["age"])
    assert (after["income"] - before["income"]).isin(range(0, 40_001, 100)).all()
    assert (after["debt"] <= before["debt"]).all()
    assert (after["housing"].isin(["rent", "own"]) | (after["housing"] == before["housing"])).all()
    if kind == "linear":
        least = advised(models[kind], train, "nearest", threshold=0.7).advice["cost"]
        assert not (result.advice["cost"] < least - 1e-9).any()


def test_trees_and_functions_are_searched_by_differences(models, train):
    people = train.drop(columns="ok").query("38_000 < income < 46_000").head(8)
    for model in (models["trees"], truth):
        status = advised(model, train, {"name": "wachter", "options": {"steps": 100}}, people).advice["status"]
        assert set(status) <= {"approved", "advised"}
        assert (status == "advised").sum() >= 4


@pytest.mark.parametrize("method", METHODS)
def test_advice_does_not_depend_on_who_else_applies(models, train, method):
    people = train.drop(columns="ok").head(40)
    choice = {"name": method, "options": {"start": "random"}}
    together = advised(models["network"], train, choice).advice["cost"].to_numpy(float, na_value=np.nan)
    picks = np.flatnonzero(together > 0)[::-3]
    assert np.array_equal(advised(models["network"], train, choice, people.iloc[picks]).advice["cost"], together[picks])


def test_the_promise_raises_a_published_search(models, train):
    advice = advised(models["linear"], train, "wachter", invalidation=0.1, refits=19).advice.query(
        "status == 'advised'"
    )
    assert len(advice) >= 10
    assert (advice["invalidation_bound"] <= 0.1).all()
    assert (advice["cost"] >= advice["cheapest_cost"] - 1e-9).all()


def test_a_limit_on_the_number_of_changes_is_kept(models, train):
    choice = {"name": "sparse-wachter", "options": {"weight": 200}}
    free, limited = (advised(models["linear"], train, choice, rules=rules) for rules in ({}, {"max_changes": 1}))
    assert free.advice["changes"].list.len().max() > 1
    assert limited.advice["changes"].list.len().max() == 1
    assert len(limited.counterfactuals) >= 0.8 * len(free.counterfactuals)


def test_a_column_of_mostly_zeros_gives_the_same_advice_in_any_unit():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"gain": random.exponential(2.0, 400) * (random.random(400) < 0.08), "x": random.normal(size=400)}
    )
    table["ok"] = table["gain"] + table["x"] + random.normal(size=400) > 1
    costs = []
    for unit in (1, 100):
        train = table.assign(gain=table["gain"] * unit)
        costs.append(advised("logistic", train, "wachter", actions={"gain": {}, "x": {}}).advice["cost"].dropna())
    assert len(costs[0]) > 20
    assert costs[1].to_numpy() == pytest.approx(costs[0].to_numpy(), rel=1e-3)


def test_missing_and_unseen_values_survive(models, train):
    people = pd.DataFrame({"age": 30, "income": 30_000, "debt": [0.5, np.nan], "housing": ["boat", "rent"]})
    assert advised(models["network"], train, "dice", people.head(1)).advice["status"].tolist() == ["advised"]
    gappy = train.assign(debt=train["debt"].mask(train.index % 9 == 0))
    after = advised("logistic", gappy, "dice", people.tail(1)).counterfactuals
    assert after["debt"].isna().tolist() == [True]


def test_an_unknown_option_is_named(train):
    with pytest.raises(InputError, match="stepz"):
        advised("logistic", train, {"name": "dice", "options": {"stepz": 3}})
