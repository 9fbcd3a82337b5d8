"""The frame of every flow: check the input, take the folder, do the work on a pool, write the manifest.

A flow's module has three things. `check(**parameters)` raises InputError or returns an object whose `identity` is what
the manifest says of the job. `work(checked, folder, pool)` writes the output, with summary.json, and may return further
keys for the manifest. The flow itself, named as the module, hands both to `carry_out`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar
from uuid import UUID

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from recourse_core.runs import Claim, Folder, claim
from recourse_core.runs.finished import SUMMARY
from recourse_core.runs.folder import ATTEMPT
from recourse_flows.flows.plumbing.artifacts import publish_run
from recourse_flows.flows.plumbing.pool import Pool, open_pool
from recourse_flows.flows.plumbing.states import close_abandoned
from recourse_flows.infra.cluster import Cluster, starting
from recourse_flows.tasks.privacy import private_check, private_errors

Summary = dict[str, Any]
DEFAULT_CLUSTER = Cluster()


class Checked(Protocol):
    @property
    def identity(self) -> Mapping[str, Any]: ...


Input = TypeVar("Input", bound=Checked)

# The command line checks before any flow run starts, and leaves the outcome here so that the flow need not do it again.
handed_over: ContextVar[tuple[Any, Claim] | None] = ContextVar("handed_over", default=None)


def own_folder(out: str, when: datetime, tag: str) -> str:
    """`out` with `{run}` replaced by a name that no other run has."""
    return out.replace("{run}", f"{when.astimezone(UTC):%Y-%m-%dT%H%M%SZ}-{tag[-6:]}")


def _out() -> str:
    # A flow run keeps its id and its scheduled time when it is retried, so it resumes in the same folder.
    return own_folder(flow_run.parameters["out"], flow_run.scheduled_start_time, flow_run.id)


def _run_name() -> str:
    return f"{flow_run.flow_name} {_out().rstrip('/').rpartition('/')[2]}"


# Prefect stores a failed run's exception whatever `persist_result` says. As a pickle it would bring its hidden cause.
recourse_flow = flow(flow_run_name=_run_name, persist_result=False, result_serializer="json")


@contextmanager
def prepared(
    name: str, check: Callable[..., Input], out: str, parameters: Mapping[str, Any]
) -> Iterator[tuple[Input, Claim]]:
    checked = check(**parameters)
    with claim(out, name, checked.identity) as claimed:
        yield checked, claimed


def carry_out(
    check: Callable[..., Input],
    work: Callable[[Input, Folder, Pool], Mapping[str, Any] | None],
    out: str,
    cluster: Cluster,
    **parameters: Any,
) -> Summary:
    """The body of a flow. Does nothing if `out` already holds this job's finished run."""
    name = flow_run.flow_name
    out = own_folder(out, flow_run.scheduled_start_time, flow_run.id)
    with ExitStack() as stack:
        wait_for_cluster = stack.enter_context(starting(cluster, check.__module__))
        with private_check(parameters):
            checked, claimed = handed_over.get() or stack.enter_context(prepared(name, check, out, parameters))
        folder = claimed.folder
        if claimed.already_finished:
            get_run_logger().info("%s already holds this job's finished run.", folder)
            return folder.read_json(SUMMARY)
        with private_errors(folder, name):
            _take_over(folder)
            with open_pool(wait_for_cluster(), folder) as pool:
                notes = work(checked, folder, pool)
            claimed.finish(notes)
        publish_run(name, folder)
        return folder.read_json(SUMMARY)


def _take_over(folder: Folder) -> None:
    if folder.exists(ATTEMPT) and (earlier := folder.read_json(ATTEMPT)["flow_run"]) != flow_run.id:
        close_abandoned(UUID(earlier))
    folder.write_json(ATTEMPT, {"flow_run": flow_run.id})
