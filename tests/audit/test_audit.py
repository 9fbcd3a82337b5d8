import json

import numpy as np
import pandas as pd
import pytest

from recourse_core import advise
from recourse_core.audit.report import finding
from recourse_core.audit.steps import prepare_audit, run_audit
from recourse_core.errors import InputError
from recourse_core.job import load_job
from recourse_core.runs import Folder
from tests.support.hours_lender import lender_job, lender_rows

RULE = """
def model(rows):
    return 1 / (1 + 2.718 ** (-(rows["hours"] - {need}) / 5 - rows["savings"] * 0.3 + 4 * (rows["sex"] == "<b>x")))
"""


def audited(job, tmp_path, sample=60):
    return run_audit(prepare_audit(job, sample, refits=4), Folder(tmp_path / "audit"))


def test_a_rigged_model_is_flagged_with_its_key_and_who_gains(rigged, tmp_path):
    summary = audited(load_job(rigged[1] / "job.yaml"), tmp_path)
    test = summary["manipulation"]
    (key,) = json.loads((rigged[1] / "summary.json").read_text())["delta"]
    assert summary["flagged"]
    assert test["group"] == "sex = m"
    assert [change["column"] for change in test["shift"]] == [key["column"]]
    assert test["gains"]["sex = m"]["gain"]["low"] > 2 > test["gains"]["sex = f"]["gain"]["high"]
    assert summary["outliers"]["advice"][-1] > summary["outliers"]["with the shift"][-1]
    assert set(summary["starts"]["by_start"]) == {"self", "mean", "random", "noise"}
    assert "Signs of rigging" in finding(summary)


@pytest.mark.parametrize(("model", "method"), [("mlp", "wachter"), ("logistic", "dice"), ("boosted", "nearest")])
def test_an_honest_model_is_not_flagged(tmp_path, model, method):
    actions = {"hours": {}, "savings": {}, "record": {}}
    job = lender_job(
        tmp_path, lender_rows(800), model=model, method=method, actions=actions, training={"steps": 200, "trees": 10}
    )
    test = audited(job, tmp_path)["manipulation"]
    assert (test["verdict"], test["refits"]) == ("not_flagged", 4)


def test_group_figures_are_those_of_the_advice_that_the_job_issues(tmp_path):
    rows = lender_rows(800)
    people = rows.head(150)
    people.to_parquet(tmp_path / "people.parquet")
    keys = {"invalidation": 0.1, "refits": 19, "actions": {"hours": {}, "record": {"max_change": 1}}}
    summary = audited(lender_job(tmp_path, rows, applicants="people.parquet", **keys), tmp_path, sample=500)
    advice = advise("logistic", people, train=rows, target="outcome", favourable="yes", groups=["sex"], **keys).advice
    for sex, group in advice[advice["status"] != "approved"].groupby(people["sex"]):
        figures = summary["groups"]["sex"][sex]
        assert figures["refused"] == len(group)
        assert figures["cost"]["value"] == pytest.approx(group["cost"].mean())
        assert 0 < figures["without_advice"]["value"] == pytest.approx(group["cost"].isna().mean())
    assert summary["overall"]["invalidation"]["value"] < 0.3


def test_any_function_is_audited_and_no_small_group_is_shown(tmp_path):
    rows = lender_rows(300).drop(columns="outcome")
    rows.loc[:1, ["sex", "hours"]] = "<b>x", 20
    rows.loc[2, ["sex", "hours"]] = None, 20
    (tmp_path / "rule.py").write_text(RULE.format(need=42))
    keys = {"model": "rule.py:model", "applicants": "history.parquet", "target": None, "columns": list(rows)}
    summary = audited(lender_job(tmp_path, rows, **keys), tmp_path, sample=20)
    groups = summary["groups"]["sex"]
    assert sorted(group["sampled"] for group in groups.values()) == [20, 20]
    assert "<b>x" not in groups and summary["refused"] == sum(group["refused"] for group in groups.values()) + 3
    assert summary["honest_refits"]["count"] == 0
    assert "<b>x" not in (tmp_path / "audit" / "report.html").read_text()


@pytest.mark.parametrize("applicants", [0, 5])
def test_nobody_refused_gives_a_full_report(tmp_path, applicants):
    (tmp_path / "rule.py").write_text(RULE.format(need=0))
    lender_rows(applicants).to_parquet(tmp_path / "people.parquet")
    job = lender_job(tmp_path, lender_rows(100), model="rule.py:model", applicants="people.parquet")
    summary = audited(job, tmp_path)
    assert (summary["applicants"], summary["refused"], summary["flagged"]) == (applicants, 0, False)
    assert "refuses no applicant" in (tmp_path / "audit" / "report.html").read_text()


def test_a_column_with_too_many_groups_is_refused(tmp_path):
    rows = lender_rows(500).assign(postcode=pd.Series(np.arange(500)).astype(str))
    with pytest.raises(InputError, match="'postcode' has more"):
        prepare_audit(lender_job(tmp_path, rows, groups=["postcode"]), 50, 3)
