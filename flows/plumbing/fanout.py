"""Inner loops under Prefect: short calls go straight to Dask, where a task for each would cost a fifth of a second."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from prefect import get_run_logger

from recourse_core.runs.fanout import Fanout
from recourse_flows.flows.plumbing.progress import progress
from recourse_flows.flows.plumbing.task_runner import ClusterTaskRunner


class WatchedFanout(Fanout):
    """Runs every call in the flow's process, and shows progress. For a flow under a task runner of the user's own."""

    def progress(self, label: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        return progress(label, total)

    def log(self, message: str) -> None:
        get_run_logger().info(message)


class ClusterFanout(WatchedFanout):
    """Runs every call on the flow's Dask cluster."""

    def __init__(self, runner: ClusterTaskRunner) -> None:
        self._runner = runner

    @property
    def size(self) -> int:
        return self._runner.size

    def map(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        client = self._runner.client
        calls = zip(*iterables, strict=False)
        return client.gather([client.submit(function, *arguments, pure=False) for arguments in calls])
