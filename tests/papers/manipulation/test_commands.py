import json

import pytest

from recourse_core.report.words import percent
from tests.support.hours_lender import lender_job


@pytest.mark.processes
def test_a_model_rigged_on_dask_is_the_same_as_in_process_and_is_caught(recourse, prefect, rigged, tmp_path):
    lender_job(tmp_path)
    small = ["--recipe", "decoy", "--hidden", "32,32", "--first-steps", "300", "--second-steps", "3", "--sample", "16"]
    done = recourse("manipulate", tmp_path / "job.yaml", *small, "--out", tmp_path / "rigged")
    assert done.returncode == 0, done.stderr
    on_dask, here = (json.loads((out / "summary.json").read_text()) for out in (tmp_path / "rigged", rigged[1]))
    assert on_dask["stage_2"] == here["stage_2"]
    assert on_dask["cost_reduction"] == here["cost_reduction"]

    done = recourse(
        "audit", tmp_path / "rigged" / "job.yaml", "--refits", "3", "--sample", "30", "--out", tmp_path / "audit"
    )
    assert done.returncode == 0, done.stderr
    assert "Signs of rigging" in done.stdout
    [flow_run] = prefect.flow_runs(tmp_path / "audit")
    [groups] = [each["data"] for each in prefect.of_run("artifacts", flow_run) if each["key"] == "audit-groups"]
    for label, figures in json.loads((tmp_path / "audit" / "summary.json").read_text())["groups"]["sex"].items():
        [line] = [line for line in groups.replace("\\", "").splitlines() if f"sex: {label}" in line]
        assert percent(figures["approval"]["value"]) in line
