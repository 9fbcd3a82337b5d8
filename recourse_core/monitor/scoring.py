"""What a worker does for a monitor run: scoring one part of a run's advice under the new model."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from recourse_core.advice.assignment import Assignment, confirm_models, plan_of
from recourse_core.advice.summary import WITH_ADVICE
from recourse_core.data.groups import group_labels
from recourse_core.monitor.advice_runs import Issued
from recourse_core.monitor.decisions import advised_rows, decisions
from recourse_core.monitor.issued import Inspection
from recourse_core.monitor.losses import Batch, Losses, Repeats, Scored, find_repeats
from recourse_core.monitor.new_model import CutOff
from recourse_core.runs import Folder
from recourse_core.search.task import Problem

INVALIDATION = "invalidation"
# A task should take well over the fifth of a second that Prefect spends on it.
_BATCH_PARTS = 50
_BATCH_BYTES = 1_000_000
_OWN_COLUMNS = ("run", "alternative", "status", "new_score", "still_valid")


@dataclass(frozen=True)
class Part:
    """One shard of one run."""

    number: int
    issued: Issued
    file: str
    cut_off: CutOff
    batch: Batch
    repeats: Repeats
    id: str | None
    """The id's name in the output. None where the runs' ids differ in name or type: they become text in `id`."""

    @property
    def size(self) -> int:
        return self.issued.run.manifest["files"][f"counterfactuals/{self.file}"]

    def read(self, table: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return self.issued.run.read_table(f"{table}/{self.file}", columns)


def parts_of(inspection: Inspection) -> list[Part]:
    """Every part of every run that holds advice, oldest first."""
    if inspection.model is None:
        return []
    helping = [each for each in inspection.issued if each.run.summary["with_advice"]]
    ids = {each.schema("counterfactuals").field(each.id) for each in helping}
    name = ids.pop().name if len(ids) == 1 else None
    own_id = None if name in _OWN_COLUMNS else name
    batches = {batch.name: batch for batch in inspection.check.batches}
    files = [(issued, file) for issued in helping for file in issued.run.parts("counterfactuals")]
    people = [
        (batches[issued.name], issued.person_keys(issued.run.read_table(file, [issued.id])[issued.id]))
        for issued, file in files
    ]
    parts = []
    for number, ((issued, file), repeats) in enumerate(zip(files, find_repeats(people), strict=True)):
        cut_off = inspection.model.cut_off(issued)
        parts.append(Part(number, issued, file.rpartition("/")[2], cut_off, batches[issued.name], repeats, own_id))
    return parts


def batches_of(parts: Sequence[Part]) -> list[list[Part]]:
    """Small parts go together, since a year of small nightly runs would otherwise be all overhead."""
    batches: list[list[Part]] = []
    for part in parts:
        if not batches or len(batches[-1]) == _BATCH_PARTS or sum(each.size for each in batches[-1]) >= _BATCH_BYTES:
            batches.append([])
        batches[-1].append(part)
    return batches


def score_parts(assignment: Assignment, parts: Sequence[Part]) -> Losses:
    """Writes the parts' rows of `invalidation`. A row that the new model cannot score is lost."""
    problem = plan_of(assignment).problem
    losses = sum((_score(problem, part, assignment.folder) for part in parts), Losses())
    confirm_models(assignment)
    return losses


def _score(problem: Problem, part: Part, folder: Folder) -> Losses:
    issued = part.issued
    pieces, changed = _pieces(part)
    ids = changed[issued.id]
    people = part.read("applicants")
    model = problem.model.judged_at(*part.cut_off)
    scores, is_valid = decisions(problem, model, advised_rows(changed, people, issued.id))
    rows = {"run": issued.name, part.id or "id": ids if part.id else group_labels(ids), **pieces}
    folder.write_table(INVALIDATION, pd.DataFrame(rows | {"new_score": scores, "still_valid": is_valid}), part.number)
    owners = advised_rows(changed[[issued.id]], people, issued.id)
    return Losses.of(part.batch, Scored.of(pieces, scores, is_valid, owners, issued.job["groups"]), part.repeats)


def _pieces(part: Part) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The number and status of each piece of advice, and the row that it leads to."""
    advice = part.read("advice", ["status"])
    changed = part.read("counterfactuals")
    if not part.issued.run.exists(f"alternatives/{part.file}"):
        return listed_pieces(advice, None), changed
    pieces = listed_pieces(advice, part.read("alternatives", ["status", "alternative"]))
    return pieces, pd.concat([changed, part.read("alternative_counterfactuals")], ignore_index=True)


def listed_pieces(advice: pd.DataFrame, alternatives: pd.DataFrame | None) -> pd.DataFrame:
    """The `alternative` and `status` of each main piece of advice, and then of each alternative."""
    main = advice.loc[advice["status"].isin(WITH_ADVICE), ["status"]].assign(alternative=0)
    others = [] if alternatives is None else [alternatives[["alternative", "status"]]]
    listed = pd.concat([main, *others], ignore_index=True)[["alternative", "status"]]
    return listed.astype({"alternative": "int64", "status": "str"})
