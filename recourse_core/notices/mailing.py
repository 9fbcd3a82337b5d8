"""Checking, before anything is written, that every refused person of a run can be sent a notice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from babel.dates import format_date
from babel.numbers import format_percent

from recourse_core.errors import InputError
from recourse_core.job import Job, validated
from recourse_core.job.wording import Reason, reason_of
from recourse_core.notices.recipients import check_recipients
from recourse_core.notices.template import renderer, template_text
from recourse_core.notices.values import locale_of, number_writer
from recourse_core.notices.wording import Wording
from recourse_core.runs import Folder, open_run
from recourse_core.runs.finished import Run
from recourse_core.runs.hashes import hash_json

REFUSED = ("advised", "fragile", "impossible", "not_found")
REASON_COLUMNS = ("reason_1", "reason_2", "reason_3", "reason_4")
CODE_COLUMNS = ("code_1", "code_2", "code_3", "code_4")
# Some seconds of work, and some tens of megabytes of text.
BATCH_ROWS = 25_000


@dataclass(frozen=True)
class Batch:
    """Consecutive applicants of one part of the run's `advice/`."""

    number: int
    part: str
    skipped: int
    first_row: int
    rows: int

    def __str__(self) -> str:
        return f"applicants {self.first_row + 1:,} to {self.first_row + self.rows:,}"


@dataclass(frozen=True)
class Mailing:
    """All that a worker needs to write any batch's notices. It holds no applicant's data."""

    run: Run
    id: str
    wording: Wording
    template: str
    with_documents: bool
    batches: tuple[Batch, ...]

    @property
    def identity(self) -> dict[str, Any]:
        """What makes these notices differ from others, for the manifest."""
        return {
            "run": str(self.run),
            "notices": self.wording.notices.model_dump(mode="json"),
            "reasons": {stored: reason.model_dump() for stored, reason in self.wording.reasons.items()},
            "documents": self.with_documents,
            "hashes": {"run": hash_json(self.run.manifest), "template": hash_json(self.template)},
        }

    @property
    def header(self) -> list[str]:
        return [self.id, *self.wording.notices.recipient, *REASON_COLUMNS, *CODE_COLUMNS, "text"]

    @property
    def shared_variables(self) -> dict[str, Any]:
        """The template's variables that are the same for everyone."""
        notices = self.wording.notices
        locale = locale_of(notices)
        about = self.run.manifest["about"]
        lasts = None
        # Only a promise that was replayed is a share of those advised, which is what a reader takes it for.
        if about.get("basis") == "replays":
            lasts = format_percent(1 - Decimal(str(about["invalidation"])), locale=locale, decimal_quantization=False)
        return {
            "date": format_date(datetime.fromisoformat(self.run.manifest["date"]).date(), "long", locale),
            "sender": (notices.sender or "").strip(),
            "closing": (notices.closing or "").strip(),
            "lasts": lasts,
        }


def prepare_mailing(place: str, job: Job | None = None, documents: bool = True) -> Mailing:
    """Raises InputError for whatever would stop a notice.

    Args:
        place: A finished run of `advise`.
        job: A job whose `reasons` and `notices` to use in place of the run's own.
        documents: Whether to write printable documents beside the CSV.
    """
    run = open_run(place, "advise")
    about = run.manifest["about"]
    issued = validated(Job, run.manifest["job"], f"the job of {run}")
    worded = job or issued
    notices = worded.notices
    locale_of(notices)
    for column in notices.columns.values():
        number_writer(column, notices)
    template = template_text(notices.template)
    renderer(template)
    if notices.recipient:
        check_recipients(run, issued, notices.recipient)

    groups = frozenset([*issued.groups, *worded.groups])
    stored_reasons, changed = _in_use(run, groups)
    reasons = _reasons_by_stored_text(issued, worded)
    _require_wording(sorted(stored_reasons - reasons.keys()), sorted(changed - notices.columns.keys()))
    categories = frozenset(action["column"] for action in about["actions"] if not action["is_number"])
    wording = Wording(notices, reasons, categories, groups)
    mailing = Mailing(run, about["id"], wording, template, documents, tuple(_batches(run)))
    if repeated := {name for name in mailing.header if mailing.header.count(name) > 1}:
        raise InputError(f"notices.csv would have two columns called {min(repeated)!r}")
    return mailing


def read_part(run: Folder, part: str, columns: list[str]) -> pa.Table:
    """Those of the columns that the part has: runs of earlier releases lack some."""
    with run.filesystem.open(run.path(part), "rb") as file:
        parquet = pq.ParquetFile(file)
        return parquet.read([name for name in columns if name in parquet.schema_arrow.names], use_threads=False)


def _batches(run: Run) -> Iterator[Batch]:
    number = 0
    first_row = 0
    for part in run.parts("advice"):
        total = pq.read_metadata(run.path(part), filesystem=run.filesystem).num_rows
        for skipped in range(0, total, BATCH_ROWS):
            rows = min(BATCH_ROWS, total - skipped)
            yield Batch(number, part, skipped, first_row, rows)
            number += 1
            first_row += rows


def _in_use(run: Run, groups: frozenset[str]) -> tuple[set[str], set[str]]:
    """The reasons that refused people have, and the columns that notices will ask them to change."""
    reasons: set[str] = set()
    changed: set[str] = set()
    for part in [*run.parts("advice"), *run.parts("alternatives")]:
        table = read_part(run, part, ["status", "reasons", "changes"])
        table = table.filter(pc.is_in(table["status"], pa.array(REFUSED, table["status"].type)))
        if without := pc.sum(pc.equal(pc.list_value_length(table["reasons"]), 0)).as_py():
            raise InputError(
                f"{without:,} refused people in {run}/{part} have no reason, as no column moves the model for them. "
                "A notice must give one"
            )
        reasons.update(pc.unique(pc.list_flatten(table["reasons"])).to_pylist())
        changes = pc.list_flatten(table["changes"])
        asked = pc.filter(pc.struct_field(changes, "column"), pc.invert(pc.struct_field(changes, "follows")))
        changed.update(pc.unique(asked).to_pylist())
    return reasons, changed - groups


def _reasons_by_stored_text(issued: Job, worded: Job) -> dict[str, Reason]:
    """A run stores a reason as its job's wording, or else as the column's name or the rule."""
    given: Mapping[str, Reason] = {key: reason_of(wording) for key, wording in worded.reasons.items()}
    codes = {reason.text: reason.code for reason in given.values() if reason.code}
    reasons: dict[str, Reason] = {}
    for key, reason in given.items():
        stored = reason_of(issued.reasons.get(key, key)).text
        if reasons.setdefault(stored, Reason(text=reason.text, code=codes.get(reason.text))).text != reason.text:
            raise InputError(
                f"reasons: the run counted {key!r} and another column as one reason, {stored!r}. To tell them apart, "
                "run `advise` again"
            )
    return reasons


def _require_wording(reasons: list[str], columns: list[str]) -> None:
    missing = []
    if reasons:
        missing.append(f"under `reasons`, the text for {', '.join(map(repr, reasons))}")
    if columns:
        missing.append(f"under `notices.columns`, the `name` of {', '.join(map(repr, columns))}")
    if missing:
        raise InputError(
            f"these notices lack wording. Give in the job file, {'; and '.join(missing)}. Then pass that file with "
            "--job: `advise` need not run again"
        )
