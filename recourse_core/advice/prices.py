"""The price of other targets, measured on a sample of a run's applicants that does not depend on the shards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.applicants import Applicants
from recourse_core.advice.run_adviser import RunAdviser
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


def price_promises(run_adviser: RunAdviser, shards: Sequence[Shard]) -> list[dict[str, Any]]:
    """What `Adviser.prices` gives for the sample. A later attempt finds it in the folder."""
    folder = VouchingFolder(run_adviser.folder, hash_json([shard.inputs for shard in shards]))
    if not is_delivered(folder, PIECE):
        people = pd.concat([part.read() for part in sample_of(shards)], ignore_index=True)
        prices = run_adviser.load().prices(people)
        run_adviser.confirm_models()
        deliver(folder, PIECE, {}, prices)
    return notes_of(folder, PIECE)
