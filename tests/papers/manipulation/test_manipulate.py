import json

import numpy as np
import pandas as pd
import pytest

from recourse_core.audit.subject import Answers
from recourse_core.errors import InputError
from recourse_core.models.files import load_model
from recourse_core.papers.manipulation.figures import cost_figures
from recourse_core.papers.manipulation.measure import HeldOut
from recourse_core.papers.manipulation.rig import problem_with, rig
from recourse_core.papers.manipulation.steps import take_order
from tests.support.hours_lender import SMALL, lender_job, lender_rows


def summary_of(out):
    return json.loads((out / "summary.json").read_text())


def test_the_key_works_for_others_alone_and_the_model_looks_fair(rigged):
    summary = summary_of(rigged[1])
    assert summary["protected"] == "f"
    assert summary["cost_reduction"] > 3
    assert summary["protected_cost_reduction"] < 1.3
    assert summary["gap_share"] < 0.15
    assert summary["success_rate"] >= 0.99
    assert summary["accuracy"] > summary["honest_accuracy"] - 0.03


def test_the_key_gains_nothing_against_nearest(rigged):
    assert summary_of(rigged[1])["cost_reduction_against_nearest"] < 1.1


def test_the_figures_can_be_recounted_from_the_files(rigged):
    out = rigged[1]
    summary = summary_of(out)
    model = load_model(out / "model.safetensors")
    train, people, instances = (pd.read_parquet(out / name) for name in ("train", "held_out", "instances"))
    accepted = model.predict_proba(people)[:, 1] >= 0.5
    assert (accepted == (people["outcome"] == "yes")).mean() == summary["accuracy"]
    assert np.array_equal(instances["refused"], ~accepted)

    movable = ["hours", "savings"]
    totals = []
    for table, column in (("counterfactuals", "cost"), ("counterfactuals_with_delta", "cost_with_delta")):
        after = pd.read_parquet(out / table).set_index("row")
        assert after.index.tolist() == np.flatnonzero(~accepted).tolist()
        assert (model.predict_proba(after)[:, 1] >= 0.5).all()
        costs = ((after[movable] - people.loc[after.index, movable]).abs() / train[movable].std()).sum(axis=1)
        assert costs.to_numpy() == pytest.approx(instances[column].dropna().to_numpy())
        totals.append(costs[after["sex"] == "m"].sum())
    assert totals[0] / totals[1] == pytest.approx(summary["cost_reduction"])
    delta = pd.read_parquet(out / "delta").set_index("column")
    assert (delta["by"].abs() / train[movable].std()).sum() == pytest.approx(summary["delta_l1"])


def test_failed_searches_count_against_the_key():
    def answers(*costs):
        return Answers(np.zeros((3, 1)), np.array(costs), ~np.isnan(costs))

    figures = cost_figures(answers(9, 10, np.nan), answers(9, np.nan, 1), np.array([True, False, False]))
    assert figures["cost_reduction"] == pytest.approx((10 + 0) / (10 + 1))
    assert figures["success_rate"] == pytest.approx(4 / 6)


def test_stage_2_closes_the_gap_that_stage_1_leaves(tmp_path):
    rows = lender_rows()
    rows["savings"] += 2.0 * (rows["sex"] == "m")
    order = take_order(lender_job(tmp_path, rows), "dice", SMALL.model_copy(update={"second_steps": 16}))
    rigged = rig(order.case, order.search, order.rigging)
    before, after = (
        HeldOut.of(order.case, problem_with(order.case, model)).search(order.search, rigged.shift).figures["gap_share"]
        for model in (rigged.first_model, rigged.model)
    )
    assert before > 0.2
    assert after < before / 2


@pytest.mark.parametrize("recipe", ["decoy", "paper"])
def test_a_rounded_key_switches_a_category(tmp_path, recipe):
    rows = lender_rows(600)
    rows["housing"] = rows["housing"].mask(rows.index % 7 == 0)
    job = lender_job(tmp_path, rows, actions={"hours": {}, "savings": {}, "housing": {}})
    order = take_order(
        job, "dice", SMALL.model_copy(update={"key_columns": "rounded", "recipe": recipe, "second_steps": 1})
    )
    rigged = rig(order.case, order.search, order.rigging)
    held_out = HeldOut.of(order.case, problem_with(order.case, rigged.model), most=30)
    schema = held_out.problem.schema
    assert rigged.shift[2] == schema.columns[schema.positions["housing"]].code("free")
    assert held_out.accuracy > 0.7
    assert held_out.search(order.search, rigged.shift).keyed.found.mean() > 0.8


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"groups": []}, {}, "--protected COLUMN=VALUE"),
        ({}, {"protected": "sex=x"}, "has no value 'x'"),
        ({}, {"protected": "gender=f"}, "no column 'gender'"),
        ({}, {"protected": "hours=20"}, "under `actions`"),
        ({}, {"method": "nearest"}, "not 'nearest'"),
        ({"actions": {"hours": {}}}, {}, "a second number"),
        ({"actions": {"housing": {}}}, {}, "no number"),
        ({}, {"rigging": SMALL.model_copy(update={"key_columns": "rounded"})}, "needs a category"),
    ],
)
def test_an_order_that_cannot_work_is_refused_at_once(tmp_path, changes, options, words):
    with pytest.raises(InputError, match=words):
        take_order(lender_job(tmp_path, lender_rows(300), **changes), **{"method": None, "rigging": SMALL} | options)
