"""Hashes of what a job reads, which tell one job from another."""

import hashlib
import json
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import fsspec
import pandas as pd

from recourse_core.data.tables import Source, locate
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.job.files import CODE_REFERENCE
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.models.load_errors import loading
from recourse_core.models.mlflow_places import DESCRIPTION, folder_on_disk, is_model_folder, is_registered, numbered

_TEXT_TYPES = ("str", "string", "category")


def tables_of(job: Job) -> dict[str, str]:
    """The places of the job's tables, by their keys."""
    places = {"train": job.train, "applicants": job.applicants, "recent": job.recent}
    return {key: place for key, place in places.items() if place}


def models_of(job: Job) -> dict[str, str]:
    """The places of the job's models and its refit function, by their keys. A model to be trained has none."""
    places = {"model": job.model, "refit": job.refit}
    places |= {f"versions.{number}": place for number, place in enumerate(job.versions)}
    return {key: place for key, place in places.items() if place and place not in BUILT_IN_MODELS}


def pinned(job: Job) -> Job:
    """The job with each model from a registry named by its version's number.

    A run does this once, so that all its workers load the same version even if an alias moves meanwhile.
    """
    return job.model_copy(update={"model": pinned_place(job.model), "versions": list(map(pinned_place, job.versions))})


def pinned_place(place: str) -> str:
    """`models:/name/3` for the version that `models:/name@alias` stands for now. Any other place stays as it is."""
    with loading(place):
        return numbered(place)


def imported_module(place: str) -> str | None:
    """The module that `package.module:function` imports. None for a file."""
    code = CODE_REFERENCE.fullmatch(place)
    return code["module"] if code and not code["module"].endswith(".py") else None


def model_file(place: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Where a model's file is: for `module:function` the module, and for MLflow the file that describes the model."""
    if is_registered(place):
        with loading(place):
            place = str(folder_on_disk(place) / DESCRIPTION)
    elif (module := imported_module(place)) and (spec := find_spec(module)) and spec.origin:
        place = spec.origin
    elif code := CODE_REFERENCE.fullmatch(place):
        place = code["module"]
    elif is_model_folder(place):
        place = f"{place.rstrip('/')}/{DESCRIPTION}"
    # A worker outlives many versions of a file, so a remembered listing would be wrong.
    return fsspec.core.url_to_fs(place, use_listings_cache=False)


def _digest(filesystem: fsspec.AbstractFileSystem, file: str) -> str:
    with filesystem.open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _folder_digest(filesystem: fsspec.AbstractFileSystem, folder: str) -> str:
    """Leaves out what downloading and importing add, so that one model has one hash wherever it is loaded from."""
    names = (file.removeprefix(folder) for file in sorted(filesystem.find(folder)))
    kept = [name for name in names if name != "/registered_model_meta" and "/__pycache__/" not in name]
    return hash_json({name: _digest(filesystem, folder + name) for name in kept})


def hash_table(place: str) -> str:
    """SHA-256 of a table's file. For a folder, that of its files' names and hashes."""
    source = locate(place)
    return hash_of_parts(source, {file: _digest(source.filesystem, file) for file in source.files})


def hash_of_parts(source: Source, digests: Mapping[str, str]) -> str:
    """`hash_table`, from the SHA-256 of each of the table's files."""
    if source.files == [source.root]:
        return digests[source.root]
    lines = (f"{digests[file]} {file.removeprefix(source.root)}\n" for file in source.files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def hash_model(place: str) -> str:
    """SHA-256 of a model's file, of the module in `module:function`, or of all the files of an MLflow model."""
    try:
        filesystem, file = model_file(place)
        folder, _, name = file.rpartition("/")
        return _folder_digest(filesystem, folder) if name == DESCRIPTION else _digest(filesystem, file)
    except OSError as error:
        raise InputError(f"cannot read {place}: {error}") from error


def hash_rows(table: pd.DataFrame) -> str:
    """SHA-256 of a table as it is in memory: its columns' names, types and cells."""
    digest = hashlib.sha256()
    for name, column in table.items():
        levels = column.cat.categories.tolist() if isinstance(column.dtype, pd.CategoricalDtype) else None
        digest.update(repr((name, column.dtype.name, levels)).encode())
        # pandas cannot hash the lists and records that a Parquet column may hold.
        cells = column.map(repr) if column.dtype.kind == "O" and column.dtype.name not in _TEXT_TYPES else column
        digest.update(pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def job_settings(job: Job) -> dict[str, Any]:
    # Like the number of workers, the device says where a job runs, and not what it is.
    return job.model_dump(mode="json", exclude={"device"})


def job_identity(job: Job, known: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The job with hashes of its tables and models. Call it once they have been read, and so found to exist.

    `known` has further hashes, and any that need not be worked out again.
    """
    known = dict(known or {})
    hashes = {key: known.get(key) or hash_table(place) for key, place in tables_of(job).items()}
    hashes |= {key: known.get(key) or hash_model(place) for key, place in models_of(job).items()}
    return {"job": job_settings(job), "hashes": hashes | known}
