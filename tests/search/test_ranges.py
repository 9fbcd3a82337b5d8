"""Ranges around advice: the real model accepts all of them, and they are as wide as it allows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, SplineTransformer

from recourse_core import prepare
from recourse_core.data.rows import encode
from recourse_core.promise.across_ranges import range_finder
from recourse_core.promise.bounds import Replayed
from recourse_core.promise.safety import Outlook
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRAIN = zoo.population(1000, 0)
TRAIN["ratio"] = (TRAIN["debt"] / TRAIN["income"]).round(3)
ACTIONS = {
    "income": {"max_change": 30},
    "debt": {"precision": 0.1, "direction": "down", "weight": 0.5},
    "hours": {"max_change": 15},
    "grade": {"order": zoo.GRADES, "direction": "up"},
}
RULES = {"derived": {"ratio": "debt / income"}, "require": ["income <= 3 * hours"]}


@cache
def model_of(kind):
    columns = TRAIN.drop(columns="paid")
    if kind == "curves":
        steps = make_column_transformer(
            (SplineTransformer(n_knots=6), ["income", "hours"]),
            (KBinsDiscretizer(8, strategy="uniform"), ["debt", "ratio"]),
            (OneHotEncoder(), ["grade", "home"]),
        )
        return make_pipeline(steps, LogisticRegression(C=100, max_iter=500)).fit(columns, TRAIN["paid"])
    if kind == "calibrated":
        return CalibratedClassifierCV(zoo.pipeline("lightgbm", TRAIN), cv=3).fit(columns, TRAIN["paid"])
    return zoo.black_box(zoo.pipeline("logistic", TRAIN)) if kind == "function" else zoo.pipeline(kind, TRAIN)


class Advised:
    """Some refused people's advice, with its ranges."""

    def __init__(self, model, train=TRAIN, count=30, actions=ACTIONS, **keys):
        keys = {"invalidation": None, "rules": RULES} | keys
        self.adviser = prepare(model, train=train, target="paid", favourable=1, actions=actions, **keys)
        self.score = zoo.scoring(model)
        problem = self.adviser.problem
        people = train[self.score(train) < 0.5].head(count)
        task = problem.task(encode(problem.schema, people)[0])
        pirr = self.adviser.promise and self.adviser.promise.pirr
        verified = self.adviser.driver.advise(task, pirr and pirr.secure)
        found = np.flatnonzero(verified.advice.found)
        self.task = task.take(found)
        self.people = people.iloc[found].reset_index(drop=True)
        self.points = verified.advice.points[found]
        self.is_met = verified.is_met[found]
        self.ranges = range_finder(problem, pirr).ranges(task, found, self.points, self.is_met)
        self.names = problem.action_set.names
        self.low = self.ranges.low[:, : len(self.names)]
        self.high = self.ranges.high[:, : len(self.names)]

    def drawn(self, each=150):
        """Whose each point is, and points of the ranges: on and off the grid, and many at a corner."""
        random = np.random.default_rng(0)
        owners = np.repeat(self.task.everyone, each)
        shares = np.clip(random.uniform(-0.3, 1.3, self.low[owners].shape), 0, 1)
        points = np.clip(
            self.low[owners] + shares * (self.high - self.low)[owners], self.low[owners], self.high[owners]
        )
        points[::2] = np.clip(points[::2].round(1), self.low[owners[::2]], self.high[owners[::2]])
        return owners, points

    def rows(self, owners, points):
        """The people at these points, with the ratio worked out here."""
        rows = self.people.iloc[owners].reset_index(drop=True)
        for name, values in zip(self.names, points.T, strict=True):
            rows[name] = np.array(sorted(zoo.GRADES))[values.astype(int)] if name == "grade" else values
        rows["ratio"] = (rows["debt"] / rows["income"]).round(3)
        return rows.astype({"debt": self.people["debt"].dtype})

    def keeps_rule(self, owners, rows):
        today = (self.people["income"] - 3 * self.people["hours"]).to_numpy()[owners]
        return (rows["income"] - 3 * rows["hours"] <= np.maximum(today, 0) + 1e-9).to_numpy()


@pytest.mark.parametrize("kind", ["logistic", "curves", "relu", "tanh", "forest", "xgboost", "lightgbm", "calibrated"])
def test_the_real_model_accepts_any_mix_of_values_within_the_ranges(kind):
    advised = Advised(model_of(kind))
    owners, points = advised.drawn()
    rows = advised.rows(owners, points)
    assert (advised.score(rows) >= 0.5).all()
    assert advised.keeps_rule(owners, rows).all()
    assert rows["ratio"].between(advised.ranges.low[owners, -1], advised.ranges.high[owners, -1]).all()

    row_bounds = advised.task.row_bounds
    is_changed = row_bounds.changed(advised.task.everyone, advised.points)
    assert ((advised.low <= advised.points) & (advised.points <= advised.high)).all()
    assert (advised.low == advised.high)[~is_changed].all()
    for end in (advised.low, advised.high):
        assert row_bounds.allows(advised.task.everyone, end).all()
    assert (advised.low < advised.high)[:, :3][is_changed[:, :3]].mean() > 0.6


