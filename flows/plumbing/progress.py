"""Progress, in the terminal and in the Prefect UI."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import copy_context
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from recourse_flows.flows.plumbing.states import unless_server_is_down
from recourse_flows.flows.plumbing.terminal import notices

_UPDATE_SECONDS = 3
_LAST_UPDATE_SECONDS = 20


class _Artifact:
    """Is sent from a thread, so that a Prefect server that is slow or down holds up no work."""

    def __init__(self, label: str, total: int) -> None:
        self.done = 0
        self._label = label
        self._total = total
        self._ended = threading.Event()
        self._thread = threading.Thread(target=copy_context().run, args=[self._follow], daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        artifact: Any = None
        sent = -1
        is_last = False
        while True:
            with unless_server_is_down():
                artifact = artifact or create_progress_artifact(0.0, description=self._label)
                if (done := self.done) != sent:
                    share = min(100.0, 100 * done / max(self._total, 1))
                    update_progress_artifact(artifact, share, f"{self._label}: {done:,} of {self._total:,}")
                    sent = done
            if is_last:
                return
            is_last = self._ended.wait(_UPDATE_SECONDS)

    def close(self) -> None:
        self._ended.set()
        self._thread.join(_LAST_UPDATE_SECONDS)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of `total` steps."""

    def advance() -> None:
        artifact.done += 1
        bars.advance(bar)

    columns = [TextColumn("{task.description:<16}", markup=False), BarColumn(30), MofNCompleteColumn()]
    columns += [TimeElapsedColumn(), TimeRemainingColumn()]
    with (
        closing(_Artifact(label, total)) as artifact,
        Progress(*columns, console=notices, refresh_per_second=2, redirect_stdout=False) as bars,
    ):
        bar = bars.add_task(label, total=total)
        yield advance
