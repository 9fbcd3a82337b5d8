"""The additive solver on made-up gains of every shape, against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from recourse_core import advise, prepare
from recourse_core.data.rows import encode
from recourse_core.models.additive import Additive
from recourse_core.models.piecewise import Piecewise
from recourse_core.search.last_step import settle
from recourse_core.search.solvers.additive.solver import AdditiveSolver
from tests.support import oracle, zoo

TRAIN = zoo.population(400, 0).drop(columns="paid")
TRAIN["dti"] = (TRAIN["debt"] / TRAIN["income"]).round(2)
TRAIN["load"] = np.log1p(TRAIN["debt"] * TRAIN["hours"])
GRID = {
    "income": {"step": 3, "max_change": 18},
    "debt": {"precision": 0.5, "direction": "down", "min_change": 0.6, "weight": 1.5},
    "hours": {"step": 4, "max_change": 8, "weight": 0.6},
    "grade": {"order": zoo.GRADES, "direction": "up", "weight": 0.7},
    "home": {"values": ["own", "rent"], "weight": 0.5},
}
SHAPES = ["bins", "many bins", "line", "jumps", "spline"]


def random_gain(shape, values, random):
    low, high = values.min(), values.max()
    if shape == "line":
        return Piecewise.line(low, random.normal() * 2 / (high - low))
    count = 200 if shape == "many bins" else 6
    knots = np.unique([low, *random.choice(values, count), *random.uniform(low, high, count // 2), high])
    ends = np.append(knots, np.inf)
    heights = np.cumsum(random.normal(size=len(ends))) / np.sqrt(len(ends))
    if shape.endswith("bins"):
        return Piecewise.steps(ends, heights)
    origins = np.append(low, knots)
    if shape == "jumps":
        return Piecewise(ends, origins, np.column_stack([heights, random.normal(size=len(ends)) * 3 / (high - low)]))
    knots = np.linspace(low, high, 5)
    cubics = CubicSpline(knots, heights[:5]).c.T[:, ::-1]
    outside = [[heights[0], 0, 0, 0]], [[heights[4], 0, 0, 0]]
    return Piecewise(np.append(knots, np.inf), np.append(low, knots), np.vstack([outside[0], cubics, outside[1]]))


def check(seed, shapes, actions=GRID, train=TRAIN, people=None, complete=None, cost="l1", **keys):
    """Each person's cost is proved, and equals brute force on the model written again with NumPy."""
    random = np.random.default_rng(seed)
    problem = prepare(
        lambda rows: np.full(len(rows), 0.9), train=train, actions=actions, cost=cost, invalidation=None, **keys
    ).problem
    schema = problem.schema
    curves = [
        random_gain(random.choice(shapes), train[column.name].dropna().to_numpy(float), random)
        if column.is_number
        else None
        for column in schema.columns
    ]
    slot_gains = random.normal(size=schema.first_slots[-1]) / 3

    def logits(rows):
        total = np.zeros(len(rows))
        for column, curve, first, end in zip(
            schema.columns, curves, schema.first_slots, schema.first_slots[1:], strict=False
        ):
            if curve is None:
                total += slot_gains[first + pd.Index(column.levels).get_indexer(rows[column.name])]
            else:
                values = (
                    rows[column.name]
                    .to_numpy(train[column.name].dtype.newbyteorder("=") if column.name == "debt" else float)
                    .astype(float)
                )
                total += np.where(np.isnan(values), slot_gains[end - 1], curve(np.nan_to_num(values)))
        return total

    threshold = np.quantile(logits(train), 0.8) + 1e-4
    people = train[logits(train) < threshold].head(8) if people is None else people
    task = problem.task(encode(schema, people)[0], Additive.of(curves, schema.first_slots, slot_gains, -threshold))
    found = settle(task, AdditiveSolver().solve(task))
    max_changes = keys.get("rules", {}).get("max_changes")
    told = {name: action | {"codes": keys.get("codes", {}).get(name, [])} for name, action in actions.items()}
    optima = [
        oracle.brute_force(logits, train, person, told, threshold, cost, max_changes, complete)
        for _, person in people.iterrows()
    ]
    np.testing.assert_allclose(np.nan_to_num(found.costs, nan=np.inf), optima, rtol=1e-6)
    assert found.proved.all()
    return np.array(optima)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("cost", "max_changes"), [("l1", None), ("percentile", None), ("mad", 2)])
