"""Noticing that a job's files changed between being loaded and being hashed, even if they were put back."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import fsspec

from recourse_core.data.tables import locate, reading
from recourse_core.errors import InputError, RunError
from recourse_core.job import Job
from recourse_core.runs.hashes import model_file, models_of, tables_of

# What disks and object stores change whenever a file is written or replaced.
_STAMP_KEYS = ("size", "ino", "mtime", "created", "ETag", "etag", "LastModified", "generation")


def changed(key: str) -> RunError:
    """The error of a run whose input is no longer what it began with."""
    return RunError(f"the job's `{key}` changed during the run. Put it back to resume, or give the run a new folder")


@contextmanager
def files_unchanged(job: Job) -> Iterator[None]:
    """Raises if one of the job's files is written during the block. A hash taken in it is then of what it loaded."""
    before = _stamps(job)
    yield
    after = _stamps(job)
    for key in before:
        if after.get(key) != before[key]:
            raise InputError(f"the job's `{key}` changed while it was being read; try again once it is written")


def _stamps(job: Job) -> dict[str, Any]:
    """Leaves out a file that cannot be found, since whoever loads it has more to say about why."""
    stamps: dict[str, Any] = {}
    for key, place in tables_of(job).items():
        with suppress(InputError), reading(place):
            source = locate(place)
            stamps[key] = {file: _stamp(source.filesystem, file) for file in source.files}
    for key, place in models_of(job).items():
        with suppress(InputError), reading(place):
            stamps[key] = _stamp(*model_file(place))
    return stamps


def _stamp(filesystem: fsspec.AbstractFileSystem, file: str) -> list[Any]:
    details = filesystem.info(file)
    return [details.get(key) for key in _STAMP_KEYS]
