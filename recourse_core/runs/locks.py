"""Keeping a second run out of a folder, in a way that a killed run does not leave locked."""

import fcntl
import logging
import os
import threading
import time
import uuid
from contextlib import suppress

from recourse_core.errors import InputError
from recourse_core.runs.folder import WORK, Folder

LOCK = f"{WORK}/lock"
# A holder may miss nine beats, as in a short outage, before it loses its lease. A newcomer waits that long.
BEAT_SECONDS = 2.0
SILENCE_SECONDS = 20.0


def _taken(folder: Folder) -> InputError:
    return InputError(f"another run is writing to {folder}")


class FileLock:
    """For disks. The kernel releases it when the process ends."""

    def __init__(self, folder: Folder) -> None:
        self._descriptor = folder.create(LOCK)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise _taken(folder) from None

    def confirm(self) -> None:
        """Nobody can take this lock away."""

    def close(self) -> None:
        os.close(self._descriptor)


class Lease:
    """For object stores: a file that its holder keeps rewriting.

    A newcomer watches the file, and takes over if it stays the same, so no two clocks need agree. Leases are numbered
    and created exclusively, so only one of several newcomers wins.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        last = self._latest()
        if last and self._is_alive(last):
            raise _taken(folder)
        self._number = last + 1
        try:
            self._write(uuid.uuid4().bytes, mode="create")
        except OSError:  # stores differ in what they call a lost race
            if self._latest() < self._number:
                raise
            raise _taken(folder) from None
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def confirm(self) -> None:
        """Fails if this process stalled for so long that another took over."""
        if self._latest() != self._number:
            raise _taken(self._folder)

    def close(self) -> None:
        self._released.set()
        self._heart.join()
        with suppress(OSError):  # then the lease runs out
            self._write(b"")

    def _latest(self) -> int:
        return max((int(name.rpartition("/")[2]) for name in self._folder.sizes(LOCK)), default=0)

    def _is_alive(self, number: int) -> bool:
        first = self._folder.read_bytes(f"{LOCK}/{number}")
        deadline = time.monotonic() + SILENCE_SECONDS
        while first and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 2)
            if (now := self._folder.read_bytes(f"{LOCK}/{number}")) != first:
                return bool(now)
        return False

    def _write(self, data: bytes, mode: str = "overwrite") -> None:
        self._folder.filesystem.pipe_file(self._folder.path(f"{LOCK}/{self._number}"), data, mode=mode)

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            try:
                self._write(uuid.uuid4().bytes)
            except Exception as error:  # each store has errors of its own, and the next beat may get through
                logging.getLogger(__name__).warning("The lease on %s was not renewed: %r", self._folder, error)


def lock(folder: Folder) -> FileLock | Lease:
    return FileLock(folder) if folder.is_local else Lease(folder)
