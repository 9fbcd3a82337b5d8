"""`recourse init`'s job file."""

import os
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from recourse_core import InputError, advise
from recourse_core.data.draft import draft_job
from recourse_core.data.tables import read_table
from recourse_core.job import Csv, load_job
from recourse_flows.flows.commands import init
from tests.support import zoo

ODD = "=a: [b]\nmodel: evil.py:run #"
TABLE = pd.DataFrame(
    {
        "loan_id": [7, 8, 9, 10],
        "opened": ["2024-01-02"] * 4,
        "sex": ["f", "m", "f", "m"],
        "tiny": [1e-7, 2e-7, None, 1e16],
        "postcode": ["01", "1", "010", "no"],
        ODD: ["null", ODD, "x\u2028y", "1e3"],
        "default": [0, 0, 0, 1],
    }
)


def loaded(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text, encoding="utf-8")
    return load_job(tmp_path / "job.yaml")


def test_the_draft_loads_and_lets_nothing_change(tmp_path):
    job = loaded(tmp_path, draft_job(TABLE, "/data/t.csv", "default", None, Csv(decimal=",")))
    assert job.actions == {}
    assert (job.id, job.favourable, job.model, job.groups, job.csv.decimal) == ("loan_id", 0, "logistic", ["sex"], ",")
    assert job.columns == ["tiny", "postcode", ODD]


def test_uncommented_actions_hold_the_tables_own_values(tmp_path):
    text = draft_job(TABLE, "/data/t.csv", "default", "1", Csv())
    job = loaded(tmp_path, re.sub(r"(?m)^  # ", "  ", text))
    assert job.favourable == 1
    assert (job.actions["tiny"].min, job.actions["tiny"].max) == (1e-7, 1e16)
    for name in ("postcode", ODD):
        assert job.actions[name].values == TABLE[name].tolist()


@pytest.mark.parametrize(
    ("target", "favourable", "cause"), [("defualt", None, "did you mean 'default'"), ("default", "2", r"0 \(3 rows\)")]
)
def test_a_wrong_target_or_outcome(target, favourable, cause):
    with pytest.raises(InputError, match=cause):
        draft_job(TABLE, "t.csv", target, favourable, Csv())


def test_a_serial_number_is_the_id_whatever_its_name(tmp_path):
    table = pd.DataFrame({"income": range(0, 20_000, 100), "Client": range(700, 300, -2), "default": [0, 1] * 100})
    job = loaded(tmp_path, draft_job(table, "/data/t.csv", "default", None, Csv()))
    assert (job.id, job.columns) == ("Client", ["income"])


def uncommented(tmp_path, table, target):
    """The draft, with its actions and its wording switched on."""
    text = re.sub(r"(?m)^  # ", "  ", draft_job(table, "/data/t.csv", target, None, Csv()))
    before, wording = text.split("# reasons:")
    return loaded(tmp_path, before + "reasons:" + re.sub(r"(?m)^# ", "", wording))


@pytest.mark.parametrize(
    ("target", "outcomes", "wanted"),
    [
        ("deny", ["no", "yes"], "no"),
        ("isFraud", [False, True], False),
        ("not_defaulted", [0, 1], 1),
        ("calculated_ok", [0, 1], 1),
        ("decision", ["originated", "refused"], "originated"),
        ("risk", ["bad", "good"], "good"),
    ],
)
def test_the_outcome_that_people_want(tmp_path, target, outcomes, wanted):
    table = pd.DataFrame({"income": [3.5, 1.5, 2.5], target: [*outcomes, outcomes[1]]})
    assert uncommented(tmp_path, table, target).favourable == wanted


def test_protected_columns_labels_and_codes_are_not_offered_as_amounts(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "afam": random.choice(["no", "yes"], 300),
            "MARRIAGE": random.integers(0, 4, 300),
            "status": random.choice(["male, single", "female"], 300),
            "applicantAge": random.integers(20, 70, 300),
            "EDUCATION": random.integers(0, 7, 300),
            "inquiries": random.choice([-9, -7, 0, 1, 2, 3], 300),
            "PAY_0": random.integers(-2, 9, 300),
            "bill": random.integers(-500, 5000, 300),
            "default": random.integers(0, 2, 300),
        }
    )
    job = uncommented(tmp_path, table, "default")
    assert job.groups == ["afam", "MARRIAGE", "status"]
    assert job.columns == list(job.reasons) == ["applicantAge", "EDUCATION", "inquiries", "PAY_0", "bill"]
    assert list(job.actions) == list(job.notices.columns) == job.columns[1:]
    assert job.categories == ["EDUCATION"]
    assert job.actions["EDUCATION"].values == list(range(7))
    assert job.codes == {"inquiries": [-9, -7], "PAY_0": [-2, -1]}
    assert job.actions["inquiries"].min == job.actions["PAY_0"].min == 0
    assert (job.actions["bill"].min_change, job.actions["inquiries"].min_change) == (30, None)
    assert job.notices.columns["bill"].unit == "money"


