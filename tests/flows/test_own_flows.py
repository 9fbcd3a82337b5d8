"""Our tasks and flows inside a team's own flow, under its own task runner."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from recourse_core.runs import open_run
from tests.support.lender import assert_same_rows
from tests.support.services import PATIENCE, until

pytestmark = pytest.mark.processes

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_flow" / "nightly.py"
PARENT = """
import sys
from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner
from recourse_core.job import load_job
from recourse_flows.flows.advise import advise
from recourse_flows.flows.monitor import monitor

@flow
def parent(job_file: str, out: str):
    job = load_job(job_file)
    threads = ThreadPoolTaskRunner(max_workers=3)
    summary = advise.with_options(task_runner=threads)(job, f"{out}/advise", shard_rows=40)
    print("applicants", summary["applicants"])
    job = job.model_copy(update={"invalidation": None})
    monitor.with_options(task_runner=threads)([f"{out}/advise"], f"{out}/stricter.py:score", f"{out}/monitor", job)

parent(*sys.argv[1:])
"""
STRICTER = """
import numpy as np

def score(people):
    return 1 / (1 + np.exp((60_000 - people["income"] + people["debt"]).to_numpy(float) / 5_000))
"""
FAILING = """
import sys
from prefect import flow
from recourse_flows.tasks.adviser import advise_table, fit_adviser
from recourse_core.advice import by_path

@flow
def failing(job_file: str, out: str):
    fit, tries = by_path.fit_and_save, []

    def fails_once(*arguments):
        tries.append(1)
        if len(tries) == 1:
            raise ConnectionError("the store dropped secret-1")
        fit(*arguments)

    by_path.fit_and_save = fails_once
    adviser = fit_adviser(job_file, f"{out}/adviser")
    advise_table(adviser, f"{out}/twins.parquet", f"{out}/advice", return_state=True)
    return adviser

failing(*sys.argv[1:])
"""


def python(prefect, *arguments):
    environment = os.environ | prefect.environment
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout + done.stderr


def test_the_example_trains_advises_and_checks(prefect, tmp_path):
    said = python(prefect, EXAMPLE, tmp_path)
    advice = pd.concat(pd.read_parquet(branch / "advice") for branch in (tmp_path / "advice").iterdir())
    helped = advice["status"].isin(["advised", "fragile"]).sum()
    assert len(advice) == 600 and helped > 100 and f"The model accepts all {helped} pieces of advice." in said
    [run] = prefect.flow_runs(tmp_path, "folder")
    until(lambda: len(prefect.of_run("task_runs", run)) == 11, "the server to record the tasks")
    upstream = prefect.upstream_of(run)
    assert upstream[f"advise {tmp_path}/west.csv"] == {"fit an adviser"}
    assert f"advise {tmp_path}/west.csv" in upstream[f"check {tmp_path}/advice/west/counterfactuals"]
    checks = pd.read_parquet(tmp_path / "advice" / "west" / "checks").merge(advice, on="application")
    assert checks["keeps_promise"][checks["status"] == "advised"].all()


def test_our_flows_run_as_subflows_on_threads_and_fresh_advice_is_one_too(prefect, lender, clean, tmp_path):
    (tmp_path / "stricter.py").write_text(STRICTER)
    assert "applicants 240" in python(prefect, "-c", PARENT, lender.folder / "job.yaml", tmp_path)
    assert_same_rows(tmp_path / "advise", clean)
    assert open_run(tmp_path / "monitor" / "fresh", "advise").summary["with_advice"] > 0

    def parent_of(run):
        return prefect.call("GET", f"/task_runs/{run['parent_task_run_id']}")["flow_run_id"]

    parent, advise, monitor, fresh = (
        prefect.flow_runs(tmp_path / name)[0] for name in ("", "advise", "monitor", "monitor/fresh")
    )
    assert parent_of(advise) == parent_of(monitor) == parent["id"] and parent_of(fresh) == monitor["id"]
    assert {run["state_type"] for run in (parent, advise, monitor, fresh)} == {"COMPLETED"}


def test_a_dropped_connection_is_retried_and_bad_input_is_not(prefect, lender, tmp_path):
    pd.read_parquet(lender.folder / "applicants.parquet").iloc[[0, 9, 9]].to_parquet(tmp_path / "twins.parquet")
    python(prefect, "-c", FAILING, lender.folder / "job.yaml", tmp_path)
    [run] = prefect.flow_runs(tmp_path)

    def outcomes():
        tasks = prefect.of_run("task_runs", run)
        found = {task["name"].split()[0]: (task["state_type"], task["run_count"]) for task in tasks}
        return found if found.get("advise", [None])[0] == "FAILED" else None

    assert until(outcomes, "the server to record the tasks") == {"fit": ("COMPLETED", 2), "advise": ("FAILED", 1)}
    seen = json.dumps([prefect.of_run("task_runs", run), prefect.of_run("logs", run)])
    assert "duplicates" in seen and "secret" not in seen
    [traceback] = (tmp_path / "advice").rglob("*.txt")
    assert "secret-9" in traceback.read_text()
