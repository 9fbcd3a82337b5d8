"""The frame of every flow: check the input, take the folder, connect to the cluster, and at the end publish the run.

A flow's module has two things. `check(**parameters)` raises InputError, or returns an object whose `identity` is what
the manifest says of the job. The flow, named as the module, is its graph of tasks inside `with started(check, ...)`.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, Protocol, TypeVar
from uuid import UUID

from prefect import flow, get_run_logger
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.task_runners import TaskRunner

from recourse_core.errors import InputError, RunError
from recourse_core.runs import Claim, Folder, claim
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.runs.finished import SUMMARY
from recourse_core.runs.folder import ATTEMPT
from recourse_flows.flows.plumbing.artifacts import Report, publish
from recourse_flows.flows.plumbing.fanout import ClusterFanout, WatchedFanout
from recourse_flows.flows.plumbing.states import close_abandoned, closing_tasks
from recourse_flows.flows.plumbing.task_runner import ClusterTaskRunner
from recourse_flows.infra.cluster import Cluster, starting
from recourse_flows.tasks.definition import check_input
from recourse_flows.tasks.privacy import private_check, private_errors

Summary = dict[str, Any]
DEFAULT_CLUSTER = Cluster()
# Prefect sends a run's log every two seconds, and the UI fetches it every five.
_LOG_DELAY_SECONDS = 8


class Checked(Protocol):
    @property
    def identity(self) -> Mapping[str, Any]: ...


Input = TypeVar("Input", bound=Checked)

# The command line checks before any flow run starts, and leaves the outcome here so that the flow need not do it again.
handed_over: ContextVar[tuple[Any, Claim] | None] = ContextVar("handed_over", default=None)


@dataclass(frozen=True)
class FlowRun(Generic[Input]):
    """What a flow's graph works with."""

    checked: Input
    """What the flow's `check` gave."""
    claim: Claim
    cluster: Cluster
    """The cluster in use, for a subflow to share."""
    fanout: Fanout

    @property
    def folder(self) -> Folder:
        return self.claim.folder

    @property
    def already_finished(self) -> bool:
        """Whether the folder holds this job's whole run, so that there is nothing to do."""
        return self.claim.already_finished

    @property
    def summary(self) -> Summary:
        return self.folder.read_json(SUMMARY)

    def finish(self, report: Report, notes: Mapping[str, Any] | None = None) -> Summary:
        """Writes the manifest, with `notes` as further keys, and shows the result in Prefect."""
        self.claim.finish(notes)
        summary = self.summary
        publish(self.claim.owner["flow"], report, summary, self.folder)
        return summary


def own_folder(out: str, when: datetime, tag: str) -> str:
    """`out` with `{run}` replaced by a name that no other run has."""
    return out.replace("{run}", f"{when.astimezone(UTC):%Y-%m-%dT%H%M%SZ}-{tag[-6:]}")


def _this_runs_folder(out: str) -> str:
    # A flow run keeps its id and its scheduled time when it is retried, so it resumes in the same folder.
    return own_folder(out, flow_run.scheduled_start_time, flow_run.id)


def _context() -> FlowRunContext:
    context = FlowRunContext.get()
    assert context is not None
    return context


def _was_started_by_hand() -> bool:
    """Whether someone asked for this run of a deployment, as from the UI's form."""
    run = _context().flow_run
    return bool(run and run.deployment_id and not run.auto_scheduled)


def _run_name() -> str:
    """A run that was started by hand keeps the name that it was given. Others take their folder's."""
    if _was_started_by_hand():
        return flow_run.name
    folder = _this_runs_folder(flow_run.parameters["out"])
    return f"{flow_run.flow_name} {folder.rstrip('/').rpartition('/')[2]}"


def task_runner() -> TaskRunner[Any]:
    """That of the current flow run."""
    return _context().task_runner


recourse_flow = flow(
    flow_run_name=_run_name,
    task_runner=ClusterTaskRunner(),
    persist_result=False,
    # Prefect stores a failed run's exception in any case. As a pickle it would bring its hidden cause.
    result_serializer="json",
)


@contextmanager
def started(
    kind: str, check: Callable[..., Input], out: str, cluster: Cluster, **parameters: Any
) -> Iterator[FlowRun[Input]]:
    """Checks `parameters`, and takes `out` for a run of this `kind`. Errors in the block reach Prefect without data.

    A flow that was given a task runner of the user's own starts no cluster, and ignores `cluster`.
    """
    log = get_run_logger()
    runner = task_runner()
    with ExitStack() as stack:
        stack.enter_context(_showing_the_end())
        if isinstance(runner, ClusterTaskRunner):
            wait_for_cluster = stack.enter_context(starting(cluster, [check.__module__]))
        if handed := handed_over.get():
            handed_over.set(None)  # a subflow checks its own input
            checked, claimed = handed
        else:
            log.info("Checking the input.")
            with closing_tasks(UUID(flow_run.id)):
                checked = check_input(check, parameters)
            with private_check(parameters):
                claimed = stack.enter_context(claim(_this_runs_folder(out), kind, checked.identity))
        folder = claimed.folder
        if claimed.already_finished:
            log.info("%s already holds this job's finished run.", folder)
            yield FlowRun(checked, claimed, cluster, HERE)
            return
        log.info("Writing to %s", folder)
        stack.enter_context(private_errors(folder, kind))
        _take_over(folder)
        stack.enter_context(closing_tasks(UUID(flow_run.id)))
        fanout = WatchedFanout()
        if isinstance(runner, ClusterTaskRunner):
            cluster = wait_for_cluster()
            stack.enter_context(runner.connected(cluster, folder))
            fanout = ClusterFanout(runner)
        yield FlowRun(checked, claimed, cluster, fanout)


@contextmanager
def _showing_the_end() -> Iterator[None]:
    """Keeps a run that someone may be watching open until its page has fetched the finding, or the error.

    The UI fetches new lines of the log only while a run is Running.
    """
    seconds = _LOG_DELAY_SECONDS if _was_started_by_hand() else 0
    try:
        yield
    except (InputError, RunError) as error:
        get_run_logger().error("%s", error)
        time.sleep(seconds)
        raise
    time.sleep(seconds)


def _take_over(folder: Folder) -> None:
    if folder.exists(ATTEMPT) and (earlier := folder.read_json(ATTEMPT)["flow_run"]) != flow_run.id:
        close_abandoned(UUID(earlier))
    folder.write_json(ATTEMPT, {"flow_run": flow_run.id})
