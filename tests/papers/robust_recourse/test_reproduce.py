"""`recourse reproduce` and `recourse tau`, on a shifted copy of the built-in German credit."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from recourse_core import InputError
from recourse_core.data.datasets import load_dataset
from recourse_core.data.tables import read_table
from recourse_core.papers.reproduce import reproduction_of
from recourse_core.papers.robust_recourse.cases import FOLDS, fold_of
from recourse_core.runs import Folder
from recourse_flows.flows.cli import application
from tests.papers.robust_recourse.lenders import BIAS, FREE, TRAIN, linear


@pytest.fixture(scope="module")
def data(tmp_path_factory) -> Path:
    """After this shift, longer loans are all but always bad, so advice at today's boundary fails."""
    rows = read_table("builtin:german")
    folder = tmp_path_factory.mktemp("data")
    later = {"laufzeit": rows["duration"], "hoehe": rows["amount"], "alter": rows["age"], "famges": rows.index % 4 + 1}
    later["kredit"] = ((rows["credit"] == "good") & (rows["duration"] < 20)).astype(int)
    pd.DataFrame(later).to_csv(folder / "SouthGermanCredit.asc", sep=" ", index=False)
    return folder


def test_folds_hold_out_each_row_once(data):
    whole = load_dataset("german-corrected", data)
    folds = [fold_of(whole, number, seed=0) for number in range(FOLDS)]
    assert sorted(np.concatenate([fold.validation.index for fold in folds])) == list(range(1000))
    for fold in folds:
        assert not set(fold.train.index) & set(fold.validation.index)
        assert not set(fold.later.index) & set(fold.recent.index)


@pytest.mark.processes
def test_the_command_sets_its_figures_beside_the_papers(data, recourse, tmp_path):
    done = recourse("reproduce", "robust-recourse", "--out", tmp_path / "run", "--data", data, "--quick")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Skipped") == 4 and "ICPSR" in done.stderr

    run = Folder(tmp_path / "run")
    results = run.read_table("results").query("model == 'logistic'")
    fold = fold_of(load_dataset("german-corrected", data), 0, seed=0)
    features = pd.get_dummies(pd.concat([fold.train, fold.validation]).drop(columns="credit")).astype(float)
    numbers = ["duration", "amount", "age"]
    features[numbers] = (features[numbers] - features[numbers].mean()) / features[numbers].std()
    accuracy = (
        LogisticRegression().fit(features[:800], fold.train["credit"]).score(features[800:], fold.validation["credit"])
    )
    ours = results.query("experiment == 'accuracy'").iloc[0]
    assert (ours["accuracy"], ours["published_accuracy"]) == (pytest.approx(accuracy, abs=0.006), 0.70)

    plain = results.query("experiment == 'base' and cost == 'l1'").set_index("method")
    assert plain["published_invalidation"].to_dict() == {"CF": 0.46, "AR": 0.47, "MINT": 0.07}
    assert plain["invalidation"]["AR"] == 1
    promised = results.query("experiment == 'pirr' and target == 0.05").set_index("bound")["invalidation"]
    assert promised["recent rows"] < promised["resamples"]

    page = run.read_bytes("report.html").decode()
    assert all(f"Table {number}" in page for number in range(4, 9)) and page.count("<img") == 3
    assert json.loads(run.read_bytes("manifest.json"))["flow"] == "reproduce"


@pytest.mark.parametrize(
    ("paper", "folder", "words"),
    [
        ("robust-recource", ".", "did you mean 'robust-recourse'"),
        ("robust-recourse", "absent", "is not a folder"),
        ("robust-recourse", ".", "Save it as sba_case.csv"),
    ],
)
def test_a_reproduction_that_cannot_run_is_refused(paper, folder, words, tmp_path):
    with pytest.raises(InputError, match=words):
        reproduction_of(paper, str(tmp_path / folder), 0, quick=True)


def test_recourse_tau(tmp_path):
    TRAIN.to_parquet(tmp_path / "train.parquet")
    joblib.dump(linear(), tmp_path / "today.joblib")
    joblib.dump(linear(bias=BIAS - 0.8), tmp_path / "next.joblib")
    job = {"train": "train.parquet", "applicants": "train.parquet", "model": "today.joblib", "actions": FREE}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job | {"target": "ok", "favourable": 1}))
    done = CliRunner().invoke(
        application(), ["tau", str(tmp_path / "job.yaml"), "--model", str(tmp_path / "next.joblib")]
    )
    assert f"tau is at least {expit(0.4) - expit(-0.4):.4f}" in done.output
