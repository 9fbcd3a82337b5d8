"""Registering prefect.yaml's deployments for one job."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from recourse_core.errors import RunError

POOL = "recourse"


def deployments_for(job: Mapping[str, Any], crons: Mapping[str, str | None]) -> dict[str, Any]:
    """prefect.yaml with `job` for its example, and with the schedules in `crons`, by flow, where they are given."""
    project = yaml.safe_load((files("recourse_flows.infra") / "prefect.yaml").read_text())
    for deployment in project["deployments"]:
        parameters = deployment.get("parameters", {})
        parameters |= {key: value for key, value in (("job", job), ("model", job["model"])) if key in parameters}
        for schedule in deployment.get("schedules", []):
            schedule["cron"] = crons.get(deployment["entrypoint"].rpartition(".")[2]) or schedule["cron"]
    return project


def register(project: Mapping[str, Any], runs: str) -> None:
    """Makes the work pool if it is missing, and creates or updates the deployments. Their output goes under `runs`."""
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists
    from prefect.workers.process import ProcessWorker

    # `prefect work-pool create` would have the server fetch this template from the internet.
    pool = WorkPoolCreate(name=POOL, type="process", base_job_template=ProcessWorker.get_default_base_job_template())
    with suppress(ObjectAlreadyExists):
        get_client(sync_client=True).create_work_pool(pool)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prefect.yaml").write_text(yaml.safe_dump(dict(project), sort_keys=False))
        command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"RECOURSE_RUNS": runs}, capture_output=True, text=True
        )
    if done.returncode:
        raise RunError(f"`prefect deploy` failed:\n{(done.stdout + done.stderr)[-2000:]}")
