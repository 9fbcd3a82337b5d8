"""Hashes of what a job reads, which tell one job from another."""

import hashlib
from importlib.util import find_spec
from typing import Any

import fsspec

from recourse_core.data.tables import locate
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.job.files import CODE_REFERENCE
from recourse_core.job.settings import BUILT_IN_MODELS


def _digest(filesystem: fsspec.AbstractFileSystem, file: str) -> str:
    with filesystem.open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def hash_table(place: str) -> str:
    """SHA-256 of a table's file. For a folder, that of its files' names and hashes."""
    source = locate(place)
    if source.files == [source.root]:
        return _digest(source.filesystem, source.root)
    lines = (f"{_digest(source.filesystem, file)} {file.removeprefix(source.root)}\n" for file in source.files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def hash_model(place: str) -> str:
    """SHA-256 of a model's file, or of the module in `module:function`."""
    if code := CODE_REFERENCE.fullmatch(place):
        place = code["module"]
        if not place.endswith(".py") and (module := find_spec(place)) and module.origin:
            place = module.origin
    try:
        return _digest(*fsspec.core.url_to_fs(place))
    except OSError as error:
        raise InputError(f"cannot read {place}: {error}") from error


def job_identity(job: Job) -> dict[str, Any]:
    """The job with hashes of its tables and models. Call it once they have been read, and so found to exist."""
    tables = {"train": job.train, "applicants": job.applicants, "recent": job.recent}
    models = {"model": job.model, "refit": job.refit} | {f"versions.{n}": each for n, each in enumerate(job.versions)}
    hashes = {key: hash_table(place) for key, place in tables.items() if place}
    hashes |= {key: hash_model(place) for key, place in models.items() if place and place not in BUILT_IN_MODELS}
    # Like the number of workers, the device says where a job runs, and not what it is.
    return {"job": job.model_dump(mode="json", exclude={"device"}), "hashes": hashes}
