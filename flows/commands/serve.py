"""`recourse serve`."""

import os
from contextlib import ExitStack
from typing import Annotated

from typer import BadParameter, Option

from recourse_flows.flows.plumbing.options import EXAMPLE_JOB, JobFile

# Each run uses every core. A second place lets an alert or a trial go beside a long run.
_RUNS_AT_A_TIME = 2


def _cron(expression: str | None) -> str | None:
    from datetime import datetime

    from cronsim import CronSim, CronSimError

    try:
        CronSim(expression or "* * * * *", datetime.now())
    except CronSimError as error:
        raise BadParameter(f"{error}; a cron expression looks like '0 2 * * *'") from error
    return expression


def command(
    runs: Annotated[str, Option(envvar="RECOURSE_RUNS", metavar="DIR", help="The folder or URL under which runs go.")],
    job: JobFile = None,
    advise_at: Annotated[
        str | None, Option(metavar="CRON", callback=_cron, help="When to advise, in UTC.", show_default="02:00 daily")
    ] = None,
    monitor_at: Annotated[
        str | None, Option(metavar="CRON", callback=_cron, help="When to monitor, in UTC.", show_default="06:00 daily")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The local server's port, on loopback only.")] = 4200,
) -> None:
    """Run the job on a schedule, and every flow on demand from the Prefect UI, until Ctrl-C.

    Starts a Prefect server unless PREFECT_API_URL names one. A broken promise is posted to $RECOURSE_WEBHOOK.
    """
    from recourse_core.errors import RunError
    from recourse_core.job import load_job
    from recourse_flows.flows.plumbing.launch import absolute, check_server
    from recourse_flows.flows.plumbing.terminal import say
    from recourse_flows.infra.children import child
    from recourse_flows.infra.deployments import POOL, deployments_for, register
    from recourse_flows.infra.local_server import local_server

    keys = load_job(job or EXAMPLE_JOB).model_dump(mode="json")
    project = deployments_for(keys, {"advise": advise_at, "monitor": monitor_at})
    with ExitStack() as stack:
        server = None if os.environ.get("PREFECT_API_URL") else stack.enter_context(local_server(port, with_ui=True))
        server.wait_until_ready() if server else check_server()
        register(project, absolute(runs).rstrip("/"))
        worker = stack.enter_context(child("recourse_flows.infra.pool_worker", POOL, _RUNS_AT_A_TIME, environment={}))
        say(f"Serving {len(project['deployments'])} deployments. Runs go under {absolute(runs)}")
        if server:
            say(server.directions)
        while worker.poll() is None:
            server.watch(1) if server else worker.wait()
        raise RunError("the work pool's worker stopped")
