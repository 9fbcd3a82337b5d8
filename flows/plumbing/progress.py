"""Progress, in the terminal and in the Prefect UI."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from recourse_flows.flows.plumbing.states import unless_server_is_down
from recourse_flows.flows.plumbing.terminal import notices

_UPDATE_SECONDS = 3


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of `total` steps."""
    columns = [TextColumn("{task.description:<16}", markup=False), BarColumn(30), MofNCompleteColumn()]
    artifact, done, told = None, 0, time.monotonic()
    with unless_server_is_down():
        artifact = create_progress_artifact(0.0, description=label)

    def advance() -> None:
        nonlocal done, told
        done += 1
        bars.advance(bar)
        if artifact and (done == total or time.monotonic() > told + _UPDATE_SECONDS):
            with unless_server_is_down():
                update_progress_artifact(artifact, min(100.0, 100 * done / total), f"{label}: {done:,} of {total:,}")
            told = time.monotonic()

    times = [TimeElapsedColumn(), TimeRemainingColumn()]
    with Progress(*columns, *times, console=notices, refresh_per_second=2, redirect_stdout=False) as bars:
        bar = bars.add_task(label, total=total)
        yield advance
