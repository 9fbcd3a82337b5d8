"""Leaving nothing Running in Prefect. A task reports its own state, so one that dies with its worker never does."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.states import Completed, Crashed, Failed

from recourse_flows.infra.signals import uninterrupted
from recourse_flows.tasks.definition import task_outcomes

# The server records a task's state within a second or so. After this long, the flow sets the state itself.
_RECORDING_SECONDS = 10
_OPEN = TaskRunFilter.model_validate({"state": {"type": {"any_": ["PENDING", "RUNNING", "SCHEDULED"]}}})


@contextmanager
def unless_server_is_down() -> Iterator[None]:
    """For what only informs the UI, and is not worth failing a run for."""
    try:
        yield
    except httpx.HTTPError as error:
        get_run_logger().warning("The Prefect server missed an update: %r", error)


@contextmanager
def closing_tasks(flow_run: UUID) -> Iterator[None]:
    """Notes how each task of the block ends, and leaves them all in a final state, however the block ends."""
    outcomes: dict[UUID, bool] = {}
    token = task_outcomes.set(outcomes)
    try:
        yield
    finally:
        task_outcomes.reset(token)
        with uninterrupted(), unless_server_is_down():
            close_tasks(flow_run, outcomes)


def close_tasks(flow_run: UUID, outcomes: Mapping[UUID, bool]) -> None:
    """Waits for the server to record the tasks that ended, well or not, and marks all others as crashed."""
    of_run = FlowRunFilter.model_validate({"id": {"any_": [flow_run]}})
    ids = [str(each) for each in list(outcomes)]
    ended = {"task_runs": {"id": {"any_": ids}, "state": {"type": {"any_": ["COMPLETED", "FAILED"]}}}}
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while client.request("POST", "/task_runs/count", json=ended).json() < len(ids):
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        while left := client.read_task_runs(flow_run_filter=of_run, task_run_filter=_OPEN):
            for task in left:
                kind = {True: Completed, False: Failed, None: Crashed}[outcomes.get(task.id)]
                client.set_task_run_state(task.id, kind(message="Set by the flow: no word from the task."), force=True)


def close_abandoned(flow_run: UUID) -> None:
    """Marks as crashed an earlier attempt that was killed outright, if this server knows it."""
    with get_client(sync_client=True) as client:
        try:
            state = client.read_flow_run(flow_run).state
        except ObjectNotFound:
            return
        if state and not state.is_final():
            client.set_flow_run_state(flow_run, Crashed(message="A later run took over its folder."), force=True)
    close_tasks(flow_run, {})
