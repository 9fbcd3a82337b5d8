"""Writing and reading a run's folder."""

from recourse_core.runs.claims import Claim, claim
from recourse_core.runs.finished import Run, find_runs, open_run
from recourse_core.runs.folder import WORK, Folder
from recourse_core.runs.hashes import hash_model, hash_table, job_identity
from recourse_core.runs.receipts import deliver, is_delivered, notes_of

__all__ = [
    "WORK",
    "Claim",
    "Folder",
    "Run",
    "claim",
    "deliver",
    "find_runs",
    "hash_model",
    "hash_table",
    "is_delivered",
    "job_identity",
    "notes_of",
    "open_run",
]
