"""`fixed`, `check`, and their commands."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from recourse_core import InputError, prepare
from recourse_flows.flows.cli import application
from tests.monitor.bank import Bank
from tests.support import zoo

TRAIN = zoo.population(800, 0)
PEOPLE = zoo.population(150, 1).assign(name=lambda rows: [f"00{number}" for number in rows.index])
ACTIONS = {"income": {"direction": "up", "max_change": 20}, "hours": {"max_change": 10}, "home": {}}
JOB = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": ACTIONS}
LINKED = {"linked": [{"column": "hours", "moves": "age", "by": 1}]}


@cache
def model(kind="logistic"):
    return zoo.pipeline(kind, TRAIN)


@cache
def promising(kind="logistic"):
    return prepare(model(kind), **JOB, id="name", invalidation=0.1, refits=10)


def test_fixed_gives_the_advice_of_a_job_without_that_action():
    adviser = prepare(model(), **JOB, invalidation=None)
    narrower = prepare(model(), **JOB | {"actions": {"hours": ACTIONS["hours"], "home": {}}}, invalidation=None)
    before = adviser.advise(PEOPLE).advice
    found = adviser.advise(PEOPLE, fixed=["income", "age"]).advice
    columns = ["status", "cost", "proved", "reasons"]
    pd.testing.assert_frame_equal(found[columns], narrower.advise(PEOPLE).advice[columns])
    assert {"advised", "impossible"} <= set(found["status"]) and not found.equals(before)
    pd.testing.assert_frame_equal(adviser.advise(PEOPLE).advice, before)


@pytest.mark.parametrize("kind", ["logistic", "lightgbm"])
def test_the_promise_leaves_a_fixed_column_alone(kind):
    result = promising(kind).advise(PEOPLE, fixed="hours")
    assert "advised" in set(result.advice["status"]) and "hours" not in set(result.changes["column"])


def test_fixing_a_follower_fixes_what_drags_it_and_a_misspelt_name_is_refused():
    adviser = prepare(model(), **JOB, rules=LINKED, invalidation=None)
    assert "age" in set(adviser.advise(PEOPLE).changes["column"])
    assert set(adviser.advise(PEOPLE, fixed=["age"]).changes["column"]) == {"income", "home"}
    with pytest.raises(InputError, match=r"fixed: .*did you mean 'income'"):
        adviser.advise(PEOPLE, fixed=["incom"])


@pytest.mark.parametrize("kind", ["logistic", "lightgbm"])
def test_check_agrees_with_the_advice(kind):
    adviser = promising(kind)
    result = adviser.advise(PEOPLE)
    advice = result.advice.set_index("name").loc[result.counterfactuals["name"]]
    checked = adviser.check(result.counterfactuals, before=result.applicants)
    assert checked["accepted"].all() and set(advice["status"]) == {"advised", "fragile"}
    assert checked["keeps_promise"].tolist() == (advice["status"] == "advised").tolist()
    np.testing.assert_allclose(checked["score"], advice["advised_score"])
    assert (checked["invalidation_bound"][checked["keeps_promise"]] == 0.1).all()


def test_a_plan_on_the_boundary_is_accepted_without_the_promise():
    cheapest = prepare(model(), **JOB | {"actions": {"income": {"max": 500}}}, invalidation=None).advise(PEOPLE)
    checked = promising().check(cheapest.counterfactuals)
    assert checked["accepted"].all() and not checked["keeps_promise"].any()
    assert (checked["invalidation_bound"] > 0.2).all()


def test_check_says_what_stands_in_the_way():
    adviser = prepare(model(), **JOB, policy=["debt <= 5"], invalidation=None)
    plans = pd.concat([PEOPLE[:1]] * 4).assign(income=[200, 200, 0, "lots"], debt=[1, 6, 1, 1], age=18)
    checked = adviser.check(plans)
    assert checked["accepted"].tolist() == [True, False, False, False] and checked["keeps_promise"].isna().all()
    assert checked["detail"].tolist() == [
        "",
        "it fails the policy: debt <= 5",
        "the model refuses it",
        "income: 'lots' is not a finite number",
    ]


def run(*arguments):
    done = CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)
    return done.output


def test_the_commands_answer_from_a_saved_adviser(tmp_path):
    adviser = promising()
    adviser.save(saved := tmp_path / "adviser")
    PEOPLE.to_csv(table := tmp_path / "people.csv", index=False)
    advice = adviser.advise(PEOPLE, fixed=["income"]).advice
    person = advice["name"][advice["status"] == "advised"].iloc[0]

    told = run("whatif", saved, person, "--rows", table, "--fixed", "income")
    assert told.startswith(f"name {person}: advised") and "Raise income" not in told
    assert "approved" in run("whatif", saved, person, "--rows", table, "--set", "income=200")
    assert "not accepted" in run("check", saved, person, "--rows", table)
    assert "It keeps the promise" in run("check", saved, person, "--rows", table, "--set", "income=200")
    assert len(run("check", saved, "--rows", table).splitlines()) == len(PEOPLE)
    for arguments, message in [
        ([person], "holds no applicants"),
        (["7", "--rows", table], "nobody whose name is '7'"),
        ([person, "--rows", table, "--set", "home=onw"], "no level 'onw'"),
        ([person, "--rows", table, "--set", "income=50,000"], "income is a number"),
    ]:
        with pytest.raises(InputError, match=message):
            run("check", saved, *arguments)


def test_a_value_that_is_set_drags_its_followers_along(tmp_path):
    adviser = prepare(model(), **JOB, rules=LINKED, invalidation=None)
    adviser.save(saved := tmp_path / "adviser")
    PEOPLE.to_parquet(table := tmp_path / "people.parquet")
    hours = PEOPLE["hours"][3] + 5
    score = model().predict_proba(PEOPLE[3:4].assign(hours=hours, age=PEOPLE["age"][3] + 5))[0, 1]
    told = run("check", saved, 3, "--rows", table, "--set", f"hours={hours}")
    assert told.startswith("row 3: ") and float(told.split("score of ")[1].split("%")[0]) == pytest.approx(
        100 * score, abs=0.5
    )


def test_the_commands_answer_from_a_run(tmp_path):
    actions = {"income": {"step": 100}, "savings": {"step": 100, "weight": 2}}
    folder = Bank(tmp_path).advise("today", actions=actions)
    assert "Raise savings from 0 to 12,100" in run("whatif", folder, 10, "--fixed", "income")
    assert "It keeps the promise" in run("check", folder, 10, "--set", "income=52100")
    assert "It does not keep the promise" in run("check", folder, 10, "--set", "income=50100")
    with pytest.raises(InputError, match="keeps only the rows of people with advice"):
        run("whatif", folder, 30)
