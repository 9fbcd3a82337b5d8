"""After the shards: making one table of their parts, and one summary of their tallies."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import pyarrow as pa

from recourse_core.advice.intake import Intake
from recourse_core.advice.report import advice_report
from recourse_core.advice.shards import Shard, deliver_shard, has_shard
from recourse_core.advice.tally import Tally
from recourse_core.errors import RunError
from recourse_core.report.origin import Origin
from recourse_core.runs import Folder, job_identity, notes_of
from recourse_core.runs.changes import changed
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.runs.finished import REPORT, SUMMARY
from recourse_core.runs.folder import part_name
from recourse_core.runs.schemas import recast, schema_from_text, schema_text, widest


def assemble(
    intake: Intake, folder: Folder, shards: Sequence[Shard], prices: list[dict[str, Any]], fanout: Fanout = HERE
) -> dict[str, Any]:
    """Writes the summary and the report, and gives the adviser's description of the job."""
    _check_inputs_stood_still(intake)
    _check_shards(folder, shards, fanout)
    tally = Tally()
    written: dict[str, dict[int, pa.Schema]] = {}
    for shard in shards:
        notes = notes_of(folder, shard.piece)
        tally += Tally.from_json(notes["tally"])
        for table, text in notes["schemas"].items():
            if notes["rows"][table]:
                written.setdefault(table, {})[shard.number] = schema_from_text(text)
    for table in notes["schemas"].keys() - written.keys():
        folder.write_table(table, schema_from_text(notes["schemas"][table]).empty_table())
    wide = {table: widest(list(parts.values())) for table, parts in written.items()}
    narrow = {number for table, parts in written.items() for number in parts if not parts[number].equals(wide[table])}
    fanout.map(_widen, repeat(folder), [shards[number] for number in sorted(narrow)], repeat(wide))
    about = notes["about"] | {"prices": prices}
    folder.write_json(SUMMARY, tally.summary(about))
    folder.write_text(REPORT, advice_report(tally, about, Origin.of(intake.job, folder)))
    return about


def _check_inputs_stood_still(intake: Intake) -> None:
    """The shards are sound either way, but a run that succeeds is taken for the advice of the files as they are."""
    for key, digest in job_identity(intake.job)["hashes"].items():
        if digest != intake.identity["hashes"][key]:
            raise changed(key)


def _check_shards(folder: Folder, shards: Sequence[Shard], fanout: Fanout) -> None:
    """A task that an earlier run abandoned on a lasting cluster can still write to this place."""
    for shard, is_sound in zip(shards, fanout.map(has_shard, repeat(folder), shards), strict=True):
        if not is_sound:
            raise RunError(f"{shard} was overwritten or damaged during the run. The same command writes it again")


def _widen(folder: Folder, shard: Shard, wide: Mapping[str, pa.Schema]) -> None:
    notes = notes_of(folder, shard.piece)
    files = {}
    for table in (table for table in wide if notes["rows"][table]):
        name = part_name(table, shard.number)
        files[name] = recast(folder.read_bytes(name), wide[table])
        notes["schemas"][table] = schema_text(wide[table])
    deliver_shard(folder, shard, files, notes)
