"""Our flows' task runner: Prefect's Dask runner, on the cluster that the flow's `cluster` parameter names."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from importlib.metadata import version
from typing import Any, Self
from uuid import UUID

import distributed
from prefect import Task, get_client, unmapped
from prefect.client.schemas.objects import State
from prefect.futures import PrefectConcurrentFuture, PrefectFuture, PrefectFutureList
from prefect.task_runners import TaskRunner
from prefect.utilities.engine import collect_task_run_inputs_sync
from prefect_dask import DaskTaskRunner

from recourse_core.errors import RunError
from recourse_core.runs import Folder
from recourse_flows.flows.plumbing.sending import SharedValue, settings_for_workers
from recourse_flows.infra.cluster import Cluster, security
from recourse_flows.infra.settings import turn_off_analytics
from recourse_flows.infra.signals import uninterrupted
from recourse_flows.tasks.definition import task_outcomes
from recourse_flows.tasks.housekeeping import obstacle, send_pending_from_worker

# A cluster that scales up from nothing may have to start a machine first.
_FIRST_WORKER_SECONDS = 600
# While a cluster has no worker, one task waits at the scheduler for this name, and so for whichever comes first.
_ANY_WORKER = "none-yet"


class _QueuedTask(PrefectConcurrentFuture[Any]):
    """A task that may still be waiting for a free worker. It gets its id only when it is sent to one."""

    def __init__(self, final_state: Future[Any]) -> None:
        super().__init__(UUID(int=0), final_state)

    @property
    def task_run_id(self) -> UUID:
        return self.wrapped_future.result().state_details.task_run_id


class ClusterTaskRunner(TaskRunner[Any]):
    """Runs tasks on Dask, once `connected`. It differs from `DaskTaskRunner`, which it wraps, in three ways.

    A task waits here until a worker is free, and is sent to that one. Dask would queue it behind a worker that has its
    arguments, and blames a worker's death on every task that was sent to it.
    A task that keeps killing its worker fails by name, where Prefect's `wait` would pass over it. And an `unmapped`
    argument is sent to the cluster once. Futures are taken in `wait_for`, and not as arguments.
    """

    _dask: DaskTaskRunner

    def duplicate(self) -> Self:
        return type(self)()

    @contextmanager
    def connected(self, cluster: Cluster, folder: Folder) -> Iterator[None]:
        """Connects to the cluster's scheduler, and checks that its workers can do the run in `folder`."""
        options = {"security": security(cluster.key_folder)} if cluster.key_folder else {}
        api_url = str(get_client(sync_client=True).api_url).rstrip("/")
        with (
            settings_for_workers(api_url),
            DaskTaskRunner(address=cluster.scheduler, client_kwargs=options) as self._dask,
        ):
            try:
                self.client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
            except (OSError, TypeError, RuntimeError) as error:  # Dask's TypeError: tls:// without keys
                raise RunError(f"cannot use the Dask scheduler at {cluster.scheduler}: {error}") from None
            self.client.run(turn_off_analytics)
            if problem := self.client.submit(obstacle, folder, api_url, version("recourse-flows"), pure=False).result():
                raise RunError(problem)
            self._queue = ThreadPoolExecutor(1, "task-queue")
            self._changed = threading.Condition()
            self._running: dict[distributed.Future, str] = {}  # and the worker that each was sent to
            self._is_stopping = False
            self._shared: dict[int, SharedValue] = {}
            try:
                yield
            finally:
                self._stop()

    @property
    def client(self) -> distributed.Client:
        return self._dask.client

    @property
    def size(self) -> int:
        """How many tasks can run at a time. A cluster can grow and shrink."""
        return max(1, sum(self.client.nthreads().values()))

    def map(self, task: Task[..., Any], parameters: dict[str, Any], wait_for: Any = None) -> PrefectFutureList[Any]:
        values = [each.value for each in parameters.values() if isinstance(each, unmapped)]
        self._shared = {id(value): SharedValue(self.client, value) for value in values}
        try:
            return super().map(task, parameters, wait_for)
        finally:
            self._shared = {}

    def submit(
        self,
        task: Task[..., Any],
        parameters: dict[str, Any],
        wait_for: Iterable[PrefectFuture[Any]] | None = None,
        dependencies: Any = None,
    ) -> _QueuedTask:
        name = str(task.task_run_name).format(**parameters)
        # These are the edges of the UI's graph. They are read before shared values give way to their handles.
        inputs: Any = {key: collect_task_run_inputs_sync(value, max_depth=1) for key, value in parameters.items()}
        shared = {key: self._shared[id(value)] for key, value in parameters.items() if id(value) in self._shared}
        upstream = list(wait_for or [])
        final_state: Future[State[Any]] = Future()

        def send(worker: str) -> distributed.Future:
            return self.client.submit(
                task,
                parameters=parameters | {key: each.argument for key, each in shared.items()},
                wait_for=[_without_result(each) for each in upstream] or None,
                dependencies=inputs,
                return_type="state",
                workers=[worker],
                allow_other_workers=True,
                pure=False,
            )

        self._queue.submit(copy_context().run, self._send_when_free, send, upstream, name, final_state)
        return _QueuedTask(final_state)

    def _send_when_free(
        self, send: Callable[[str], Any], upstream: list[PrefectFuture[Any]], name: str, final_state: Future[State[Any]]
    ) -> None:
        try:
            for each in upstream:
                each.result()
            while not self._is_stopping:
                threads = Counter(self.client.nthreads() or {_ANY_WORKER: 1})
                with self._changed:
                    if len(self._running) < threads.total() and not self._is_stopping:
                        [(worker, _)] = (threads - Counter(self._running.values())).most_common(1)
                        running = send(worker)
                        self._running[running] = worker
                        running.add_done_callback(partial(self._collect, name, final_state, task_outcomes.get()))
                        return
                    self._changed.wait(1)  # or until the cluster may have grown
        except Exception as error:  # this is the queue's thread; the flow raises it when it asks for the result
            final_state.set_exception(error)

    def _collect(
        self, name: str, final_state: Future[State[Any]], outcomes: dict[UUID, bool], ended: distributed.Future
    ) -> None:
        try:
            state = ended.result()
        except distributed.KilledWorker as error:
            cause = "It may need more memory than a worker has, or make the model crash"
            final_state.set_exception(RunError(f"{name} killed its worker {error.allowed_failures + 1} times. {cause}"))
        except Exception as error:  # this is Dask's thread; the flow raises it when it asks for the result
            final_state.set_exception(error)
        else:
            outcomes[state.state_details.task_run_id] = state.is_completed()
            final_state.set_result(state)
        ended.release()  # or Dask would run the task again when its worker dies
        with self._changed:
            del self._running[ended]
            self._changed.notify()

    @uninterrupted()
    def _stop(self) -> None:
        """Drops the tasks that wait, cancels those that run, and has the workers send Prefect what they still hold."""
        with self._changed:
            self._is_stopping = True
            running = [each for each in self._running if not each.done()]
            self._changed.notify()
        self._queue.shutdown(wait=False, cancel_futures=True)
        with suppress(OSError, RuntimeError):  # the cluster may be what failed
            self.client.cancel(running)
            self.client.run(send_pending_from_worker, on_error="ignore", callback_timeout=30)
        if running:
            time.sleep(1)  # for the server to hear of tasks that had only just begun


def _without_result(finished: PrefectFuture[Any]) -> State[Any]:
    """The task's state, which is enough to draw its edge. Prefect takes a state without any data for an error."""
    return finished.state.model_copy(update={"data": True})
