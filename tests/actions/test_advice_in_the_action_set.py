"""Advice under a policy, codes, personal limits and a column's precision, against brute force."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from recourse_core import InputError, advise
from tests.support import oracle, zoo

KINDS = ["logistic", "lightgbm"]


def population(count, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "utilisation": random.integers(0, 11, count) * 10,
            "debt": random.gamma(2, 1, count).round(1),
            "inquiries": np.where(random.random(count) < 0.2, -7, random.integers(0, 6, count)),
            "home": random.choice(zoo.HOMES, count),
        }
    )
    odds = 3 - rows.utilisation / 60 - rows.debt - 0.4 * rows.inquiries.clip(-2) + 0.6 * (rows.home == "own")
    unread = {"savings": random.integers(0, 30, count) / 10, "state": random.choice(["NY", "TX", "VT"], count)}
    rows = rows.assign(**unread, paid=(odds + random.logistic(size=count) > 0).astype(int))
    return rows.assign(savings=rows.savings.mask(random.random(count) < 0.1))


TRAIN = population(1200, 0)
PEOPLE = population(30, 1).drop(columns="paid")
ACTIONS = {"utilisation": {"direction": "down"}, "debt": {"direction": "down", "max_change": 1.5}, "home": {}}


@cache
def model_of(kind):
    return zoo.pipeline(kind, TRAIN.drop(columns=["savings", "state"]))


def advice_for(kind, people=PEOPLE, **keys):
    keys = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": ACTIONS, "invalidation": None} | keys
    return advise(model_of(kind), people, **keys)


def assert_cheapest(result, kind, actions, meets=lambda rows: rows.index >= 0, people=PEOPLE, rules=None):
    """Statuses and costs are those of brute force among the points that `meets` keeps, and all are proved."""
    score = zoo.scoring(model_of(kind))
    is_accepted = (score(people) > 0.5) & np.asarray(meets(people))
    np.testing.assert_array_equal(result.advice["status"] == "approved", is_accepted)
    rules = rules or (lambda grid, _: grid[meets(grid)])
    refused = result.advice[~is_accepted]
    least = [oracle.brute_force(score, TRAIN, people.iloc[row], actions, rules=rules) for row in refused["row"]]
    np.testing.assert_allclose(refused["cost"].fillna(np.inf), least, rtol=1e-9)
    assert refused["status"].tolist() == ["advised" if cost < np.inf else "impossible" for cost in least]
    assert refused["proved"][np.isfinite(least)].all()
    assert np.isfinite(least).sum() >= 3


POLICIES = {
    "utilisation <= 45": lambda rows: rows.utilisation <= 45,
    'savings >= 1 and state != "VT"': lambda rows: (rows.savings >= 1) & (rows.state != "VT"),
    "debt + utilisation / 50 < savings + 1": lambda rows: rows.debt + rows.utilisation / 50 < rows.savings + 1 - 1e-9,
    'if home != "own" then debt <= 1': lambda rows: (rows.home == "own") | (rows.debt <= 1),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rule", POLICIES)
def test_whoever_fails_the_policy_is_refused_and_advised_to_meet_it(kind, rule):
    assert_cheapest(advice_for(kind, policy=[rule]), kind, ACTIONS, POLICIES[rule])


def test_require_refuses_nobody_and_policy_does():
    is_over = (PEOPLE.utilisation > 45) & (zoo.scoring(model_of("logistic"))(PEOPLE) > 0.5)
    assert is_over.any()
    required = advice_for("logistic", rules={"require": ["utilisation <= 45"]}).advice[is_over]
    assert (required["status"] == "approved").all()
    knocked_out = advice_for("logistic", policy=["utilisation <= 45"]).advice[is_over]
    assert (knocked_out["status"] == "advised").all()
    assert {reasons[0] for reasons in knocked_out["reasons"]} == {"utilisation <= 45"}


def test_the_policy_may_name_a_level_that_it_has_kept_out_of_train():
    result = advice_for("logistic", train=TRAIN[TRAIN.state != "VT"], policy=['state not in ["VT"]'])
    assert set(result.advice["status"][PEOPLE.state == "VT"]) == {"impossible"}
    assert "approved" in set(result.advice["status"])
    assert any("'VT' in state" in note for note in result.about["notes"])


def test_a_black_box_meets_the_policy_too():
    model = zoo.black_box(model_of("logistic"))
    keys = {"columns": list(TRAIN.columns[:4]), "target": "paid", "favourable": 1, "invalidation": None}
    policy = ["utilisation <= 45", "debt <= savings + 1"]
    result = advise(model, PEOPLE, train=TRAIN, actions=ACTIONS, policy=policy, **keys)
    exact = advice_for("logistic", policy=policy)
    assert result.counterfactuals["row"].tolist() == exact.counterfactuals["row"].tolist()
    after = result.counterfactuals.assign(savings=PEOPLE.savings[result.counterfactuals["row"]].to_numpy())
    assert ((after.utilisation <= 45) & (after.debt <= after.savings + 1 + 1e-9) & (model(after) >= 0.5)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("floor", [{}, {"min": 0}])
def test_advice_never_moves_into_or_out_of_a_code(kind, floor):
    actions = {"inquiries": {"direction": "down", **floor}, "debt": {"direction": "down", "max_change": 1}}
    result = advice_for(kind, actions=actions)
    assert_cheapest(result, kind, actions | {"inquiries": actions["inquiries"] | {"codes": [-7]}})
    assert any("-7 in inquiries" in note for note in result.about["notes"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("codes", [[], [-7, 1, 2]])
def test_the_job_may_state_the_codes(kind, codes):
    actions = {"inquiries": {}, "home": {}}
    result = advice_for(kind, actions=actions, codes={"inquiries": codes})
    assert_cheapest(result, kind, actions | {"inquiries": {"codes": codes}})
    assert not any("codes" in note for note in result.about["notes"])


@pytest.mark.parametrize("kind", KINDS)
def test_limits_fit_the_person_and_changes_are_worth_asking_for(kind):
    actions = {
        "debt": {"direction": "down", "max_change": "savings + 0.2 * debt", "min_change": 0.45},
        "utilisation": {"min": "utilisation / 2", "min_change": 20},
    }
    people = PEOPLE.assign(debt=PEOPLE.debt + 0.0123 * (PEOPLE.index % 2))
    result = advice_for(kind, people, actions=actions)
    assert_cheapest(result, kind, actions, people=people)
    for change in (change for changes in result.advice["changes"] for change in changes):
        assert len(change["to"]) <= 3


def test_the_promise_keeps_to_limits_and_policy_on_columns_that_the_model_does_not_read():
    actions = ACTIONS | {"debt": {"direction": "down", "max_change": "savings"}}
    result = advice_for("logistic", actions=actions, policy=['state != "VT"', "utilisation <= 45"], invalidation=0.2)
    after = result.counterfactuals
    before = PEOPLE.loc[after["row"]].reset_index(drop=True)
    assert (result.advice["status"] == "advised").sum() >= 5
    assert (before.debt > after.debt).any()
    assert (before.debt - after.debt <= before.savings.fillna(0) + 1e-9).all()
    assert ((before.state != "VT") & (after.utilisation <= 45)).all()


def test_followers_and_unrounded_floats_get_values_that_people_would_write():
    random = np.random.default_rng(0)
    dusty = (random.integers(5, 60, (2, 500)) / 100).astype("float32").astype(float)
    rows = pd.DataFrame({"rent": dusty[0], "loans": dusty[1], "hours": random.normal(40, 10, 500)})
    rows = rows.assign(total=dusty.sum(axis=0).round(2), rest=random.normal(8, 1, 500).round(1))
    rows["ok"] = rows.hours / 40 - 3 * rows.total + random.normal(0, 0.2, 500) > -0.8
    rules = {"derived": {"total": "rent + loans"}, "linked": [{"column": "hours", "moves": "rest", "by": -0.07}]}
    actions = {"rent": {"max_change": 0.1}, "hours": {}}
    keys = {"target": "ok", "favourable": True, "invalidation": None}
    result = advise("logistic", rows[:30], train=rows, actions=actions, rules=rules, **keys)
    decimals = {"rent": 2, "total": 2, "hours": 2, "rest": 1}
    changes = [change for changes in result.advice["changes"] for change in changes]
    assert {change["column"] for change in changes} == set(decimals)
    assert all(len(change["to"].partition(".")[2]) <= decimals[change["column"]] for change in changes)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"policy": ["savngs > 1"]}, "policy: `train` has no column 'savngs' .did you mean 'savings'"),
        ({"policy": ["home == rent"]}, "if it is a level, put it in"),
        ({"policy": ['state != "vt"']}, "no level 'vt' in 'state' .did you mean 'VT'"),
        ({"policy": ["paid == 1"]}, "is the target"),
        ({"policy": ["1 < 2"]}, "uses no column"),
        ({"policy": ["savings > 1"], "people": PEOPLE.drop(columns="savings")}, "has no column 'savings'"),
        ({"actions": {"debt": {"max_change": "0.3 * dept"}}}, "actions.debt.max_change: `train` has no column 'dept'"),
        ({"actions": {"debt": {"min_change": 2, "max_change": 1}}}, "min_change 2 is above max_change 1"),
        ({"actions": {"debt": {"step": 1, "precision": 1}}}, "not both"),
        ({"actions": {"debt": {"max": [1]}}}, "a number or a formula"),
        ({"actions": {"home": {"max_change": "debt"}}}, "are for numbers"),
        ({"codes": {"inquires": [-7]}}, "codes: `train` has no column 'inquires'"),
        ({"codes": {"home": [-7]}}, "'home' is a category"),
    ],
)
def test_a_wrong_key_is_refused_with_its_cause(keys, cause):
    with pytest.raises(InputError, match=cause):
        advice_for("logistic", **keys)


def test_a_cell_that_is_no_number_in_a_column_that_only_the_policy_reads_spoils_only_its_row():
    people = PEOPLE.astype({"savings": object})
    people.loc[3, "savings"] = "lots"
    advice = advice_for("logistic", people, policy=["savings >= 1"]).advice
    assert advice.index[advice["status"] == "invalid"].tolist() == [3]
