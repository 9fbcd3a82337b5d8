"""Trees that split on preprocessed features, and their translation to the table's own columns."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.models.features import CannotConvert, FeatureMap
from recourse_core.models.forest import Forest, Nodes, on_leaf_grid

# People's values are taken to have at most this many digits, counted from the first of their column's spread.
DIGITS_OF_A_VALUE = 8
# Undoing a scaler is exact to a few parts in 1e16, so what agrees to this share is taken as equal.
SAME_NUMBER = 1e-12


class Split(NamedTuple):
    """Sends a row left if the feature is at most `threshold`, or for a category, if its code is among `codes`."""

    feature: int
    threshold: float = 0.0
    missing_left: bool = False
    codes: frozenset[int] | None = None

    def sends_left(self, values: Floats) -> Bools:
        known = values <= self.threshold if self.codes is None else np.isin(values, list(self.codes))
        return np.where(np.isnan(values), self.missing_left, known)


@dataclass(frozen=True)
class Tree:
    """One entry for each node, the root first. A leaf has a negative `left`."""

    feature: Ints
    threshold: Floats
    """A feature goes left when it is at most this, compared in double precision."""
    missing_left: Bools
    left: Ints
    right: Ints
    value: Floats
    left_codes: dict[int, frozenset[int]] = field(default_factory=dict)
    """For nodes that split a native category, the codes that go left."""

    def split(self, node: int) -> Split:
        codes = self.left_codes.get(node)
        return Split(int(self.feature[node]), float(self.threshold[node]), bool(self.missing_left[node]), codes)


@dataclass(frozen=True)
class Trees:
    """A whole ensemble, with the nodes of all its trees in one `Tree`."""

    nodes: Tree
    roots: Ints
    bias: float
    sums_scores: bool
    """Whether the leaves add up to a probability, as in a random forest."""

    @classmethod
    def of(cls, trees: list[Tree], bias: float = 0.0, sums_scores: bool = False) -> "Trees":
        roots = np.cumsum([0, *(len(tree.left) for tree in trees[:-1])])
        pairs = list(zip(trees, roots.tolist(), strict=True))
        nodes = Tree(
            feature=np.concatenate([tree.feature for tree in trees]).astype(np.int64),
            threshold=np.concatenate([tree.threshold for tree in trees]).astype(float),
            missing_left=np.concatenate([tree.missing_left for tree in trees]).astype(bool),
            left=np.concatenate([np.where(tree.left < 0, -1, tree.left + root) for tree, root in pairs]),
            right=np.concatenate([tree.right + root for tree, root in pairs]),
            value=np.concatenate([tree.value for tree in trees]).astype(float),
            left_codes={node + root: codes for tree, root in pairs for node, codes in tree.left_codes.items()},
        )
        return cls(nodes, roots, bias, sums_scores)

    def onto(self, features: FeatureMap) -> Forest:
        """The ensemble on the table's own columns, given that each feature is linear in its number."""
        tree = self.nodes
        is_inner = tree.left >= 0
        examples, split_of = _distinct_splits(tree, len(features.base))
        splits = _on_columns(tree, examples, features)

        # `Nodes` numbers inner nodes from 0 upward, and leaves from -1 downward.
        number = np.where(is_inner, np.cumsum(is_inner) - 1, ~(np.cumsum(~is_inner) - 1))
        left = number[tree.left[is_inner]]
        right = number[tree.right[is_inner]]
        is_flipped = splits.is_flipped[split_of]
        branches = np.column_stack([split_of, np.where(is_flipped, right, left), np.where(is_flipped, left, right)])
        nodes = Nodes(
            roots=number[self.roots],
            branches=branches.astype(np.int32),
            leaves=on_leaf_grid(tree.value[~is_inner]),
            column=splits.column,
            threshold=splits.threshold,
            missing_left=splits.missing_left,
            first_level=splits.first_level,
            level_left=splits.level_left,
        )
        return Forest(nodes, self.bias, self.sums_scores)


