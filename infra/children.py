"""Helper processes that cannot outlive the command, however it ends.

Each has a session of its own, so Ctrl-C reaches only the command, which stops them in order. Each watches a pipe from
the command, which the kernel closes even after SIGKILL.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from recourse_flows.infra.settings import home

_STOP_SECONDS = 15
_LOG_BYTES = 10_000_000


def log_file(module: str) -> Path:
    return home() / f"{module.rpartition('.')[2]}.log"


@contextmanager
def child(module: str, *arguments: object, keep: int, environment: Mapping[str, str]) -> Iterator[subprocess.Popen]:
    """Runs `python -m module KEEP ARGUMENTS`, where `keep` is a descriptor that it inherits."""
    log = log_file(module)
    with log.open("wb" if log.exists() and log.stat().st_size > _LOG_BYTES else "ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(keep), *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[keep],
            start_new_session=True,
            umask=0o077 & int(os.environ.get("RECOURSE_UMASK", "077"), 8),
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
