"""What a worker does for an advise run: one shard. It can be done twice without harm."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from recourse_core.report.tally import Tally
from recourse_core.runs import Folder, deliver, is_delivered
from recourse_core.runs.folder import parquet_bytes, part_name, to_arrow
from recourse_core.runs.schemas import schema_text
from recourse_core.stages.assignment import Assignment
from recourse_core.stages.calibration import adviser_of

if TYPE_CHECKING:
    from recourse_core.stages.applicants import Applicants


@dataclass(frozen=True)
class Shard:
    number: int
    applicants: "Applicants"

    @property
    def piece(self) -> str:
        return f"shard-{self.number:06d}"

    def __str__(self) -> str:
        first, rows = self.applicants.first_row, self.applicants.rows
        return f"shard {self.number} (rows {first:,} to {first + rows - 1:,})" if rows else "shard 0 (no rows)"


def has_shard(folder: Folder, shard: Shard) -> bool:
    return is_delivered(folder, shard.piece)


def advise_shard(assignment: Assignment, shard: Shard, calibration: Any) -> None:
    """Writes the shard's part of every table."""
    adviser = adviser_of(assignment, calibration)
    result = adviser.advise(shard.applicants.read(), shard.applicants.first_row)
    tables = {name: to_arrow(getattr(result, name)) for name in assignment.tables}
    notes = {
        "about": adviser.about(),
        "tally": Tally.of(result).to_json(),
        "schemas": {name: schema_text(table.schema) for name, table in tables.items()},
        "rows": {name: table.num_rows for name, table in tables.items()},
    }
    files = {part_name(name, shard.number): parquet_bytes(table) for name, table in tables.items() if table.num_rows}
    deliver(assignment.folder, shard.piece, files, notes)
