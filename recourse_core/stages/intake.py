"""Before the shards: checking an advise job in full, and setting its folder up."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from recourse_core.data.tables import locate, read_chunks, reading
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.runs import WORK, Folder, job_identity
from recourse_core.runs.folder import SCRATCH, parquet_bytes
from recourse_core.stages.applicants import Applicants, survey
from recourse_core.stages.assignment import Assignment, assign
from recourse_core.stages.plan import Plan, plan_job
from recourse_core.stages.shards import Shard

SMALLEST_SHARD, LARGEST_SHARD = 250, 200_000
_LAYOUT = f"{WORK}/layout.json"
_COPY_ROWS = 50_000


@dataclass(frozen=True)
class Intake:
    """A job that has passed every check."""

    job: Job
    plan: Plan
    applicants: Applicants
    identity: dict[str, Any]
    shard_rows: int | None
    copy: TemporaryDirectory | None
    """Holds the applicants as Parquet, if they came in another form."""


def take_in(job: Job, shard_rows: int | None = None) -> Intake:
    """Raises InputError for anything that can be found wrong before the search. Never holds all the applicants."""
    with reading(job.applicants):
        source = locate(job.applicants) if job.applicants else None  # a wrong path need not wait for training
    plan = plan_job(job)
    copy = None
    if source is None or source.format != "parquet":
        copy = _as_parquet(_chunks(job, plan), plan.names)
        source = locate(copy.name)
    with reading(job.applicants):
        applicants = survey(source, plan.names)
    plan.check_applicants(applicants.header())
    with reading(job.applicants):
        fault = applicants.fault_of_ids(job.id) if job.id else None
    if fault:
        raise InputError(f"id: column {job.id!r} of the applicants {fault}")
    return Intake(job, plan, applicants, _identity(job, plan), shard_rows, copy)


def _identity(job: Job, plan: Plan) -> dict[str, Any]:
    identity = job_identity(job)
    if plan.trained is None:
        # `module:function` may fetch its weights from anywhere, so an unchanged file does not mean an unchanged model.
        scores = plan.problem.model.sample_scores.round(4)
        identity["hashes"]["scores"] = hashlib.sha256(scores.tobytes()).hexdigest()
    return identity


def _chunks(job: Job, plan: Plan) -> Iterable[pd.DataFrame]:
    if job.applicants is None:
        return [plan.held_out]
    like = plan.train.drop(columns=[job.id], errors="ignore")  # or whole-number ids there would turn "007" into 7
    return read_chunks(job.applicants, job.csv, like, plan.names, _COPY_ROWS)


def _as_parquet(chunks: Iterable[pd.DataFrame], names: list[str]) -> TemporaryDirectory:
    copy = TemporaryDirectory(prefix="recourse-")
    for number, chunk in enumerate(chunks):
        used = chunk[[name for name in chunk.columns if name in names]]
        Path(copy.name, f"{number:06d}.parquet").write_bytes(parquet_bytes(used))
    return copy


def set_up(intake: Intake, folder: Folder, workers: int) -> tuple[Assignment, list[Shard]]:
    """Puts in the folder what workers need, and cuts the applicants into shards."""
    assignment = assign(intake.job, intake.plan, folder)
    applicants = intake.applicants
    if intake.copy:
        with intake.copy:
            applicants = _moved(applicants, folder)
    # An earlier attempt's shards only fit its own layout.
    if not folder.exists(_LAYOUT):
        even = math.ceil(applicants.rows / _shard_count(applicants.rows, workers))
        folder.write_json(_LAYOUT, {"shard_rows": intake.shard_rows or max(even, SMALLEST_SHARD)})
    shards = applicants.shards(folder.read_json(_LAYOUT)["shard_rows"])
    return assignment, [Shard(number, rows) for number, rows in enumerate(shards)]


def _shard_count(rows: int, workers: int) -> int:
    """The same number for each worker, and at least two."""
    return workers * max(2, math.ceil(rows / (workers * LARGEST_SHARD)))


def _moved(applicants: Applicants, folder: Folder) -> Applicants:
    files = []
    for file in applicants.files:
        name = f"{SCRATCH}/applicants/{Path(file.path).name}"
        folder.write_bytes(name, Path(file.path).read_bytes())
        files.append(replace(file, path=folder.path(name)))
    return replace(applicants, filesystem=folder.filesystem, files=tuple(files))
