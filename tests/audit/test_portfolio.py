"""Who has no recourse, and the few actions that serve the most, on models whose answers can be counted by hand."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from recourse_core import prepare
from recourse_core.audit.common_actions import best_cover, common_actions
from recourse_core.audit.portfolio import portfolio
from recourse_core.audit.review import Advised
from recourse_core.data.rows import encode


@pytest.mark.parametrize("seed", range(20))
def test_the_best_cover_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    sets = random.random((14, 25)) < random.uniform(0.05, 0.4)
    most = max(sets[list(three)].any(axis=0).sum() for three in combinations(range(14), 3))
    assert sets[best_cover(sets, 3)].any(axis=0).sum() == most


def test_the_few_actions_serve_as_many_as_brute_force_on_the_real_model():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.integers(0, 10, 600), "b": random.integers(0, 10, 600)})
    rows["c"] = random.choice([0, 1, 2], 600)
    model = GradientBoostingClassifier(n_estimators=20, random_state=0)
    model.fit(rows, np.sin(rows["a"]) + np.cos(rows["b"] + rows["c"]) > 0.9)
    actions = {"a": {}, "b": {"direction": "up", "max_change": 2}, "c": {"values": [0, 1, 2]}}
    problem = prepare(model, train=rows, actions=actions, invalidation=None).problem
    people = rows[~model.predict(rows)].head(60)
    spreads = dict(zip("ab", problem.schema.spreads, strict=False))
    most_cost = 1.5

    def served(changes):
        moved = people.copy()
        for name, change in changes:
            moved[name] = change if name == "c" else (people[name] + change).clip(0, 9)
        cost = sum((moved[name] - people[name]).abs() / spreads[name] for name in "ab") + (moved["c"] != people["c"])
        return model.predict(moved) & (cost <= most_cost).to_numpy()

    singles = [*product("a", (1, 2, 5, 10, -1, -2, -5, -10)), *product("b", (1, 2)), *product("c", (0, 1, 2))]
    pairs = [(one, other) for one, other in combinations(singles, 2) if one[0] != other[0]]
    sets = [served(changes) for changes in [*((each,) for each in singles), *pairs]]
    most = max((one | two | three).sum() for one, two, three in combinations(sets, 3))

    found = common_actions(problem, encode(problem.schema, people)[0], most_cost)
    chosen = [
        served([(each["column"], each.get("by", each.get("to"))) for each in action["changes"]]) for action in found
    ]
    assert [action["serves"] for action in found] == [each.sum() for each in chosen]
    assert 10 < found[-1]["so_far"] == np.any(chosen, axis=0).sum() == most < len(people)


def test_the_columns_and_limits_that_lock_people_out_are_named_with_their_counts():
    """It takes an income of 50, and 200 after a default. Nobody may gain more than 10, or hold more than 3 cards."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"income": random.integers(10, 100, 400), "default": random.random(400) < 0.1})
    rows = rows.assign(age=random.integers(20, 70, 400), cards=random.choice([1, 5], 400, p=[0.95, 0.05]))

    def model(people):
        return 1 / (1 + np.exp((49.5 + 150 * people["default"] - people["income"]).to_numpy(float) / 10))

    actions = {"income": {"direction": "up", "max_change": 10}}
    adviser = prepare(model, train=rows, actions=actions, policy=["cards <= 3"], invalidation=None)
    people = rows[(model(rows) < 0.5) | (rows["cards"] > 3)]
    found = portfolio(adviser.plan.problem, people, Advised.of(adviser.advise(people)))

    is_near = people["income"] >= 40
    is_clean = ~people["default"]
    has_few = people["cards"] <= 3
    assert found["impossible"] + found["not_found"] == (~(is_near & is_clean & has_few)).sum()
    assert {each["column"]: each["freed"] for each in found["fixed_columns"]} == {
        "default": (is_near & ~is_clean & has_few).sum(),
        "cards": (is_near & is_clean & ~has_few).sum(),
    }
    too_far = ~is_near & is_clean & has_few
    needed = np.quantile(50 - people["income"][too_far], 0.5, method="inverted_cdf")
    assert found["limits"] == [
        {"limit": "income: max_change (now 10)", "freed": too_far.sum(), "median_change": needed},
        {"limit": "policy: cards <= 3", "freed": (is_near & is_clean & ~has_few).sum(), "median_change": None},
    ]
