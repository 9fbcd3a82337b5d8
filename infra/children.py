"""Helper processes that cannot outlive the command, however it ends.

Each has a session of its own, so Ctrl-C reaches only the command, which stops them in order. Each watches a pipe from
the command, which the kernel closes even after SIGKILL.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

from recourse_flows.infra.settings import home

# Longer than the pool's worker gives its runs to record their states.
_STOP_SECONDS = 30
# A log that has grown past this starts again, so that the home folder stays small.
_LOG_BYTES = 10_000_000


def log_file(module: str) -> Path:
    return home() / f"{module.rpartition('.')[2]}.log"


def open_log(module: str) -> BinaryIO:
    log = log_file(module)
    log.touch(0o600)
    return log.open("wb") if log.stat().st_size > _LOG_BYTES else log.open("ab")


@contextmanager
def child(
    module: str,
    *arguments: object,
    environment: Mapping[str, str],
    keep: Sequence[int] = (),
    log: BinaryIO | None = None,
) -> Iterator[subprocess.Popen]:
    """Runs `python -m module KEEP... ARGUMENTS...`, where `keep` are descriptors that it inherits."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, [*keep, *arguments])],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=keep,
        start_new_session=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **environment},
    )
    try:
        yield process
    finally:
        try:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_STOP_SECONDS)  # closes the pipe
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def when_parent_leaves(stop: Callable[[], object]) -> None:
    """In a child: calls `stop` once the command closes the pipe, and then ends the child and all that it started."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        try:
            stop()
        finally:
            end_session()

    threading.Thread(target=watch, daemon=True).start()


def end_session() -> NoReturn:
    os.killpg(0, signal.SIGKILL)
    raise AssertionError
