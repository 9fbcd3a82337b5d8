"""The price of other targets, measured on a sample of a run's applicants that does not depend on the shards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.applicants import Applicants
from recourse_core.advice.assignment import Assignment, confirm_models
from recourse_core.advice.calibration import Unwritten, adviser_of
from recourse_core.advice.shards import Shard
from recourse_core.runs import deliver, is_delivered, notes_of
from recourse_core.runs.hashes import hash_json
from recourse_core.runs.receipts import VouchingFolder

PIECE = "prices"
# Runs of rows are cheap to read from Parquet, and several of them are fair to a sorted table.
RUNS = 10
RUN_ROWS = 200


def sample_of(shards: Sequence[Shard]) -> list[Applicants]:
    total = sum(shard.applicants.rows for shard in shards)
    is_small = total <= RUNS * RUN_ROWS
    starts = range(0, total, RUN_ROWS) if is_small else np.linspace(0, total - RUN_ROWS, RUNS).astype(int).tolist()
    parts = [shard.applicants.between(start, start + RUN_ROWS) for start in starts for shard in shards]
    return [part for part in parts if part.rows]


def _folder(assignment: Assignment, shards: Sequence[Shard]) -> VouchingFolder:
    return VouchingFolder(assignment.folder, hash_json([shard.inputs for shard in shards]))


def stored_prices(assignment: Assignment, shards: Sequence[Shard]) -> list[dict[str, Any]] | None:
    return notes_of(assignment.folder, PIECE) if is_delivered(_folder(assignment, shards), PIECE) else None


def store_prices(assignment: Assignment, shards: Sequence[Shard], prices: list[dict[str, Any]]) -> None:
    deliver(_folder(assignment, shards), PIECE, {}, prices)


def price(assignment: Assignment, sample: Sequence[Applicants], unwritten: Unwritten) -> list[dict[str, Any]]:
    people = pd.concat([part.read() for part in sample], ignore_index=True)
    prices = adviser_of(assignment, unwritten).prices(people)
    confirm_models(assignment)
    return prices