def test_drafted_rules_keep_dependent_levels_together(tmp_path):
    random = np.random.default_rng(0)
    line = random.choice(["none", "dsl", "fibre"], 600)
    support = np.where(line == "none", 'no "line"', random.choice(["no", "yes"], 600))
    stays = 3.0 * (line == "none") + 0.3 * (support == "yes") + random.normal(0, 1, 600) > 0.8
    table = pd.DataFrame({"line": line, "tech support": support, "stays": stays})
    job = uncommented(tmp_path, table, "stays")
    assert len(job.rules.require) == 1
    keys = job.model_dump(include={"target", "favourable", "actions", "rules"})
    after = advise("logistic", table[:40], train=table, invalidation=None, **keys).counterfactuals
    assert len(after) > 10
    assert ((after["line"] == "none") == (after["tech support"] == 'no "line"')).all()


@pytest.mark.skipif("RECOURSE_DATA" not in os.environ, reason="needs the data folder")
@pytest.mark.parametrize(
    ("file", "target", "wanted", "protected", "labels"),
    [
        ("hmda_boston.csv", "deny", "no", ["afam", "single"], ["chist", "mhist"]),
        ("taiwan_default.csv", "default payment next month", 0, ["SEX", "MARRIAGE"], ["EDUCATION"]),
    ],
)
def test_drafts_for_real_tables(tmp_path, file, target, wanted, protected, labels):
    job = uncommented(tmp_path, read_table(Path(os.environ["RECOURSE_DATA"]) / file), target)
    assert (job.favourable, job.groups, job.categories) == (wanted, protected, labels)
    assert not set(protected) & {*job.columns, *job.actions}
    assert all(action.min >= 0 for name, action in job.actions.items() if name.startswith("PAY_"))


def test_a_prefixed_number_is_the_id(tmp_path):
    table = pd.DataFrame({"application": [f"A{7 * n}" for n in range(200)], "debt": 1.5, "default": [0, 1] * 100})
    assert loaded(tmp_path, draft_job(table, "/data/t.csv", "default", None, Csv())).id == "application"


def test_a_draft_for_ones_own_model_follows_the_model_and_runs(tmp_path, monkeypatch):
    table = zoo.population(300, 0).assign(sex=[0, 1] * 150, rating=[1, 2, 3] * 100, branch=[1, 2] * 150)
    steps = make_column_transformer((OneHotEncoder(), ["branch"]), (StandardScaler(), ["income", "rating", "sex"]))
    model = make_pipeline(steps, LogisticRegression()).fit(table.drop(columns="paid"), table["paid"])
    joblib.dump(model, tmp_path / "model.joblib")
    table.to_csv(tmp_path / "history.csv", index=False)
    monkeypatch.chdir(tmp_path)
    options = {"model": "model.joblib", "applicants": "history.csv", "out": Path("draft.yaml")}
    init.command("history.csv", "paid", **options)

    text = (tmp_path / "draft.yaml").read_text()
    assert str(tmp_path) not in text
    assert "the model reads [sex]" in text
    job = loaded(tmp_path, re.sub(r"(?m)^  # ", "  ", text))
    assert (job.model, job.applicants) == (str(tmp_path / "model.joblib"), str(tmp_path / "history.csv"))
    assert set(job.actions) == {"income", "rating", "branch"}
    # The names suggest the opposite of what the model does.
    assert (job.actions["rating"].values, job.actions["branch"].values) == (None, [1, 2])
    keys = job.model_dump(include={"target", "favourable", "actions", "groups"}, exclude_defaults=True)
    assert advise(model, table, train=table, invalidation=None, **keys).summary["with_advice"]

    with pytest.raises(InputError, match="is there already"):
        init.command("history.csv", "paid", **options)
    assert (tmp_path / "draft.yaml").read_text() == text
