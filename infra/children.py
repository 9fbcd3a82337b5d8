"""Helper processes that cannot outlive the command, however it ends.

Each has a session of its own, so Ctrl-C reaches only the command, which stops them in order. Each watches a pipe from
the command, which the kernel closes even after SIGKILL.
"""

import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

import psutil

from recourse_flows.infra.settings import home
from recourse_flows.infra.signals import STOP_SIGNALS

# Longer than the pool's worker gives its runs to record their states.
_STOP_SECONDS = 30
# A log that has grown past this starts again, so that the home folder stays small.
_LOG_BYTES = 10_000_000
# This process's ends of its children's pipes. A fork closes its copies, or they would keep those children alive.
_pipes: set[int] = set()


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
    reader, writer = os.pipe()
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, [*keep, *arguments])],
        stdin=reader,
        stdout=log,
        stderr=log,
        pass_fds=keep,
        start_new_session=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **environment},
    )
    os.close(reader)
    with _ending(process, writer):
        yield process


@contextmanager
def forked(main: Callable[[], object], log: BinaryIO) -> Iterator[None]:
    """Runs `main` in a copy of this process, which need import nothing again. This one must have no other threads."""
    reader, writer = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    if (pid := os.fork()) == 0:
        try:
            os.setsid()
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            for pipe in (writer, *_pipes):
                os.close(pipe)
            for source, standard in ((reader, 0), (log.fileno(), 1), (log.fileno(), 2)):
                os.dup2(source, standard)
            main()
        except BaseException:  # it must not reach the parent's code, whose copy is on this stack
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(reader)
    with _ending(psutil.Process(pid), writer):
        yield


@contextmanager
def _ending(process: subprocess.Popen | psutil.Process, pipe: int) -> Iterator[None]:
    """After the block, closes the child's pipe, gives it time to stop, and kills what is left of its session."""
    _pipes.add(pipe)
    try:
        yield
    finally:
        try:
            _pipes.remove(pipe)
            os.close(pipe)
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(_STOP_SECONDS)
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
