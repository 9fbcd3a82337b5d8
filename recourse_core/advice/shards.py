"""What a worker does for an advise run: one shard. It can be done twice without harm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.applicants import Applicants
from recourse_core.advice.assignment import Assignment
from recourse_core.advice.fingerprint import confirm_scores, is_black_box, score_tolerance, table_scores
from recourse_core.advice.result import Result
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.advice.summary import WITH_ADVICE
from recourse_core.advice.tally import Tally
from recourse_core.runs import Folder, deliver, is_delivered
from recourse_core.runs.checked_files import CheckedFiles
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.runs.folder import parquet_bytes, part_name, to_arrow
from recourse_core.runs.hashes import hash_json
from recourse_core.runs.receipts import VouchingFolder
from recourse_core.runs.schemas import schema_text
from recourse_core.search.task import SearchProblem


@dataclass(frozen=True)
class Shard:
    number: int
    applicants: Applicants
    """Reading them fails unless every byte read is as the driver hashed it."""
    inputs: str
    """A hash of all that the shard is made from: the job, its tables and models, and these rows."""

    @classmethod
    def of(cls, assignment: Assignment, number: int, applicants: Applicants, files: CheckedFiles) -> "Shard":
        own = files.only(file.path for file in applicants.files)
        contents = [(own.hashes[file.path].whole, file.partition) for file in applicants.files]
        inputs = hash_json([assignment.folder.inputs, contents, applicants.first_row, applicants.rows])
        return cls(number, replace(applicants, filesystem=own), inputs)

    @property
    def piece(self) -> str:
        return f"shard-{self.number:06d}"

    def __str__(self) -> str:
        first = self.applicants.first_row
        rows = self.applicants.rows
        return f"shard {self.number} (rows {first:,} to {first + rows - 1:,})" if rows else "shard 0 (no rows)"


def has_shard(folder: Folder, shard: Shard) -> bool:
    return is_delivered(VouchingFolder(folder, shard.inputs), shard.piece)


def due_shards(folder: Folder, shards: Sequence[Shard], fanout: Fanout = HERE) -> list[Shard]:
    """Those that no earlier attempt finished."""
    is_done = fanout.map(has_shard, repeat(folder), shards)
    due = [shard for shard, done in zip(shards, is_done, strict=True) if not done]
    rows = sum(shard.applicants.rows for shard in shards)
    fanout.log(f"Applicants: {rows:,}. Shards still to do: {len(due):,} of {len(shards):,}.")
    return due


def deliver_shard(folder: Folder, shard: Shard, files: dict[str, bytes], notes: dict[str, Any]) -> None:
    deliver(VouchingFolder(folder, shard.inputs), shard.piece, files, notes)


def advise_shard(run_adviser: RunAdviser, shard: Shard) -> None:
    """Writes the shard's part of every table."""
    adviser = run_adviser.load()
    people = shard.applicants.read()
    result = adviser.advise(people, shard.applicants.first_row)
    if is_black_box(adviser.problem.model):
        _confirm_result(adviser.problem, people, result)
    run_adviser.confirm_models()
    tables = {name: to_arrow(getattr(result, name)) for name in run_adviser.assignment.tables}
    notes = {
        "about": adviser.about(),
        "tally": Tally.of(result).to_json(),
        "schemas": {name: schema_text(table.schema) for name, table in tables.items()},
        "rows": {name: table.num_rows for name, table in tables.items()},
    }
    files = {part_name(name, shard.number): parquet_bytes(table) for name, table in tables.items() if table.num_rows}
    deliver_shard(run_adviser.folder, shard, files, notes)


def _confirm_result(problem: SearchProblem, people: pd.DataFrame, result: Result) -> None:
    """Scores the shard's rows again, since weights may have been swapped and put back while it was searched."""
    advice = result.advice
    scored = (advice["status"] != "invalid").to_numpy()
    advised = advice[advice["status"].isin(WITH_ADVICE)]
    for table, scores in (
        (people[scored], advice["score"][scored]),
        (result.counterfactuals, advised["advised_score"]),
        (result.alternative_counterfactuals, result.alternatives["advised_score"]),
    ):
        if len(table):
            expected = scores.to_numpy(float, na_value=np.nan)
            confirm_scores("model", table_scores(problem.model, table), expected, score_tolerance(problem.model))
