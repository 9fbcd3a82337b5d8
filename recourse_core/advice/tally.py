"""Counts that describe a batch of advice. Shards' tallies add up to the whole run's, exactly and in any order."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.advice.summary import UNIT, WITH_ADVICE, summarise
from recourse_core.arrays import Floats, Ints
from recourse_core.data.groups import MISSING_GROUP, group_labels

if TYPE_CHECKING:
    from recourse_core.advice.result import Result

MAX_GROUPS = 200
"""Values of one group column that are told apart. Those that sort later are counted together."""
OTHER_GROUPS = "(all others)"
# Of each status: enough for the report to find a few whose advice differs in kind.
EXAMPLES_KEPT = 40


@dataclass(frozen=True)
class Tally:
    """Counters keyed `topic:name`. Sums are kept in whole `UNIT`s, and spreads as counts of rounded values."""

    overall: Counter[str] = field(default_factory=Counter)
    groups: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)
    moves: dict[str, Counter[str]] = field(default_factory=dict)
    """For each changed column, the sizes of its changes (`by:`) or the levels moved to (`to:`)."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Rows of `advice`: for each status, those whose ids hash lowest, which is a fair and repeatable draw."""

    @classmethod
    def of(cls, result: "Result") -> Self:
        """The tally of one batch."""
        advice = result.advice.reset_index(drop=True)
        changes = result.changes[~result.changes["follows"]].set_index("applicant")
        facts = _facts(advice, changes)
        overall = _counters(facts, pd.Categorical.from_codes(np.zeros(len(advice), int), [""]))[""]
        overall["sum:alternatives"] = len(result.alternatives) * UNIT
        groups = {str(name): _counters(facts, _groups(column)) for name, column in result.groups.items()}
        return cls(overall, groups, _moves(changes), _examples(advice)) + cls()

    def __add__(self, other: Self) -> Self:
        groups = {
            name: few_groups(merged(self.groups.get(name, {}), other.groups.get(name, {})))
            for name in self.groups | other.groups
        }
        seen: Counter[str] = Counter()
        examples = []
        for row in sorted(self.examples + other.examples, key=lambda row: (row["draw"], row["id"])):
            seen[row["status"]] += 1
            if seen[row["status"]] <= EXAMPLES_KEPT:
                examples.append(row)
        return type(self)(self.overall + other.overall, groups, merged(self.moves, other.moves), examples)

    def to_json(self) -> str:
        """The tally as JSON text."""
        return json.dumps(vars(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The tally that `to_json` wrote."""
        saved = json.loads(text)
        groups = {name: merged(counters, {}) for name, counters in saved["groups"].items()}
        return cls(Counter(saved["overall"]), groups, merged(saved["moves"], {}), saved["examples"])

    def summary(self, about: Mapping[str, Any]) -> dict[str, Any]:
        """The content of summary.json. `about` is the adviser's description of the job."""
        return summarise(self, about)


def _groups(column: pd.Series) -> pd.Categorical:
    return pd.Categorical(group_labels(column))


def few_groups(counters: dict[str, Counter[str]]) -> dict[str, Counter[str]]:
    """`counters` in the order of their labels, with those after the first `MAX_GROUPS` added up."""
    labels = sorted(counters, key=lambda label: (label == OTHER_GROUPS, label != MISSING_GROUP, label))
    kept = {label: counters[label] for label in labels[:MAX_GROUPS]}
    for label in labels[MAX_GROUPS:]:
        kept.setdefault(OTHER_GROUPS, Counter()).update(counters[label])
    return kept


def merged(one: Mapping[str, Mapping[str, int]], other: Mapping[str, Mapping[str, int]]) -> dict[str, Counter[str]]:
    """Counters added up name by name."""
    return {name: Counter(one.get(name, {})) + Counter(other.get(name, {})) for name in sorted({*one, *other})}


def _flat(lists: pd.Series) -> tuple[pa.Array, Ints]:
    """The entries of a column of lists, and the row of each."""
    array = pa.chunked_array(pa.array(lists)).combine_chunks()
    return array.flatten(), pc.list_parent_indices(array).to_numpy()


def _rounded(values: pd.Series, digits: int = 3) -> pd.Series:
    """As text of a few significant digits. Three give 900 keys for each power of ten, each within 0.5%."""
    unit = 10 ** (np.floor(np.log10(values.abs().clip(lower=1e-300))) + 1 - digits)
    codes, distinct = pd.factorize(np.rint(values / unit) * unit)
    return pd.Series(pd.array([f"{value:.{digits}g}" for value in distinct], dtype="str").take(codes), values.index)


def _facts(advice: pd.DataFrame, changes: pd.DataFrame) -> dict[str, pd.Series]:
    """What each person adds to each topic, indexed by their row: names to count, or for `sum:` topics an amount."""
    helped = advice[advice["status"].isin(WITH_ADVICE)]
    advised = helped[helped["status"] == "advised"]
    bounded = advised["invalidation_bound"].dropna()
    priced = advised[["cost", "cheapest_cost"]].dropna()
    reasons, rows = _flat(advice["reasons"])
    return {
        "status": advice["status"],
        "cost": _rounded(helped["cost"]),
        "bound": _rounded(bounded, 6),
        "column": changes["column"],
        "reason": reasons.to_pandas().set_axis(rows),
        "sum:cost": helped["cost"],
        "sum:proved": helped["proved"].astype(float),
        "sum:advised cost": priced["cost"],
        "sum:advised cheapest cost": priced["cheapest_cost"],
        "sum:fragile bound": helped.loc[helped["status"] == "fragile", "invalidation_bound"].dropna(),
    }


def _counters(facts: dict[str, pd.Series], groups: pd.Categorical) -> dict[str, Counter[str]]:
    counters: list[Counter[str]] = [Counter() for _ in groups.categories]
    for topic, values in facts.items():
        owners = groups.codes[values.index].astype(np.int64)
        if topic.startswith("sum:"):
            for counter, total in zip(
                counters, _exact_sums(values.to_numpy(float), owners, len(counters)), strict=True
            ):
                counter[topic] = total
            continue
        codes, distinct = pd.factorize(values)
        names = distinct.tolist()
        for pair, count in pd.Series(owners * len(names) + codes).value_counts(sort=False).items():
            counters[pair // len(names)][f"{topic}:{names[pair % len(names)]}"] = int(count)
    return dict(zip(groups.categories, counters, strict=True))


def _exact_sums(values: Floats, owners: Ints, count: int) -> list[int]:
    """Each owner's sum in `UNIT`s. Floats add small whole numbers exactly, so each value is cut into three of those."""
    whole, fraction = np.divmod(values, 1)
    pieces = whole, *np.divmod(np.rint(fraction * UNIT), 10**6)
    sums = zip(*(np.bincount(owners, piece, count).tolist() for piece in pieces), strict=True)
    return [int(ones) * UNIT + int(millions) * 10**6 + int(units) for ones, millions, units in sums]


def _moves(changes: pd.DataFrame) -> dict[str, Counter[str]]:
    moves = {}
    for name, rows in changes.reset_index(drop=True).groupby("column", observed=True):
        is_level = rows["level"].notna().any()
        keys = "to:" + rows["level"] if is_level else "by:" + _rounded(rows["after"] - rows["before"])
        moves[str(name)] = Counter(keys.value_counts().to_dict())
    return moves


def _examples(advice: pd.DataFrame) -> list[dict[str, Any]]:
    # JSON holds whole numbers exactly only up to 53 bits.
    draws = pd.Series(pd.util.hash_array(advice.iloc[:, 0].to_numpy(), categorize=False) >> 12)
    by_status = draws[advice["status"] != "approved"].groupby(advice["status"], observed=True)
    chosen = [row for _, each in by_status for row in each.nsmallest(EXAMPLES_KEPT).index]
    rows = advice.take(chosen).reset_index(drop=True)
    drawn = rows.iloc[:, 1:].assign(id=group_labels(rows.iloc[:, 0]), draw=draws.to_numpy()[chosen])
    return pa.Table.from_pandas(drawn, preserve_index=False).to_pylist()
