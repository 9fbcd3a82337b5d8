"""The promise under a policy, on amounts and on every form of model; and the order and worth of what it advises."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from recourse_core import advise, prepare
from recourse_core.data.rows import encode
from recourse_core.promise.safety import ForecastSurface, LinearForecastSurface, Moves
from recourse_core.search.solver import BaseSolver
from recourse_core.search.task import Proposal
from tests.models import kinds
from tests.promise.lenders import LABELS, names, population, upward
from tests.support import zoo

TRAIN = zoo.population(800, 0)
PEOPLE = zoo.population(200, 1)
ACTIONS = {"income": {"direction": "up"}, "debt": {"direction": "down"}, "hours": {"max_change": 15}, "home": {}}
JOB = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": ACTIONS}
QUICK = {"invalidation": 0.1, "refits": 10}


def test_linear_forecasts_equal_those_from_scoring_every_refit():
    adviser = prepare(zoo.pipeline("logistic", TRAIN), **JOB, **QUICK)
    task = adviser.problem.task(encode(adviser.problem.schema, PEOPLE.assign(home=["own", "boat"] * 100))[0])
    (forecast,) = adviser.promise.pirr.search.forecasts
    quick, slow = forecast.around(task), ForecastSurface(forecast, task)
    assert isinstance(quick, LinearForecastSurface)
    random = np.random.default_rng(0)
    origins = task.row_bounds.factual + random.integers(0, 9, (200, 4)) * [1, 0.1, -1, 0]
    origins[::3, 3] = 2
    moves = Moves(np.repeat(task.everyone, 6), np.tile([0, 0, 1, 2, 3, 3], 200), np.tile([50.0, 70, 1, 30, 0, 1], 200))
    np.testing.assert_allclose(quick.at(task.everyone, origins), slow.at(task.everyone, origins))
    np.testing.assert_allclose(quick.after(origins, moves), slow.after(origins, moves))


def test_a_scorecards_forecast_after_a_move_equals_that_at_the_point_it_leads_to():
    bins = make_column_transformer((KBinsDiscretizer(5), ["income", "debt", "hours"]), (OneHotEncoder(), ["home"]))
    model = make_pipeline(bins, LogisticRegression()).fit(TRAIN.drop(columns="paid"), TRAIN["paid"])
    adviser = prepare(model, **JOB, **QUICK)
    task = adviser.problem.task(encode(adviser.problem.schema, PEOPLE)[0])
    surface = adviser.promise.pirr.search.forecasts[0].around(task)
    origins = task.row_bounds.factual + np.array([9, -1, 0, 0])
    moves = Moves(np.repeat(task.everyone, 5), np.tile([-1, 0, 0, 1, 3], 200), np.tile([0, 50.0, 70, 1, 1], 200))
    np.testing.assert_allclose(surface.after(origins, moves), surface.at(moves.indices, moves.made_from(origins)))


@pytest.mark.parametrize("kind", ["logistic", "lightgbm"])
@pytest.mark.parametrize("rule", ["debt <= 3", "debt <= 0.05 * income"])
def test_someone_who_fails_the_policy_is_refused_and_promised_advice_that_meets_it(kind, rule):
    model = zoo.pipeline(kind, TRAIN)
    result = advise(model, PEOPLE, **JOB, **QUICK, policy=[rule])
    fails = ~PEOPLE.eval(rule)
    is_accepted = model.predict(PEOPLE) == 1
    status = result.advice["status"]
    assert ((status == "approved") == (is_accepted & ~fails)).all() and (is_accepted & fails).sum() > 5
    assert result.counterfactuals.eval(f"{rule} + 1e-9").all() and model.predict(result.counterfactuals).all()
    assert (status[fails] == "advised").mean() > 0.75


def test_advice_on_a_price_is_lost_no_more_often_than_promised():
    def priced(random, count=300):
        rows = population(count, random).drop(columns="paid")
        return rows.assign(rate=12 - rows.sum(axis=1) + random.normal(0, 2, count))

    lost = {None: [], 0.1: []}
    for repeat in range(8):
        random = np.random.default_rng(repeat)
        train, people, *later = (priced(random) for _ in range(12))
        today, *following = (Ridge().fit(rows[names(4)], rows["rate"]) for rows in (train, *later))
        for target, shares in lost.items():
            job = {"train": train, "target": "rate", "accept": {"at_most": 11}, "actions": upward(4), "refits": 20}
            result = advise(today, people[:60], **job, invalidation=target)
            assert set(result.advice["status"]) == {"approved", "advised"}
            shares += [(each.predict(result.counterfactuals[names(4)]) > 11).mean() for each in following]
    assert 0.005 < np.mean(lost[0.1]) <= 0.1 and np.mean(lost[None]) > 0.3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["bins", "calibrated folds", "logistic bands"])
def test_the_promise_is_made_on_additive_models_and_on_several_heads(kind):
    actions = {"income": {"direction": "up"}, "hours": {"direction": "up"}, "home": {}}
    job = {"train": kinds.TRAIN, "actions": actions, "invalidation": 0.2, "refits": 4} | kinds.job_keys(kind)
    result = advise(kinds.fitted(kind), kinds.population(60, 1), **job)
    advised = result.advice[result.advice["status"] == "advised"]
    assert len(advised) > 15 and kinds.accepts(kind, result.counterfactuals).all()
    assert (advised["cost"] >= advised["cheapest_cost"]).all() and advised["cost"].sum() > advised[
        "cheapest_cost"
    ].sum()


def test_the_cheapest_of_the_alternatives_comes_first():
    """A solver that prefers the first column that works stands for any search without a proof."""

    class FirstColumn(BaseSolver):
        def solve(self, task):
            proposal = Proposal.nothing(task)
            for column in reversed(range(4)):
                points = task.row_bounds.factual.copy()
                points[:, column] = task.row_bounds.high[:, column]
                works = task.reaches(task.everyone, task.logits(task.everyone, points)[0])
                proposal.points[works] = points[works]
                proposal.found[works] = True
            return proposal

    train = population(500, 0)
    model = LogisticRegression().fit(train[names(4)], train["paid"])
    job = LABELS | {"train": train, "actions": upward(4), "invalidation": None}
    result = advise(model, population(80, 1), **job, method=FirstColumn(), alternatives=3)
    pieces = pd.concat([result.advice.dropna(subset="cost"), result.alternatives]).groupby("row")
    assert len(result.alternatives) > 40 and pieces["cost"].is_monotonic_increasing.all()
    assert result.changes["column"].nunique() > 1 and (result.advice["cheapest_cost"].equals(result.advice["cost"]))
    rows = result.alternative_counterfactuals
    assert model.predict(rows[names(4)]).all() and rows["row"].equals(result.alternatives["row"])


@pytest.mark.parametrize(("count", "scale", "is_made"), [(500, 60_000, True), (800, 100_000, False)])
def test_nobody_fragile_is_asked_much_more_for_next_to_nothing(count, scale, is_made):
    """The whole range of `loan` adds little to the score, so no allowed change meets the promise."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"merit": random.normal(size=count), "loan": random.integers(1, 31, count) * 1000})
    train = rows.assign(paid=random.logistic(size=count) < 2.5 + rows["merit"] - rows["loan"] / scale)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, train["paid"])
    people = pd.DataFrame({"merit": np.linspace(-1, 2, 3000), "loan": 24_000})
    people = people[np.abs(model.predict_proba(people)[:, 1] - 0.928) < 0.002]
    job = {"train": train, "target": "paid", "favourable": True, "threshold": 0.93}
    advice = advise(model, people, **job, actions={"loan": {"direction": "down"}}).advice
    fragile = advice[advice["status"] == "fragile"]
    assert len(fragile) > 10 and fragile["invalidation_bound"].notna().all() == is_made
    assert (fragile["cost"] <= 1.25 * fragile["cheapest_cost"]).all()


def test_promised_advice_on_a_step_ends_just_past_the_step():
    """Only `x0 > 1` matters, and its range goes on to 40, so a table's trial values are far apart."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x0": np.append(random.uniform(-3, 3, 799), 40).round(2), "x1": random.normal(size=800)})
    train = rows.assign(paid=random.random(800) < np.where(rows["x0"] > 1, 0.95, 0.1))
    model = DecisionTreeClassifier(max_depth=1).fit(rows, train["paid"])
    job = {"train": train, "target": "paid", "favourable": True, "actions": upward(1)}
    result = advise(model, rows[rows["x0"] < 0.5][:40], **job, **QUICK)
    assert (result.advice["status"] == "advised").all()
    assert result.counterfactuals["x0"].between(1, 1.4).all()