def test_each_shape_of_gain_under_each_cost(shape, cost, max_changes):
    optima = check(SHAPES.index(shape), [shape], cost=cost, rules={"max_changes": max_changes})
    assert np.isfinite(optima).any()


def follow(grid, person):
    moved = (grid["debt"] != person["debt"]) | (grid["income"] != person["income"])
    grid["dti"] = grid["dti"].mask(moved & grid["dti"].notna(), (grid["debt"] / grid["income"]).round(2))
    grid["age"] += 3 * (grid["grade"].map(zoo.GRADES.index) - zoo.GRADES.index(person["grade"]))
    return grid


FOLLOWERS = {"derived": {"dti": "debt / income"}, "linked": [{"column": "grade", "moves": "age", "by": 3}]}


@pytest.mark.parametrize("seed", range(4))
def test_a_ratio_a_link_and_an_inequality(seed):
    def complete(grid, person):
        grid = follow(grid, person)
        return grid[grid["income"] - 2 * grid["hours"] <= max(0, person["income"] - 2 * person["hours"])]

    rules = FOLLOWERS | {"require": ["income <= 2 * hours"], "max_changes": [None, 2][seed % 2]}
    check(seed, SHAPES, complete=complete, rules=rules)


def test_a_stored_ratio_that_is_off_counts_until_its_columns_move():
    people = TRAIN.head(10).assign(dti=lambda rows: rows["dti"] + np.tile([0.083, np.nan], 5))
    check(5, SHAPES, people=people, complete=follow, rules=FOLLOWERS)


@pytest.mark.parametrize("seed", range(2))
def test_formulas_and_rules_that_are_not_linear(seed):
    def complete(grid, person):
        grid["load"] = np.log1p(grid["debt"] * grid["hours"])
        return grid[grid["income"] * grid["hours"] <= max(2500, person["income"] * person["hours"])]

    rules = {"derived": {"load": "log1p(debt * hours)"}, "require": ["income * hours <= 2500"]}
    check(seed, SHAPES, complete=complete, rules=rules)


def test_a_changeable_column_that_a_link_drags_too():
    def complete(grid, person):
        grid["income"] += grid["hours"] - person["hours"]
        low, high = oracle.span(TRAIN, "income", GRID["income"], person["income"])
        return grid[grid["income"].between(low, high)]

    check(1, SHAPES, complete=complete, rules={"linked": [{"column": "hours", "moves": "income"}]})


@pytest.mark.parametrize("seed", range(2))
def test_policy_binds_those_whom_the_model_accepts_too(seed):
    def complete(grid, person):
        grid = follow(grid, person)
        return grid[(grid["hours"] >= 25) & (grid["dti"] <= 0.1) & ((grid["home"] == "own") | (grid["income"] > 40))]

    policy = ["hours >= 25", "dti <= 0.1", "home == 'own' or income > 40"]
    optima = check(seed, SHAPES, people=TRAIN.head(16), complete=complete, rules=FOLLOWERS, policy=policy)
    assert np.isinf(optima).any() and np.isfinite(optima).any()


def test_advice_steps_over_codes_and_leaves_gaps_alone():
    train = TRAIN.assign(debt=TRAIN["debt"].mask(TRAIN.index % 3 == 0))
    actions = {"income": {"max_change": 25}, "debt": GRID["debt"], "hours": {"max_change": 6}}
    check(2, SHAPES, actions, train, codes={"income": list(range(20, 80, 2))})


