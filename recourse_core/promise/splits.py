"""Which rows each refit learns from. Rows are drawn without replacement, so none leaks across a recipe's own folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats, Ints
from recourse_core.job import Retraining
from recourse_core.models.training import Draw
from recourse_core.promise.refits import Labelled

# Cross-validation inside a recipe takes five rows of each outcome by default.
LEAST_OF_AN_OUTCOME = 5
# Enough of a change to send a booster's greedy splits another way, and too little to move a stable model.
NEARLY_ALL = 0.95
# A table counts as oversampled when this share of its rows have copies, beyond this many times what chance gives.
LEAST_COPIED = 0.05
CHANCE_FACTOR = 10
# More equal rows than this are a kind of applicant, such as those with no credit history.
MOST_COPIES = 50

# Halves are made of eight blocks of rows, in the seven ways that are uncorrelated (the rows of a Hadamard matrix).
# The 14 halves then share 28 pairs of blocks as their bags, where unrelated halves would take a bag each.
BLOCKS = 8
HALVES = [
    [block for block in range(BLOCKS) if (block & row).bit_count() % 2 == side]
    for row in range(1, BLOCKS)
    for side in (0, 1)
]
PAIRS = list(combinations(range(BLOCKS), 2))

Role = Literal["half", "today", "next", "bag", "whole", "nearly", "plausible", "slice"]
"""
half       fits 2i and 2i + 1 learn from the two halves of split i
today      today's model in a replay
next       the retrained model in a replay
bag        halves of a replay's `today` rows, which are to it what `half` is to the real model
whole      all the rows
nearly     nearly all the rows
plausible  a subsample whose fit lies as far from today's model as a retrained one would
slice      the rows with one value of the job's `slices`
"""


class FitKey(NamedTuple):
    """Names one refit."""

    pool: str
    role: Role
    number: int = 0


class Update(NamedTuple):
    """The rows of one replayed retraining."""

    today: Ints
    next: Ints
    people: Ints
    """Rows that `today` lacks, to stand in for applicants, in random order."""


@dataclass(frozen=True, eq=False)
class Pool:
    """A table to split, and the retraining to replay on it."""

    name: str
    data: Labelled
    retraining: Retraining
    seed: int
    bag_size: int = 2

    @property
    def replays_halves(self) -> bool:
        """Whether a replay's two models are just the halves of a split, so that each half can serve in both roles."""
        return self.retraining == Retraining()

    def random(self, purpose: str, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, crc32(f"{self.name}-{purpose}".encode()), number])

    @cached_property
    def _originals(self) -> Ints:
        return _originals(self.data)

    def shuffled(self, purpose: str, number: int, rows: Ints | None = None) -> Ints:
        """These rows, or all, in random order. Copies of one row stay together, so that no split shares them."""
        rows = np.arange(len(self.data)) if rows is None else rows
        places = self.random(purpose, number).random(len(self.data))
        return rows[np.argsort(places[self._originals[rows]], kind="stable")]

    def update(self, number: int) -> Update:
        if self.replays_halves:
            other = self._blocks(HALVES, number ^ 1)
            return Update(self._blocks(HALVES, number), other, self.random("people", number).permutation(other))
        order = self.shuffled("update", number)
        size = round(len(order) / (1 + self.retraining.new))
        following = np.concatenate([order[: round(self.retraining.keep * size)], order[size:]])
        # With few new rows or none, today's own rows have to make up the number of people.
        return Update(order[:size], following, order[::-1])

    def draw(self, key: FitKey) -> Draw:
        random = self.random(key.role, key.number)
        seed = int(random.integers(2**31 - 1))
        rows = self._rows(key)
        if key.role != "whole":
            rows = _with_rare_classes(rows, self.data, random)
        # The table's own order is kept, for recipes whose folds follow it.
        return Draw(np.sort(rows), seed)

    def bag(self, replay: int) -> list[FitKey]:
        """Fits on halves of a replay's `today` rows. Each is followed by the one on the other half."""
        if not self.replays_halves:
            return [FitKey(self.name, "bag", replay * self.bag_size + member) for member in range(self.bag_size)]
        partition, half = divmod(replay, len(HALVES))
        # The ways to split this half's four blocks in two.
        a, b, c, d = HALVES[half]
        pairs = [(a, b), (c, d), (a, c), (b, d), (a, d), (b, c)][: self.bag_size]
        return [FitKey(self.name, "bag", partition * len(PAIRS) + PAIRS.index(pair)) for pair in pairs]

    @cached_property
    def _partitions(self) -> dict[int, list[Ints]]:
        return {}

    def _blocks(self, choices: Sequence[Sequence[int]], number: int) -> Ints:
        """The rows of one of these choices of blocks. When the choices run out, the rows are dealt anew."""
        partition, choice = divmod(number, len(choices))
        if partition not in self._partitions:
            self._partitions[partition] = np.array_split(self.shuffled("blocks", partition), BLOCKS)
        return np.concatenate([self._partitions[partition][block] for block in choices[choice]])

    def _rows(self, key: FitKey) -> Ints:
        match key.role:
            case "half":
                return self._blocks(HALVES, key.number)
            case "today":
                return self.update(key.number).today
            case "next":
                return self.update(key.number).next
            case "bag" if self.replays_halves:
                return self._blocks(PAIRS, key.number)
            case "bag":
                today = self.update(key.number // self.bag_size).today
                return np.array_split(self.shuffled("bag-rows", key.number // 2, today), 2)[key.number % 2]
            case "nearly":
                return self._subsample(key, NEARLY_ALL)
            case "plausible":
                return self._subsample(key, 1 / (1 + update_variance(self.retraining)))
        return np.arange(len(self.data))

    def _subsample(self, key: FitKey, share: float) -> Ints:
        order = self.shuffled(f"{key.role}-rows", key.number)
        return order[: round(share * len(order))]


def update_variance(retraining: Retraining) -> float:
    """The variance of next minus today, for an average of rows, as a multiple of the variance of today's."""
    return 1 + (1 - 2 * retraining.keep) / (retraining.keep + retraining.new)


def _originals(data: Labelled) -> Ints:
    """For each row, the first row that it is a copy of, where the table was oversampled; otherwise itself.

    Different people can have equal rows too. They would do so about as often with each column shuffled by itself.
    """
    cells = np.column_stack([data.rows.values, data.labels])
    firsts, sizes = _equal_rows(cells)
    by_chance = _equal_rows(np.random.default_rng(0).permuted(cells, axis=0))[1]
    is_copied = (sizes > 1) & (sizes <= MOST_COPIES)
    is_oversampled = is_copied.mean() > LEAST_COPIED + CHANCE_FACTOR * (by_chance > 1).mean()
    return np.where(is_copied & is_oversampled, firsts, np.arange(len(cells)))


def _equal_rows(cells: Floats) -> tuple[Ints, Ints]:
    """For each row, the first that equals it, and how many do."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()
    _, firsts, kinds, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    return firsts[kinds], sizes[kinds]


def _with_rare_classes(rows: Ints, data: Labelled, random: np.random.Generator) -> Ints:
    """A fit that never sees a rare level or outcome may fail on it, which a retraining on the full table would not."""
    for place, (codes, counts) in enumerate(data.classes):
        least = np.minimum(counts, LEAST_OF_AN_OUTCOME if place == 0 else 1)
        lacking = least - np.bincount(codes[rows], minlength=len(counts))
        for code in np.flatnonzero(lacking > 0):
            spare = np.setdiff1d(np.flatnonzero(codes == code), rows)
            rows = np.append(rows, random.choice(spare, lacking[code], replace=False))
    return rows
