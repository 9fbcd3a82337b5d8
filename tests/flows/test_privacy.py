"""What Prefect is told of bad input: no applicant's value, and every name that the job or the model knows."""

import json
import os
import subprocess
import sys

import joblib
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from recourse_core import InputError
from recourse_core.advice.intake import take_in
from recourse_core.errors import RunError
from recourse_core.job import load_job
from recourse_core.runs import claim
from recourse_flows.tasks.privacy import masked, private_check, private_errors
from tests.support.lender import Lender
from tests.support.services import PATIENCE


def told_to_prefect(folder):
    job = load_job(folder / "job.yaml")
    with pytest.raises(InputError) as refusal, private_check({"job": job}):
        take_in(job)
    return str(refusal.value)


def with_a_headerless_part(folder):
    Lender.write(folder, applicants="parts")
    people = pd.read_parquet(folder / "applicants.parquet").assign(income=77_123, debt=40_456)
    (folder / "parts").mkdir()
    people[:100].to_csv(folder / "parts/a.csv", index=False)
    people[100:].to_csv(folder / "parts/b.csv", index=False, header=False)


def test_a_part_without_a_header_is_named_but_its_first_person_is_not(tmp_path):
    with_a_headerless_part(tmp_path)
    message = told_to_prefect(tmp_path).replace(str(tmp_path), "")
    assert "b.csv" in message
    assert not any(value in message for value in ("77123", "40456", "secret", "north", "south", "'0'"))


@pytest.mark.parametrize("model", ["logistic", "model.joblib"])
def test_a_hint_keeps_a_name_that_only_the_model_knows(tmp_path, model):
    Lender.write(tmp_path, model=model, refit=None, columns=None, actions={"dette": {}, "income": {}})
    train = pd.read_csv(tmp_path / "train.csv").rename(columns={"debt": "détte"})
    train.to_csv(tmp_path / "train.csv", index=False)
    joblib.dump(LogisticRegression().fit(train[["income", "détte"]], train["repaid"]), tmp_path / "model.joblib")
    assert "no column 'dette' (did you mean 'détte'?)" in told_to_prefect(tmp_path)


def test_a_train_without_a_header_gives_no_names(tmp_path):
    Lender.write(tmp_path, model="logistic")
    train = pd.read_csv(tmp_path / "train.csv").assign(region="repaid-secret", tripwire=7)
    train.to_csv(tmp_path / "train.csv", index=False, header=False)
    assert "secret" not in told_to_prefect(tmp_path).replace(str(tmp_path), "")


def test_a_models_own_words_are_hidden_even_without_quotes(tmp_path):
    Lender.write(tmp_path)
    code = "def score(people):\n    raise ValueError(f\"Jane Doe earns {people['income'].max()} in 'income'\")\n"
    (tmp_path / "model.py").write_text(code + "fit = score")
    assert told_to_prefect(tmp_path).endswith("ValueError: … 'income'")


def test_a_value_is_hidden_even_where_it_is_called_a_column():
    error = InputError("""the model's column 'pay' has "O'Neil"; read column 'Doe' with `csv: {text: [Doe]}`""")
    assert masked(error, {"pay"}) == "the model's column 'pay' has '…'; read column '…' with `csv: {text: […]}`"


def test_an_unexpected_error_in_the_check_gives_only_its_type_and_place():
    with pytest.raises(RunError, match=r"ValueError at test_privacy\.py") as failure, private_check({}):
        float("secret")
    assert "secret" not in str(failure.value) and failure.value.__suppress_context__


def test_a_tasks_error_keeps_the_jobs_names(tmp_path):
    Lender.write(tmp_path)
    with (
        claim(tmp_path / "run", "advise", take_in(load_job(tmp_path / "job.yaml")).identity) as claimed,
        pytest.raises(RunError, match="column 'debt' has '…'"),
        private_errors(claimed.folder, "shard 0"),
    ):
        raise InputError("column 'debt' has 'secret'")


@pytest.mark.processes
def test_a_flow_that_checks_its_own_input_shows_prefect_no_value(prefect, cluster, tmp_path):
    """As under `serve`, where no command has checked the job first."""
    with_a_headerless_part(tmp_path)
    code = "from recourse_flows.flows.advise import advise; from recourse_core.job import load_job\n"
    code += f"advise(load_job('job.yaml'), '{tmp_path}/run')"
    environment = os.environ | prefect.environment | cluster.environment
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, timeout=PATIENCE)
    [flow_run] = prefect.flow_runs(tmp_path / "run")
    logs = [each["message"] for each in prefect.of_run("logs", flow_run)]
    seen = json.dumps([flow_run["state"]["message"], logs]).replace(str(tmp_path), "")
    assert flow_run["state_type"] == "FAILED" and "b.csv" in seen
    assert not any(value in seen for value in ("77123", "40456", "secret", "'0'"))