def test_a_bin_edge_in_single_precision_is_met_as_the_table_stores_it():
    train = TRAIN.astype({"debt": np.float32})
    check(3, ["many bins"], {"debt": {"precision": 0.1}, "hours": GRID["hours"]}, train)


def test_smooth_gains_on_a_fine_grid_equal_brute_force():
    """Near the optimum, thousands of points cost almost the same."""
    train = zoo.population(400, 0)
    numbers = ["income", "debt", "hours"]
    model = make_pipeline(FunctionTransformer(np.log1p), LogisticRegression()).fit(train[numbers], train["paid"])
    actions = {"income": {"step": 0.02, "direction": "up", "max": 200}, "hours": {"step": 0.02, "direction": "up"}}
    people = train[model.predict(train[numbers]) == 0].head(6)
    advice = advise(model, people, train=train[numbers], actions=actions, invalidation=None).advice
    weights = model[-1].coef_[0]
    for person, cost in zip(people.itertuples(), advice["cost"], strict=True):
        hours = np.arange(person.hours, train["hours"].max() + 0.01, 0.02)
        rest = model[-1].intercept_[0] + weights[1] * np.log1p(person.debt) + weights[2] * np.log1p(hours)
        raises = np.ceil(np.maximum(np.expm1(-rest / weights[0]) - person.income, 0) / 0.02) * 0.02
        costs = raises / train["income"].std() + (hours - person.hours) / train["hours"].std()
        assert cost == pytest.approx(costs[person.income + raises <= 200].min(), rel=2e-7)
    assert advice["proved"].all()


def test_continuous_logarithms_meet_the_optimum_worked_out_by_hand():
    """With gain log x + log y and cost x + y, the cheapest point has x = y."""
    train = pd.DataFrame(np.random.default_rng(0).uniform(1, 20, (200, 2)), columns=["x", "y"])
    model = make_pipeline(FunctionTransformer(np.log), LogisticRegression()).fit(train, train["x"] > 9)
    model[-1].coef_[:] = 1
    model[-1].intercept_[:] = -np.log(49)
    actions = {name: {"precision": 0, "weight": train[name].std()} for name in train}
    people = pd.DataFrame({"x": [2.0, 10.0], "y": [3.0, 2.0]})
    advice = advise(model, people, train=train, actions=actions, invalidation=None).advice
    np.testing.assert_allclose(advice["cost"], [(7 - 2) + (7 - 3), 4.9 - 2], rtol=2e-7)
    assert advice["proved"].all()


@pytest.mark.parametrize("kind", ["sigmoid", "isotonic", "classes"])
def test_several_linear_heads_equal_brute_force(kind):
    train = TRAIN.drop(columns="load").assign(paid=zoo.population(400, 0)["paid"])
    model = zoo.pipeline("logistic", train)
    keys = {"favourable": 1, "threshold": 0.6}
    if kind == "classes":
        train["paid"] += 2 * (train["hours"] + train["age"] > 80)
        keys = {"favourable": [1, 3]}
    else:
        model = CalibratedClassifierCV(model, method=kind, cv=3)
    model.fit(train.drop(columns="paid"), train["paid"])

    def accepts(rows):
        rows = rows[model.feature_names_in_]
        return np.isin(model.predict(rows), [1, 3]) if kind == "classes" else model.predict_proba(rows)[:, 1] >= 0.6

    adviser = prepare(model, train=train, target="paid", actions=GRID, rules=FOLLOWERS, invalidation=None, **keys)
    people = train[~accepts(train)].head(8)
    advice = adviser.advise(people).advice
    optima = [oracle.brute_force(accepts, train, person, GRID, rules=follow) for _, person in people.iterrows()]
    assert adviser.about()["engine"] == "additive"
    np.testing.assert_allclose(advice["cost"].fillna(np.inf), optima, rtol=1e-7)
    assert (advice["proved"] | (advice["status"] == "impossible")).all()
