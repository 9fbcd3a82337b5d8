"""Letting a run that is told to stop leave everything in order, however often it is told. Light to import."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# Time to record the tasks' states and to stop the server. After it, Ctrl-C works again in case that hangs.
TIDYING_SECONDS = 30
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def ignore_repeated_ctrl_c() -> None:
    """After one Ctrl-C, the next counts only once the command has had time to tidy up."""
    ignored_until = 0.0

    def interrupt(_: int, __: FrameType | None) -> None:
        nonlocal ignored_until
        if time.monotonic() >= ignored_until:
            ignored_until = time.monotonic() + TIDYING_SECONDS
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as in a background job
        signal.signal(signal.SIGINT, interrupt)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal to stop that arrives during the block takes effect at its end."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python interrupts no other thread
        return
    arrived: list[int] = []
    handlers = {each: signal.signal(each, lambda number, _: arrived.append(number)) for each in STOP_SIGNALS}
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        for number in dict.fromkeys(arrived):
            signal.raise_signal(number)
