"""Running a flow from the command line. Light to import: the server starts before the heavy imports."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from rich.live import Live

from recourse_core.errors import InputError, RunError
from recourse_core.job import Job, validated
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_flows.flows.plumbing.terminal import notices, tell
from recourse_flows.infra.cluster import Cluster, starting
from recourse_flows.infra.imports import import_for_good
from recourse_flows.infra.local_server import local_server

_STARTING = "Checking the job and starting up"
_UNTOUCHED: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}  # the fork inherits both streams


def absolute(place: str | Path) -> str:
    """A path from the command line, in a form that means the same to every process. URLs stay as they are."""
    return str(place) if "://" in str(place) else str(Path(place).expanduser().absolute())


def launch(
    name: str, parameters: Mapping[str, Any], out: str, workers: int | None, scheduler: str | None, keys: str | None
) -> tuple[dict[str, Any], str]:
    """Runs the flow `name`, and gives its summary and its folder. Bad input is refused before any flow run starts."""
    where = {"workers": workers, "scheduler": scheduler, "key_folder": keys and absolute(keys)}
    cluster = validated(Cluster, where, "options")
    module = f"recourse_flows.flows.{name}"
    preload = [module, *_model_libraries(parameters.get("job"))]
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # the log is in the UI
    with ExitStack() as stack:
        server = None if os.environ.get("PREFECT_API_URL") else stack.enter_context(local_server())
        # A spinner needs a thread, so it starts only after the cluster has been forked.
        with Live(f"  {_STARTING}", console=notices, auto_refresh=False, transient=True, **_UNTOUCHED):
            wait_for_cluster = stack.enter_context(starting(cluster, preload, may_fork=True))
        spinner = stack.enter_context(notices.status(_STARTING, refresh_per_second=4))
        import_for_good(preload)
        flows = import_module(module)
        from recourse_core.runs import claim
        from recourse_flows.flows.plumbing.progress import draws_bars
        from recourse_flows.flows.plumbing.running import handed_over, own_folder
        from recourse_flows.tasks.housekeeping import send_pending

        out = own_folder(absolute(out), datetime.now(UTC), uuid.uuid4().hex)
        checked = flows.check(**parameters)
        claimed = stack.enter_context(claim(out, name, checked.identity))
        if claimed.already_finished:
            spinner.stop()
            tell(f"Nothing to do: {claimed.folder} already holds this job's finished run.")
            return claimed.folder.read_json("summary.json"), str(claimed.folder)
        server.wait_until_ready() if server else check_server()
        cluster = wait_for_cluster()
        spinner.stop()
        stack.callback(send_pending)
        stack.callback(handed_over.reset, handed_over.set((checked, claimed)))
        stack.callback(draws_bars.reset, draws_bars.set(True))
        with _server_errors_as(RunError):
            return getattr(flows, name)(**parameters, out=out, cluster=cluster), str(claimed.folder)


def _model_libraries(job: Job | None) -> list[str]:
    """What this process and every worker would each import for nearly any model of the user's: scikit-learn."""
    if job is None or job.model in BUILT_IN_MODELS:
        return []
    return ["recourse_core.models.convert.estimators", "recourse_core.promise.recipes"]


def check_server() -> None:
    from prefect import get_client

    with _server_errors_as(InputError):
        get_client(sync_client=True).hello()


@contextmanager
def _server_errors_as(kind: type[Exception]) -> Iterator[None]:
    import httpx

    try:
        yield
    except httpx.HTTPError as error:
        reason = str(error).partition("\n")[0]
        raise kind(f"cannot use the Prefect server at {os.environ['PREFECT_API_URL']}: {reason}") from error
