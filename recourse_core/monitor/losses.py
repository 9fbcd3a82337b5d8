"""Counts of the advice that a model refuses. Those of any parts add up to the whole."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from recourse_core.advice.tally import OTHER_GROUPS, few_groups, merged
from recourse_core.arrays import Bools
from recourse_core.data.groups import SMALL_GROUP

KINDS = ("promised", "other_update", "unpromised", "fragile", "alternative")


@dataclass(frozen=True)
class Losses:
    """Pieces of advice, and those lost, by kind. Keys are a kind, or `lost ` and a kind."""

    runs: dict[str, Counter[str]] = field(default_factory=dict)
    groups: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)
    people: dict[tuple[str, str, bool], set[int]] = field(default_factory=dict)
    """Hashes of up to `SMALL_GROUP` people, by group column, label, and whether only those with a promise count.

    Pieces cannot tell a group's size, since one person may have alternatives, and advice from many runs.
    """

    @classmethod
    def of(
        cls, run: str, kinds: np.ndarray, valid: Bools, groups: Mapping[str, pd.Series], owners: pd.Series
    ) -> "Losses":
        """Each argument but `run` has an entry for each piece of advice. `owners` name the people."""
        hashes = pd.util.hash_pandas_object(owners, index=False).to_numpy()
        people = {}
        for name, labels in groups.items():
            for with_promise in (False, True):
                counted = kinds == "promised" if with_promise else slice(None)
                members = pd.DataFrame({"label": labels.to_numpy()[counted], "person": hashes[counted]})
                for label, each in members.drop_duplicates().groupby("label")["person"]:
                    people[name, str(label), with_promise] = set(each.head(SMALL_GROUP).tolist())
        by_group = {name: _count(labels.tolist(), kinds, valid) for name, labels in groups.items()}
        return cls(_count([run] * len(kinds), kinds, valid), by_group, people)

    def __add__(self, other: "Losses") -> "Losses":
        names = self.groups | other.groups
        groups = {name: few_groups(merged(self.groups.get(name, {}), other.groups.get(name, {}))) for name in names}
        people: dict[tuple[str, str, bool], set[int]] = {}
        for (name, label, with_promise), members in (*self.people.items(), *other.people.items()):
            key = (name, label if label in groups[name] else OTHER_GROUPS, with_promise)
            people[key] = set(islice(people.get(key, set()) | members, SMALL_GROUP))
        return Losses(merged(self.runs, other.runs), groups, people)

    def has_enough_people(self, name: str, label: str, with_promise: bool = False) -> bool:
        return len(self.people.get((name, label, with_promise), ())) >= SMALL_GROUP


def _count(labels: list[str], kinds: np.ndarray, valid: Bools) -> dict[str, Counter[str]]:
    counters: dict[str, Counter[str]] = {}
    for (label, kind, kept), count in Counter(zip(labels, kinds.tolist(), valid.tolist(), strict=True)).items():
        counters.setdefault(label, Counter()).update({kind: count, f"lost {kind}": 0 if kept else count})
    return counters