def single_precision_threshold(threshold: Floats, is_strict: bool) -> Floats:
    """The largest double that goes left in a library that first rounds features to single precision.

    `is_strict` says that the library tests `feature < threshold`, and not `<=`.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = threshold.astype(np.float32)
        goes_right = nearest >= threshold if is_strict else nearest > threshold
        last_single = np.where(goes_right, np.nextafter(nearest, -np.inf), nearest)
        # Doubles round to `last_single` up to halfway to the next single. The halfway point may round either way.
        halfway = (last_single.astype(float) + np.nextafter(last_single, np.inf)) / 2
        return np.where(halfway.astype(np.float32) > last_single, np.nextafter(halfway, -np.inf), halfway)


def _distinct_splits(tree: Tree, feature_count: int) -> tuple[Ints, Ints]:
    """One node for each distinct split, and for each inner node, the number of its split."""
    is_inner = tree.left >= 0
    set_numbers = {codes: number for number, codes in enumerate(dict.fromkeys(tree.left_codes.values()))}
    code_set = np.full(len(is_inner), -1)
    code_set[list(tree.left_codes)] = [set_numbers[codes] for codes in tree.left_codes.values()]
    # A complex number holds a split's two keys, since NumPy sorts those far faster than rows of a matrix.
    kind = ((code_set + 1) * feature_count + tree.feature) * 2 + tree.missing_left
    keys = kind[is_inner].astype(complex)
    keys.imag = np.where(code_set < 0, tree.threshold, 0)[is_inner]
    _, firsts, split_of = np.unique(keys, return_index=True, return_inverse=True)
    return np.flatnonzero(is_inner)[firsts], split_of


class _ColumnSplits(NamedTuple):
    """The first five are as in `Nodes`."""

    column: Ints
    threshold: Floats
    missing_left: Bools
    first_level: Ints
    level_left: Bools
    is_flipped: Bools
    """Whether the feature falls as its column rises, so that the two sides change places."""


def _on_columns(tree: Tree, nodes: Ints, features: FeatureMap) -> _ColumnSplits:
    schema = features.schema
    feature = tree.feature[nodes]
    column = features.owners[feature]
    first_slot = schema.first_slots[column]
    end_slot = schema.first_slots[column + 1]
    is_number = schema.is_number[column]

    missing = features.at[end_slot - 1, feature]
    missing_left = np.where(np.isnan(missing), tree.missing_left[nodes], missing <= tree.threshold[nodes])
    threshold = np.zeros(len(nodes))
    is_flipped = np.zeros(len(nodes), dtype=bool)
    threshold[is_number], is_flipped[is_number] = _unscaled(
        tree.threshold[nodes[is_number]], feature[is_number], features
    )
    if not tree.left_codes.keys().isdisjoint(nodes[is_number].tolist()):
        raise CannotConvert("its trees split a number as if it were a category")

    levels = [
        tree.split(nodes[at]).sends_left(features.at[first_slot[at] : end_slot[at], feature[at]])
        for at in np.flatnonzero(~is_number)
    ]
    first_level = np.full(len(nodes), -1)
    first_level[~is_number] = np.cumsum([0, *map(len, levels)])[:-1]
    missing_left[~is_number] = [goes_left[-1] for goes_left in levels]
    level_left = np.concatenate([np.zeros(0, dtype=bool), *levels])
    missing_left ^= is_flipped
    return _ColumnSplits(column.astype(np.int64), threshold, missing_left, first_level, level_left, is_flipped)


def _unscaled(threshold: Floats, feature: Ints, features: FeatureMap) -> tuple[Floats, Bools]:
    """Thresholds on linear features as thresholds on their numbers, and which features fall as those rise."""
    schema = features.schema
    column = features.owners[feature]
    low = np.array([each.low for each in schema.columns])[column]
    spread = schema.spreads[column]
    slope = features.effects[schema.first_slots[column], feature]
    base = features.base[feature]
    with np.errstate(all="ignore"):
        raw = np.where(slope == 0, np.where(base <= threshold, np.inf, -np.inf), low + (threshold - base) / slope)
        is_untouched = (np.abs(slope - 1) < SAME_NUMBER) & (base == low)
        scale = 10.0 ** np.maximum(DIGITS_OF_A_VALUE - 1 - np.floor(np.log10(spread)), 0)
        round_value = np.rint(raw * scale) / scale
        # A threshold halfway between two training values is often itself a value that people have. Which side that
        # falls on hangs on the last bit of the scaling, so ask the real preprocessing.
        is_close = (
            ~is_untouched & np.isfinite(raw) & (np.abs(round_value - raw) <= SAME_NUMBER * (np.abs(raw) + spread))
        )
    if len(close := np.flatnonzero(is_close)):
        found = np.asarray(features.transform(features.probes.varied(column[close], round_value[close])), dtype=float)
        is_below = (found[np.arange(len(close)), feature[close]] <= threshold[close]) ^ (slope[close] < 0)
        raw[close] = np.where(is_below, round_value[close], np.nextafter(round_value[close], -np.inf))
    return np.where(is_untouched, threshold, raw), slope < 0
