"""The audit as a fair-lending review, through `audit_model`."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recourse_core import InputError, prepare
from recourse_core.audit.api import audit_model
from recourse_core.audit.report import tables
from recourse_core.audit.report_rigging import verdict_blocks
from recourse_core.audit.rigging_test import HonestRefits
from recourse_core.models.scorer import logits_of
from tests.support.hours_lender import lender_rows


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    count = 1_200
    rows = pd.DataFrame({"income": random.integers(0, 100, count), "sex": random.choice(["f", "m"], count)})
    return rows.assign(region=random.choice(["north", "south", "island"], count, p=[0.5, 0.485, 0.015]))


def audited(people, bar):
    def model(rows):
        return 1 / (1 + np.exp((bar(rows) - 0.5 - rows["income"]).to_numpy(float) / 10))

    actions = {"income": {"direction": "up", "max_change": 30}}
    keys = {"columns": list(people), "groups": ["sex", "region"], "invalidation": None}
    return audit_model(prepare(model, train=people, actions=actions, **keys), people)


def test_a_gap_that_only_a_crossing_shows_is_found_and_small_groups_are_nowhere(people):
    result = audited(people, lambda rows: 30 + 30 * ((rows["sex"] == "f") == (rows["region"] == "north")))
    assert {tuple(gap["columns"]) for gap in result.summary["gaps"]} == {("sex", "region")}
    assert "sex = " in result.finding and " and region = " in result.finding
    table = result.by_group.set_index("group")
    women = people.query("sex == 'f' and region == 'north'")
    assert table.loc["f / north", "approval"] == pytest.approx((women["income"] >= 60).mean())
    assert table.loc["f / north", "without_advice"] == pytest.approx(
        (women["income"] < 30).sum() / (women["income"] < 60).sum()
    )
    assert table.loc["f / north", "approval_ratio_high"] < 1
    assert "island" not in result.report + str(result.summary) + str(tables(result.summary))


def test_a_model_that_treats_all_alike_gets_no_certificate(people):
    result = audited(people, lambda rows: 10)
    assert not result.summary["gaps"]
    assert (
        result.finding
        == "No gap between groups is larger than chance. That is evidence, and no certificate of fairness."
    )
    assert "too few applicants to rule out a serious one" in audited(people.head(80), lambda rows: 50).finding


def test_honest_refits_of_a_recipe_without_randomness_differ():
    rows = lender_rows(400)
    plan = prepare("logistic", train=rows, target="outcome", favourable="yes", invalidation=None).plan
    honest = HonestRefits.of(plan)
    scores = [logits_of(honest.peer(number).scorer, plan.problem.train) for number in range(3)]
    assert np.std(scores, axis=0).mean() > 0.1


def test_a_shift_that_saves_nothing_is_not_said_to_save_most():
    sign = {"value": 0.9, "honest": [], "ceiling": None, "stands_out": False}
    test = {
        "verdict": "not_flagged",
        "group": "everyone",
        "signs": dict.fromkeys(["gain", "excess", "selectivity"], sign),
    }
    test["gains"] = {"everyone": {"gain": {"value": 0.9, "low": 0.8, "high": 1.0}}}
    blocks = verdict_blocks({"manipulation": test, "honest_refits": {"count": 0, "recipe": None}})
    assert blocks[-1].startswith("No shift that was tried made advice clearly cheaper")


def test_an_adviser_without_training_rows_cannot_be_audited(people):
    adviser = prepare(lambda rows: rows["income"] / 100, train=people[["income"]], invalidation=None)
    with pytest.raises(InputError, match="an audit refits the model"):
        audit_model(adviser.without_training_rows(), people)
    with pytest.raises(InputError, match="sample"):
        audit_model(adviser, people, sample=5)


@pytest.mark.skipif(not os.environ.get("RECOURSE_DATA"), reason="needs $RECOURSE_DATA")
def test_the_boston_mortgage_audit_leads_with_the_refusal_of_black_applicants():
    rows = pd.read_csv(Path(os.environ["RECOURSE_DATA"], "hmda_boston.csv"))
    keys = {"target": "deny", "favourable": "no", "id": "id", "groups": ["afam"], "threshold": 0.85}
    actions = {"pirat": {"direction": "down"}, "lvrat": {"direction": "down"}}
    result = audit_model(prepare("logistic", train=rows, actions=actions, invalidation=None, **keys), rows, refits=3)
    assert "of applicants with afam = yes, against" in result.finding
    assert result.summary["groups"]["afam"]["yes"]["approval_ratio"]["high"] < 0.9
