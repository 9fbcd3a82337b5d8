"""What a worker does for a monitor run: scoring one part of a run's advice under the new model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recourse_core.advice.assignment import Assignment, confirm_models, plan_of
from recourse_core.advice.fingerprint import table_scores
from recourse_core.advice.summary import WITH_ADVICE
from recourse_core.data.groups import group_labels
from recourse_core.monitor.advice_runs import Issued
from recourse_core.monitor.issued import Inspection
from recourse_core.monitor.losses import Losses
from recourse_core.runs import Folder
from recourse_core.search.task import Problem

INVALIDATION = "invalidation"
_BATCH_PARTS = 50
_BATCH_BYTES = 1_000_000
_OWN_COLUMNS = ("run", "alternative", "status", "new_score", "still_valid")


@dataclass(frozen=True)
class Part:
    """One shard of one run."""

    number: int
    issued: Issued
    file: str
    threshold: float | None
    """None where the new model's own decision counts."""
    kind: str
    """The kind of its `advised` rows."""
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
    parts: list[Part] = []
    for issued in helping:
        threshold = inspection.model.threshold(issued)
        kind = (
            "promised"
            if issued in inspection.judged
            else "other_update"
            if issued.job["invalidation"]
            else "unpromised"
        )
        for file in issued.run.parts("counterfactuals"):
            parts.append(
                Part(
                    len(parts), issued, file.rpartition("/")[2], threshold, kind, None if name in _OWN_COLUMNS else name
                )
            )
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
    model = problem.model.judged_at(part.threshold)
    scores = table_scores(model, changed)
    valid = scores >= model.threshold
    ids = changed[issued.id]
    rows = {"run": issued.name, part.id or "id": ids if part.id else group_labels(ids), **pieces}
    table = pd.DataFrame(rows | {"new_score": scores, "still_valid": valid})
    folder.write_table(INVALIDATION, table, part.number)

    kinds = np.select([pieces["alternative"] > 0, pieces["status"] == "fragile"], ["alternative", "fragile"], part.kind)
    people = part.read("applicants", list(dict.fromkeys([issued.id, *issued.job["groups"]])))
    owners = pd.Index(people[issued.id]).get_indexer(ids)
    groups = {name: group_labels(people[name].take(owners)) for name in issued.job["groups"]}
    return Losses.of(issued.name, kinds, valid, groups, issued.person_keys(ids))


def _pieces(part: Part) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The number and status of each piece of advice, and the row that it leads to."""
    advice = part.read("advice", ["status"]).assign(alternative=0)
    pieces = [advice[advice["status"].isin(WITH_ADVICE)]]
    changed = [part.read("counterfactuals")]
    if part.issued.run.exists(f"alternatives/{part.file}"):
        pieces.append(part.read("alternatives", ["status", "alternative"]))
        changed.append(part.read("alternative_counterfactuals"))
    listed = pd.concat(pieces, ignore_index=True)[["alternative", "status"]]
    return listed.astype({"alternative": "int64", "status": "str"}), pd.concat(changed, ignore_index=True)
