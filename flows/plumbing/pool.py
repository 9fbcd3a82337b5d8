"""Fanning a flow's work out over Dask."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any
from uuid import UUID

from distributed import Future, KilledWorker, as_completed
from prefect import get_run_logger
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect_dask import DaskTaskRunner

from recourse_core.errors import RunError
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Fanout, Map
from recourse_flows.flows.plumbing.progress import progress
from recourse_flows.flows.plumbing.states import close_tasks, unless_server_is_down
from recourse_flows.infra.cluster import Cluster, security
from recourse_flows.infra.settings import turn_off_analytics
from recourse_flows.infra.signals import uninterrupted
from recourse_flows.tasks.housekeeping import obstacle, send_pending_from_worker
from recourse_flows.tasks.steps import step

_FIRST_WORKER_SECONDS = 600


class Pool(Fanout):
    """`map` makes plain Dask calls, which cost milliseconds. `tasks` makes each call a Prefect task."""

    def __init__(self, runner: DaskTaskRunner, folder: Folder) -> None:
        self._runner = runner
        self._client = runner.client
        self._folder = folder
        self._in_flight: dict[Future, tuple[int, Any]] = {}
        self._outcomes: dict[UUID, bool] = {}

    @property
    def size(self) -> int:
        # A cluster can grow and shrink.
        return max(1, sum(self._client.nthreads().values()))

    def map(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        calls = zip(*iterables, strict=False)
        return self._client.gather([self._client.submit(function, *arguments, pure=False) for arguments in calls])

    def tasks(self, label: str, name: Callable[..., str] | None = None) -> Map:
        return partial(self._map_tasks, label, name)

    def share(self, value: Any) -> Future:
        # Scattered data would be lost with its worker, while the scheduler can run this again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(partial(_same, value), pure=False)

    def progress(self, label: str, total: int) -> Any:
        return progress(label, total)

    def log(self, message: str) -> None:
        get_run_logger().info(message)

    def _map_tasks(
        self, label: str, name: Callable[..., str] | None, function: Callable[..., Any], *iterables: Iterable[Any]
    ) -> list[Any]:
        calls = list(zip(*iterables, strict=False))
        if not calls:
            return []
        names = [name(*call) if name else f"{label} {place} of {len(calls)}" for place, call in enumerate(calls, 1)]
        task = step.with_options(name=label)
        waiting = iter(range(len(calls)))
        ended = as_completed(loop=self._client.loop)
        results: list[Any] = [None] * len(calls)

        # Dask blames a worker's death on every task sent to it, so each is sent only the one that it runs.
        def fill() -> None:
            for place in islice(waiting, max(0, self.size - len(self._in_flight))):
                call = {"name": names[place], "folder": self._folder, "function": function, "arguments": calls[place]}
                future = self._runner.submit(task, call)
                self._in_flight[future.wrapped_future] = place, future
                ended.add(future.wrapped_future)

        fill()
        with progress(label, len(calls)) as advance:
            for done in ended:
                place, future = self._in_flight.pop(done)
                results[place] = self._result(future, names[place])
                fill()
                advance()
        return results

    def _result(self, future: Any, name: str) -> Any:
        try:
            state = future.wrapped_future.result()  # Prefect's `wait` would swallow a worker's death
        except KilledWorker as error:
            raise RunError(
                f"{name} killed its worker {error.allowed_failures + 1} times. It may need more memory than a worker "
                "has, or make the model crash"
            ) from None
        finally:
            future.wrapped_future.release()  # or Dask would run it again when its worker dies
        self._outcomes[future.task_run_id] = state.is_completed()
        return state.result()

    @uninterrupted()
    def close(self) -> None:
        """Leaves every task in a final state."""
        with suppress(OSError, RuntimeError):  # the cluster may be what failed
            self._client.cancel(list(self._in_flight))
            self._client.run(send_pending_from_worker, on_error="ignore", callback_timeout=30)
        if self._in_flight:
            time.sleep(1)  # for the server to hear of tasks that had only just begun
        with unless_server_is_down():
            close_tasks(UUID(flow_run.id), self._outcomes)


def _same(value: Any) -> Any:
    return value


@contextmanager
def open_pool(cluster: Cluster, folder: Folder) -> Iterator[Pool]:
    """Inside a flow run: connects to the cluster's scheduler, and checks that its workers can do the run."""
    options = {"security": security(cluster.key_folder)} if cluster.key_folder else {}
    with ExitStack() as stack:
        runner = stack.enter_context(DaskTaskRunner(address=cluster.scheduler, client_kwargs=options))
        try:
            client = runner.client
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except (OSError, TypeError, RuntimeError) as error:  # Dask's TypeError: tls:// without keys
            raise RunError(f"cannot use the Dask scheduler at {cluster.scheduler}: {error}") from None
        client.run(turn_off_analytics)
        api_url = get_current_settings().api.url
        if problem := client.submit(obstacle, folder, api_url, version("recourse-flows"), pure=False).result():
            raise RunError(problem)
        pool = Pool(runner, folder)
        stack.callback(pool.close)
        yield pool
