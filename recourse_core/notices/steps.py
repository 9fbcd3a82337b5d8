"""The steps of `recourse notices`: copy the recipients, write each batch, and join the batches into one CSV."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.job import Job
from recourse_core.notices.mailing import REASON_COLUMNS, REFUSED, Batch, Mailing, read_part
from recourse_core.notices.output import csv_bytes, document_bytes
from recourse_core.notices.recipients import recipients
from recourse_core.notices.report import notices_report
from recourse_core.notices.template import renderer
from recourse_core.notices.values import locale_of
from recourse_core.notices.wording import AdviceRow
from recourse_core.runs import WORK, Folder, deliver, is_delivered, notes_of
from recourse_core.runs.finished import REPORT, SUMMARY
from recourse_core.runs.folder import SCRATCH, parquet_bytes

CSV = "notices.csv"
DOCUMENTS = "documents"
# A browser lays out and prints this many pages in seconds.
NOTICES_A_DOCUMENT = 500
_CSV_PARTS = f"{WORK}/notices"
_ADVICE_COLUMNS = ("status", "invalidation_bound", "promise_holds_in_range", "changes")


def batches_due(mailing: Mailing, folder: Folder) -> list[Batch]:
    return [batch for batch in mailing.batches if not is_delivered(folder, _piece(batch))]


def copy_recipients(mailing: Mailing, folder: Folder) -> None:
    """Puts each batch's names and addresses where its worker can read them, if notices have any."""
    if columns := mailing.wording.notices.recipient:
        job = Job(**mailing.run.manifest["job"])
        tables = recipients(mailing.run, job, columns, [batch.rows for batch in mailing.batches])
        for batch, table in zip(mailing.batches, tables, strict=True):
            folder.write_bytes(_recipients_file(batch), parquet_bytes(table))


def write_notices(mailing: Mailing, batch: Batch, folder: Folder) -> None:
    """Writes the batch's part of the CSV, and its documents. It can be done twice without harm."""
    counts: Counter[str] = Counter()
    rows = list(_csv_rows(mailing, batch, folder, counts))
    files = {_csv_part(batch): csv_bytes(rows, len(mailing.header))}
    if mailing.with_documents:
        language = locale_of(mailing.wording.notices).language
        for number, start in enumerate(range(0, len(rows), NOTICES_A_DOCUMENT)):
            texts = [row[-1] or "" for row in rows[start : start + NOTICES_A_DOCUMENT]]
            files[f"{DOCUMENTS}/notices-{batch.number:04d}-{number:02d}.html"] = document_bytes(texts, language)
    deliver(folder, _piece(batch), files, counts)


def join_notices(mailing: Mailing, folder: Folder) -> dict[str, Any]:
    """Writes notices.csv, summary.json and report.html, and gives the summary."""
    counts: Counter[str] = Counter()
    for batch in mailing.batches:
        counts.update(notes_of(folder, _piece(batch)))

    def parts() -> Iterator[bytes]:
        yield csv_bytes([mailing.header], len(mailing.header))
        yield from (folder.read_bytes(_csv_part(batch)) for batch in mailing.batches)

    folder.write_parts(CSV, parts())
    summary = {
        "run": str(mailing.run),
        "notices": sum(counts[status] for status in REFUSED),
        "status": {status: counts[status] for status in REFUSED},
        "with_advice": counts["with_advice"],
        "advice_withheld": counts["advice_withheld"],
        "not_scored": counts["invalid"],
        "documents": len(folder.sizes(DOCUMENTS)),
    }
    folder.write_json(SUMMARY, summary)
    folder.write_text(REPORT, notices_report(summary))
    # A second copy of every notice would only take room.
    folder.remove(_CSV_PARTS)
    return summary


def run_notices(mailing: Mailing, folder: Folder) -> dict[str, Any]:
    """All the steps in this process."""
    copy_recipients(mailing, folder)
    for batch in batches_due(mailing, folder):
        write_notices(mailing, batch, folder)
    return join_notices(mailing, folder)


def _csv_rows(mailing: Mailing, batch: Batch, folder: Folder, counts: Counter[str]) -> Iterator[list[str | None]]:
    """A row for each refused person of the batch. Adds to `counts` as it goes."""
    # A copy, since its caches cannot be pickled, and Dask passes the mailing on from one worker to the next.
    wording = replace(mailing.wording)
    render = renderer(mailing.template)
    shared = mailing.shared_variables
    advice = read_part(mailing.run, batch.part, [mailing.id, "reasons", *_ADVICE_COLUMNS])
    advice = advice.slice(batch.skipped, batch.rows)
    counts["invalid"] = pc.sum(pc.equal(advice["status"], "invalid")).as_py() or 0
    is_refused = pc.is_in(advice["status"], pa.array(REFUSED, advice["status"].type))
    advice = advice.filter(is_refused)
    alternatives = _alternatives(mailing, batch, advice[mailing.id])
    addressees: Sequence[dict[str, str | None]] = [{}] * len(advice)
    if columns := wording.notices.recipient:
        addressees = read_part(folder, _recipients_file(batch), columns).filter(is_refused).to_pylist()

    for person, recipient in zip(advice.to_pylist(), addressees, strict=True):
        reference = str(person[mailing.id])
        reasons = wording.reasons_of(person["reasons"])
        options = wording.options([person, *alternatives.get(person[mailing.id], ())])
        variables = {
            "id": reference,
            "recipient": {name: value or "" for name, value in recipient.items()},
            "address": "\n".join(value for value in recipient.values() if value),
            "reasons": reasons,
            "options": options,
        }
        counts[person["status"]] += 1
        counts["with_advice"] += bool(options)
        counts["advice_withheld"] += bool(person["changes"]) and not options
        blanks = [None] * (len(REASON_COLUMNS) - len(reasons))
        texts = [reason.text for reason in reasons]
        codes = [reason.code for reason in reasons]
        yield [reference, *recipient.values(), *texts, *blanks, *codes, *blanks, render(shared | variables)]


def _alternatives(mailing: Mailing, batch: Batch, ids: pa.ChunkedArray) -> dict[Any, list[AdviceRow]]:
    """These people's further pieces of advice, by id. A shard writes its tables' parts under one number."""
    part = batch.part.replace("advice/", "alternatives/", 1)
    found = defaultdict(list)
    if part in mailing.run.manifest["files"]:
        table = read_part(mailing.run, part, [mailing.id, *_ADVICE_COLUMNS])
        for piece in table.filter(pc.is_in(table[mailing.id], ids.combine_chunks())).to_pylist():
            found[piece[mailing.id]].append(piece)
    return found


def _piece(batch: Batch) -> str:
    return f"notices-{batch.number:06d}"


def _csv_part(batch: Batch) -> str:
    return f"{_CSV_PARTS}/{batch.number:06d}.csv"


def _recipients_file(batch: Batch) -> str:
    return f"{SCRATCH}/recipients/{batch.number:06d}.parquet"
