"""Waiting for tasks, with progress in the run's log, in an artifact, and in the terminal."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.futures import PrefectFuture, as_completed
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from recourse_flows.flows.plumbing.states import unless_server_is_down
from recourse_flows.flows.plumbing.terminal import notices

Result = TypeVar("Result")

# Often enough to look alive, and seldom enough to leave the server's one core to the tasks' states.
_UPDATE_SECONDS = 3
# The longest that a run waits for a slow server to take its last update.
_LAST_UPDATE_SECONDS = 20

# Only the `recourse` command draws bars. Anyone else's terminal shows Prefect's log.
draws_bars: ContextVar[bool] = ContextVar("draws_bars", default=False)


def gather(futures: Sequence[PrefectFuture[Result]], label: str) -> list[Result]:
    """The tasks' results, in order. Shows progress under `label` meanwhile, and raises as soon as one task fails."""
    if futures:
        with progress(label, len(futures)) as advance:
            for future in as_completed(list(futures)):
                future.result()
                advance()
    return [future.result() for future in futures]


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of `total` steps."""

    def advance() -> None:
        reporter.done += 1
        bars.advance(bar)

    columns = [TextColumn("{task.description:<22}", markup=False), BarColumn(30), MofNCompleteColumn()]
    columns += [TimeElapsedColumn(), TimeRemainingColumn()]
    bars = Progress(
        *columns, console=notices, refresh_per_second=2, redirect_stdout=False, disable=not draws_bars.get()
    )
    with closing(_Reporter(label, total)) as reporter, bars:
        bar = bars.add_task(label, total=total)
        yield advance


class _Reporter:
    """Tells Prefect from a thread, so that a server that is slow or down holds up no work."""

    def __init__(self, label: str, total: int) -> None:
        self.done = 0
        self._label = label
        self._total = total
        self._ended = threading.Event()
        self._thread = threading.Thread(target=copy_context().run, args=[self._follow], daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        artifact: UUID | None = None
        logged = None
        shown = None
        is_last = False
        while True:
            done = self.done
            text = f"{self._label}: {done:,} of {self._total:,} done"
            if done != logged:
                get_run_logger().info(text)
                logged = done
            if done != shown:
                with unless_server_is_down():
                    artifact = self._show(artifact, min(100.0, 100 * done / max(self._total, 1)), text)
                    shown = done
            if is_last:
                return
            is_last = self._ended.wait(_UPDATE_SECONDS)

    @staticmethod
    def _show(artifact: UUID | None, percent: float, text: str) -> UUID:
        if artifact is None:
            return create_progress_artifact(percent, description=text)  # type: ignore[return-value]
        update_progress_artifact(artifact, percent, text)
        return artifact

    def close(self) -> None:
        self._ended.set()
        self._thread.join(_LAST_UPDATE_SECONDS)