@pytest.mark.parametrize("kind", ["logistic", "curves", "relu", "xgboost", "lightgbm"])
def test_one_step_past_an_end_some_mix_is_refused(kind):
    actions = {"income": {"max_change": 25}, "hours": {"max_change": 15}}
    advised = Advised(model_of(kind), count=90, actions=actions, rules={"require": RULES["require"]})
    row_bounds = advised.task.row_bounds
    is_tight = []
    for person, column in zip(*np.nonzero(row_bounds.changed(advised.task.everyone, advised.points)), strict=True):
        for past in (advised.low[person, column] - 1, advised.high[person, column] + 1):
            if row_bounds.low[person, column] <= past <= row_bounds.high[person, column]:
                others = np.arange(advised.low[person, 1 - column], advised.high[person, 1 - column] + 1)
                owners = np.full(len(others), person)
                rows = advised.people.iloc[owners].assign(
                    **{advised.names[column]: past, advised.names[1 - column]: others}
                )
                is_tight.append(((advised.score(rows) <= 0.5) | ~advised.keeps_rule(owners, rows)).any())
    assert len(is_tight) > 15
    assert np.mean(is_tight) >= (0.9 if kind == "relu" else 1)


def test_a_range_stops_short_of_a_code_and_says_when_it_reaches_the_limit():
    actions = {"income": {"direction": "up", "max": 200}}
    advised = Advised(model_of("logistic"), actions=actions, rules={}, codes={"income": [99]})
    is_under = advised.points[:, 0] < 99
    assert is_under.any()
    assert not is_under.all()
    assert advised.low.tolist() == advised.points.tolist()
    assert advised.high[:, 0].tolist() == np.where(is_under, 98, 200).tolist()
    assert advised.ranges.reaches_high[:, 0].tolist() == (~is_under).tolist()


def test_single_precision_does_not_carry_an_end_over_a_threshold():
    """Between 0.2 and 0.4 in single precision, LightGBM splits just over 0.3 and just under its single."""
    train = pd.DataFrame({"debt": np.tile(np.float32([0.1, 0.2, 0.4, 0.5]), 50)}).assign(
        paid=lambda t: (t.debt < 0.3) * 1
    )
    model = zoo.ESTIMATORS["lightgbm"](0).fit(train[["debt"]], train["paid"])
    advised = Advised(model, train, 2, {"debt": {"step": 0.1, "min_change": 0.3}}, rules={})
    ends = pd.DataFrame({"debt": np.float32([*advised.low[:, 0], *advised.high[:, 0]])})
    assert model.predict(ends).all()
    assert (advised.low < advised.high).any()


def test_a_black_box_gets_no_range():
    advised = Advised(model_of("function"), count=5)
    assert advised.low.tolist() == advised.points.tolist() == advised.high.tolist()


@pytest.mark.parametrize("kind", ["logistic", "lightgbm"])
def test_where_the_promise_is_said_to_hold_every_point_is_as_safe_as_it_asks(kind):
    advised = Advised(model_of(kind), invalidation=0.2)
    pirr = advised.adviser.promise.pirr
    [bound] = [each for each in pirr.bounds if isinstance(each, Replayed)]
    surfaces = [forecast.around(advised.task) for forecast in pirr.search.forecasts]
    owners, points = advised.drawn(60)
    safeties = np.divide(*Outlook.at(surfaces, owners, points))[:, 0]
    at_advice = np.divide(*Outlook.at(surfaces, advised.task.everyone, advised.points))[:, 0]
    holds = advised.ranges.holds_promise
    assert (safeties >= np.minimum(bound.needed, at_advice)[owners] - 1e-6)[holds[owners]].all()
    assert (advised.score(advised.rows(owners, points)) >= 0.5).all()
    assert not holds[~advised.is_met].any()
    assert (holds & (advised.low < advised.high).any(axis=1))[advised.is_met].mean() > 0.7


def test_given_versions_that_accept_the_advice_accept_its_range():
    versions = [zoo.pipeline("lightgbm", TRAIN.sample(700, random_state=seed)) for seed in range(3)]
    advised = Advised(model_of("lightgbm"), invalidation=0.25, refits=0, versions=versions)
    owners, points = advised.drawn(60)
    holds = advised.ranges.holds_promise
    assert (holds & (advised.low < advised.high).any(axis=1)).sum() > 10
    for version in versions:
        assert version.predict(advised.rows(owners, points).drop(columns="paid"))[holds[owners]].all()
