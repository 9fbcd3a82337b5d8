"""Before the shards: checking an advise job in full, and setting its folder up."""

import math
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import IO, Any

import pandas as pd
from fsspec.implementations.zip import ZipFileSystem

from recourse_core.advice.applicants import Applicants, applicants_in
from recourse_core.advice.assignment import Assignment
from recourse_core.advice.fingerprint import Fingerprint, fingerprinted_plan
from recourse_core.advice.job_tables import applicant_chunks, expected_of_applicants
from recourse_core.advice.plan import Plan
from recourse_core.advice.shards import Shard
from recourse_core.data.tables import Source, locate, reading
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.runs import WORK, Folder, job_identity
from recourse_core.runs.changes import files_unchanged
from recourse_core.runs.checked_files import CheckedFiles, FileHashes
from recourse_core.runs.folder import SCRATCH, parquet_bytes
from recourse_core.runs.hashes import hash_of_parts, pinned

# Fewer rows would take less time than the fifth of a second that Prefect spends on a task.
SMALLEST_SHARD = 250
# This bounds a worker's memory, and the work that is lost with a worker.
LARGEST_SHARD = 200_000
_LAYOUT = f"{WORK}/layout.json"


@dataclass(frozen=True)
class Intake:
    """A job that has passed every check."""

    job: Job
    plan: Plan
    fingerprint: Fingerprint
    applicants: Applicants
    hashes: dict[str, FileHashes]
    """Those of each file of `applicants`."""
    identity: dict[str, Any]
    shard_rows: int | None
    copy: IO[bytes] | None
    """Holds the applicants as Parquet, if they came in another form."""

    @property
    def has_prices(self) -> bool:
        """Other promises can be priced only where this one rests on replays."""
        return bool(self.plan.sources and self.plan.sources.replayed and self.applicants.rows)


def take_in(job: Job, shard_rows: int | None = None) -> Intake:
    """Raises InputError for anything that can be found wrong before the search. Never holds all the applicants."""
    job = pinned(job)
    with files_unchanged(job):
        with reading(job.applicants):
            source = locate(job.applicants) if job.applicants else None  # a wrong path need not wait for training
        plan, fingerprint = fingerprinted_plan(job)
        copy = None
        if source is None or source.format != "parquet":
            # The file has no name, so no applicant stays on the disk however this process ends.
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            source = _as_parquet(applicant_chunks(job, plan), plan.names, copy)
        applicants = _checked_applicants(job, plan, source)
        with reading(job.applicants):
            hashes = {file: FileHashes.of(source.filesystem, file) for file in source.files}
        digest = hash_of_parts(source, {file: each.whole for file, each in hashes.items()})
        identity = job_identity(job, fingerprint.hashes | {"applicants.copy" if copy else "applicants": digest})
    return Intake(job, plan, fingerprint, applicants, hashes, identity, shard_rows, copy)


def _checked_applicants(job: Job, plan: Plan, source: Source) -> Applicants:
    with reading(job.applicants):
        applicants = applicants_in(source, plan.names, expected_of_applicants(plan))
    plan.check_applicants(applicants.header())
    with reading(job.applicants):
        fault = applicants.fault_of_ids(job.id) if job.id else None
    if fault:
        raise InputError(f"id: column {job.id!r} of the applicants {fault}")
    return applicants


def _as_parquet(chunks: Iterable[pd.DataFrame], names: list[str], copy: IO[bytes]) -> Source:
    """Writes a Parquet file for each chunk into one archive in `copy`."""
    with zipfile.ZipFile(copy, "w") as archive:
        for number, chunk in enumerate(chunks):
            used = chunk[[name for name in chunk.columns if name in names]]
            archive.writestr(f"applicants/{number:06d}.parquet", parquet_bytes(used))
    return Source(ZipFileSystem(copy), "applicants", archive.namelist(), "parquet")


def split_applicants(assignment: Assignment, intake: Intake, workers: int) -> list[Shard]:
    """Puts the applicants where that many workers can read them, and cuts them into shards."""
    folder = assignment.folder
    applicants, hashes = _moved(intake, folder) if intake.copy else (intake.applicants, intake.hashes)
    files = CheckedFiles(applicants.filesystem, hashes, "applicants")
    # An earlier attempt's shards only fit its own layout.
    if not folder.exists(_LAYOUT):
        even = math.ceil(applicants.rows / _shard_count(applicants.rows, workers))
        folder.write_json(_LAYOUT, {"shard_rows": intake.shard_rows or max(even, SMALLEST_SHARD)})
    shards = applicants.shards(folder.read_json(_LAYOUT)["shard_rows"])
    if intake.copy:
        intake.copy.close()  # only now, since a failure above is tried again
    return [Shard.of(assignment, number, rows, files) for number, rows in enumerate(shards)]


def _shard_count(rows: int, workers: int) -> int:
    """The same number for each worker, and at least two."""
    return workers * max(2, math.ceil(rows / (workers * LARGEST_SHARD)))


def _moved(intake: Intake, folder: Folder) -> tuple[Applicants, dict[str, FileHashes]]:
    """The copy of the applicants, written to where the workers can read it, and the hashes of its files there."""
    applicants = intake.applicants
    files = []
    hashes = {}
    for file in applicants.files:
        name = f"{SCRATCH}/applicants/{PurePosixPath(file.path).name}"
        folder.write_bytes(name, applicants.filesystem.cat_file(file.path))
        files.append(replace(file, path=folder.path(name)))
        hashes[folder.path(name)] = intake.hashes[file.path]
    return replace(applicants, filesystem=folder.filesystem, files=tuple(files)), hashes
