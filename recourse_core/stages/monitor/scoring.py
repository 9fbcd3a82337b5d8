"""What a worker does for a monitor run: scoring one part of a run's advice under the new model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recourse_core.data.rows import encode
from recourse_core.report.summary import WITH_ADVICE
from recourse_core.report.tally import few_groups, group_labels, merged
from recourse_core.stages.assignment import Assignment, plan_of
from recourse_core.stages.monitor.issued import Inspection, Issued

INVALIDATION = "invalidation"
KINDS = ("promised", "other_update", "unpromised", "fragile", "alternative")
_BATCH_PARTS, _BATCH_BYTES = 50, 1_000_000
_OWN_COLUMNS = ("run", "alternative", "status", "new_score", "still_valid")


@dataclass(frozen=True)
class Part:
    """One shard of one run."""

    number: int
    issued: Issued
    file: str
    threshold: float
    kind: str
    """The kind of its `advised` rows."""
    id: str | None
    """The id's name in the output. None where the runs' ids differ in name or type: they become text in `id`."""

    @property
    def size(self) -> int:
        return self.issued.run.manifest["files"][f"counterfactuals/{self.file}"]

    def read(self, table: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return self.issued.run.read_table(f"{table}/{self.file}", columns)


@dataclass(frozen=True)
class Losses:
    """Pieces of advice, and those lost, by kind. Keys are a kind, or `lost ` and a kind."""

    runs: dict[str, Counter[str]] = field(default_factory=dict)
    groups: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)

    def __add__(self, other: "Losses") -> "Losses":
        names = self.groups | other.groups
        groups = {name: few_groups(merged(self.groups.get(name, {}), other.groups.get(name, {}))) for name in names}
        return Losses(merged(self.runs, other.runs), groups)


def parts_of(inspection: Inspection) -> list[Part]:
    """Every part of every run that holds advice, oldest first."""
    helping = [each for each in inspection.issued if each.run.summary["with_advice"]]
    ids = {each.schema("counterfactuals").field(each.id) for each in helping}
    name = ids.pop().name if len(ids) == 1 else None
    parts: list[Part] = []
    for issued in helping:
        threshold = inspection.job.threshold if inspection.job and inspection.advises_again else issued.job["threshold"]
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
    return sum((_score(assignment, part) for part in parts), Losses())


def _score(assignment: Assignment, part: Part) -> Losses:
    problem, issued = plan_of(assignment).problem, part.issued
    pieces, changed = _pieces(part)
    scores = problem.model.screened(*encode(problem.schema, changed))[0]
    valid = scores >= part.threshold
    ids = changed[issued.id]
    rows = {"run": issued.name, part.id or "id": ids if part.id else group_labels(ids), **pieces}
    table = pd.DataFrame(rows | {"new_score": scores, "still_valid": valid})
    assignment.folder.write_table(INVALIDATION, table, part.number)

    kinds = np.select([pieces["alternative"] > 0, pieces["status"] == "fragile"], ["alternative", "fragile"], part.kind)
    people = part.read("applicants", list(dict.fromkeys([issued.id, *issued.job["groups"]])))
    owners = pd.Index(people[issued.id]).get_indexer(ids)
    groups = {name: _count(group_labels(people[name].take(owners)), kinds, valid) for name in issued.job["groups"]}
    return Losses(_count(table["run"], kinds, valid), groups)


def _pieces(part: Part) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The number and status of each piece of advice, and the row that it leads to."""
    advice = part.read("advice", ["status"]).assign(alternative=0)
    pieces, changed = [advice[advice["status"].isin(WITH_ADVICE)]], [part.read("counterfactuals")]
    if part.issued.run.exists(f"alternatives/{part.file}"):
        pieces.append(part.read("alternatives", ["status", "alternative"]))
        changed.append(part.read("alternative_counterfactuals"))
    listed = pd.concat(pieces, ignore_index=True)[["alternative", "status"]]
    return listed.astype({"alternative": "int64", "status": "str"}), pd.concat(changed, ignore_index=True)


def _count(labels: pd.Series, kinds: np.ndarray, valid: np.ndarray) -> dict[str, Counter[str]]:
    counters: dict[str, Counter[str]] = {}
    for (label, kind, kept), count in Counter(zip(labels, kinds.tolist(), valid.tolist(), strict=True)).items():
        counters.setdefault(label, Counter()).update({kind: count, f"lost {kind}": 0 if kept else count})
    return counters
