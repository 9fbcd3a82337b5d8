"""Counts of the advice that a model refuses. Those of any parts add up to the whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recourse_core.advice.tally import few_groups, merged
from recourse_core.arrays import Bools, Floats
from recourse_core.data.groups import group_labels

# Each person's advice is of exactly one of these kinds, however many runs advised them.
PEOPLE = ("promised", "other_update", "unpromised", "fragile")
KINDS = (*PEOPLE, "superseded", "alternative")
# The advice that the alarm counts. It is `promised`, unless someone was given two different promises.
DUE = "due"


@dataclass(frozen=True)
class Batch:
    """What is known of one run of `advise`, or of one result in Python."""

    name: str
    date: str
    promise: float | None
    margin: float
    refused: int
    evidence: Mapping | None
    """What its replays showed."""
    is_judged: bool
    """Whether its promise spoke of this update."""

    @property
    def kind(self) -> str:
        """That of its `advised` rows."""
        return "promised" if self.is_judged else "other_update" if self.promise else "unpromised"


@dataclass(frozen=True)
class Repeats:
    """Which of some people with advice are counted in another batch. Each array has an entry for each of them."""

    of_person: Bools
    of_promise: Bools
    """That batch also made the same promise."""


def find_repeats(people: Sequence[tuple[Batch, pd.Series]]) -> list[Repeats]:
    """For each batch, or part of one, with the keys of its people, oldest first.

    A person counts in their latest batch. But one that is judged goes first: advice from the new model itself does not
    undo what was promised before it.
    """
    if not people:
        return []
    sizes = [len(keys) for _, keys in people]
    table = pd.DataFrame(
        {
            "person": np.concatenate([pd.util.hash_pandas_object(keys, index=False) for _, keys in people]),
            "is_judged": np.repeat([batch.is_judged for batch, _ in people], sizes),
            "promise": np.repeat([batch.promise or 0 for batch, _ in people], sizes),
        }
    ).sort_values("is_judged", kind="stable")
    masks = [table.duplicated(key, keep="last").sort_index().to_numpy() for key in (["person"], ["person", "promise"])]
    return list(map(Repeats, *(np.split(mask, np.cumsum(sizes)[:-1]) for mask in masks)))


@dataclass(frozen=True)
class Scored:
    """Pieces of advice under the new model: each person's main piece first, and then any alternatives."""

    status: np.ndarray
    scores: Floats
    """NaN where the model cannot score the row."""
    is_valid: Bools
    groups: Mapping[str, pd.Series]

    @classmethod
    def of(
        cls, pieces: pd.DataFrame, scores: Floats, is_valid: Bools, owners: pd.DataFrame, groups: Sequence[str]
    ) -> "Scored":
        """`owners` has each piece's person as they applied, since advice may change a column that is also a group."""
        return cls(pieces["status"].to_numpy(), scores, is_valid, {name: group_labels(owners[name]) for name in groups})


@dataclass(frozen=True)
class Losses:
    """Pieces of advice, and those lost, by kind. A counter's keys are a kind, or `lost ` and a kind."""

    batches: dict[str, Counter[str]] = field(default_factory=dict)
    groups: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)
    lost_scores: dict[str, list[Floats]] = field(default_factory=dict)
    """By kind, the new scores of the people whose advice was lost."""

    @classmethod
    def of(cls, batch: Batch, scored: Scored, repeats: Repeats) -> "Losses":
        main = slice(len(repeats.of_person))
        is_advised = scored.status[main] == "advised"
        is_valid = scored.is_valid
        kinds = np.full(len(is_valid), "alternative", dtype=object)
        kinds[main] = np.select([repeats.of_person, is_advised], ["superseded", batch.kind], "fragile")

        counts = _count([batch.name] * len(kinds), kinds, is_valid).get(batch.name, Counter())
        is_due = is_advised & ~repeats.of_promise & batch.is_judged
        counts.update({DUE: int(is_due.sum()), f"lost {DUE}": int((is_due & ~is_valid[main]).sum())})
        counts["repeated"] = int(repeats.of_promise.sum())
        groups = {name: _count(labels.tolist(), kinds, is_valid) for name, labels in scored.groups.items()}
        lost_scores = {kind: [scored.scores[(kinds == kind) & ~is_valid]] for kind in PEOPLE}
        return cls({batch.name: counts}, groups, lost_scores)

    def __add__(self, other: "Losses") -> "Losses":
        names = self.groups | other.groups
        groups = {name: few_groups(merged(self.groups.get(name, {}), other.groups.get(name, {}))) for name in names}
        scores = {kind: self.lost_scores.get(kind, []) + other.lost_scores.get(kind, []) for kind in PEOPLE}
        return Losses(merged(self.batches, other.batches), groups, scores)


def _count(labels: list[str], kinds: np.ndarray, is_valid: Bools) -> dict[str, Counter[str]]:
    counters: dict[str, Counter[str]] = {}
    for (label, kind, kept), count in Counter(zip(labels, kinds.tolist(), is_valid.tolist(), strict=True)).items():
        counters.setdefault(label, Counter()).update({kind: count, f"lost {kind}": 0 if kept else count})
    return counters
