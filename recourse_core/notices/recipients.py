"""Names and addresses. A run does not store them, so they are read from the very table that it advised."""

from collections.abc import Iterator, Sequence

import pandas as pd

from recourse_core.data.expected import Expected
from recourse_core.data.tables import read_chunks
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.job.files import suggestion
from recourse_core.runs.finished import Run
from recourse_core.runs.hashes import hash_table


def check_recipients(run: Run, job: Job, columns: Sequence[str]) -> None:
    """Raises InputError unless the run's applicants are still there, unchanged, with these columns."""
    header = next(_chunks(run, job, columns))
    for name in columns:
        if name not in header.columns:
            raise InputError(
                f"notices.recipient: the applicants have no column {name!r}{suggestion(name, header.columns)}"
            )


def recipients(run: Run, job: Job, columns: Sequence[str], sizes: Sequence[int]) -> Iterator[pd.DataFrame]:
    """These columns as text, in consecutive tables of the given sizes. Read it to its end, which checks the file."""
    chunks = _chunks(run, job, columns)
    waiting = next(chunks)[list(columns)]
    for size in sizes:
        while len(waiting) < size:
            waiting = pd.concat([waiting, next(chunks)[list(columns)]], ignore_index=True)
        yield waiting[:size].astype("str").reset_index(drop=True)
        waiting = waiting[size:]
    _unchanged_applicants(run, job)


def _chunks(run: Run, job: Job, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    # The other names help to find the header, as they did in the run.
    names = [*columns, *job.actions, *([job.id] if job.id else [])]
    expected = Expected(names, used=columns, labels=columns)
    return read_chunks(_unchanged_applicants(run, job), job.csv.of("applicants"), expected)


def _unchanged_applicants(run: Run, job: Job) -> str:
    if job.applicants is None:
        raise InputError("notices.recipient: the run advised held-out rows of `train`, which have no recipients")
    if hash_table(job.applicants) != run.manifest["hashes"]["applicants"]:
        raise InputError(
            f"notices.recipient: {job.applicants} has changed since the run, so names could land on other people's "
            "notices. Put back the file that was advised"
        )
    return job.applicants
