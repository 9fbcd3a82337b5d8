"""The job that advises again those whose advice broke."""

from collections.abc import Sequence
from dataclasses import dataclass

from recourse_core.advice.assignment import MODEL
from recourse_core.job import Job
from recourse_core.monitor.issued import Inspection
from recourse_core.monitor.scoring import INVALIDATION, Part
from recourse_core.runs import Folder
from recourse_core.runs.folder import part_name

BROKEN = "broken"


@dataclass(frozen=True)
class Fresh:
    job: Job
    notes: dict[str, str]
    """For the fresh run's manifest: the run whose row numbers it keeps, if it keeps any."""


def fresh_job(inspection: Inspection, parts: Sequence[Part], folder: Folder, margin: float | None) -> Fresh | None:
    """Writes the original rows of everyone whose latest advice broke, and gives a job for them, if there are any."""
    if not (
        inspection.model and inspection.check.advises_again and (broken := _latest_broken(inspection, parts, folder))
    ):
        return None
    job = inspection.model.job
    plan = inspection.model.plan
    runs = list({part.issued.name: part.issued for part, _ in broken}.values())
    groups = [name for name in job.groups if all(name in each.schema("applicants").names for each in runs)]
    # Row numbers of different runs are different people.
    own_id = parts[0].id if len(runs) == 1 or all(each.has_ids for each in runs) else None
    id = own_id or job.id or "row"
    for part, rows in broken:
        people = part.read("applicants").take(rows).reset_index(drop=True)
        ids = people[part.issued.id]
        table = people[list(dict.fromkeys([*plan.problem.schema.required, *groups]))]
        folder.write_table(BROKEN, table.assign(**{id: ids if own_id else part.issued.person_keys(ids)}), part.number)
    changes = {
        "applicants": f"{folder}/{BROKEN}",
        "id": id,
        "groups": groups,
        "columns": list(plan.problem.schema.names),
    }
    model = f"{folder}/{MODEL}" if plan.trained else job.model
    job = job.model_copy(update=changes | {"model": model, "margin": job.margin if margin is None else margin})
    return Fresh(job, {"rows_of": runs[0].origin} if own_id == "row" else {})


def _latest_broken(inspection: Inspection, parts: Sequence[Part], folder: Folder) -> list[tuple[Part, list[int]]]:
    """The rows of each part's `applicants` whose advice broke, and who did not apply again later."""
    waiting: dict[str, tuple[int, int]] = {}
    for issued in inspection.issued:
        for file in issued.run.parts("advice") if waiting else ():
            for key in issued.person_keys(issued.run.read_table(file, [issued.id])[issued.id]):
                waiting.pop(key, None)
        for part in (part for part in parts if part.issued is issued):
            scored = folder.read_table(part_name(INVALIDATION, part.number), ["alternative", "still_valid"])
            lost = scored.index[(scored["alternative"] == 0) & ~scored["still_valid"]]
            keys = issued.person_keys(part.read("applicants", [issued.id])[issued.id].take(lost))
            waiting |= {key: (part.number, row) for key, row in zip(keys, lost, strict=True)}
    rows: dict[int, list[int]] = {}
    for number, row in sorted(waiting.values()):
        rows.setdefault(number, []).append(row)
    return [(parts[number], found) for number, found in rows.items()]
