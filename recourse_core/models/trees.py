"""Trees that split on preprocessed features, and their translation to the table's own columns."""

from dataclasses import dataclass, field, replace

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.models.features import CannotOpen, FeatureMap
from recourse_core.models.forest import LEAF_GRID, Forest, Nodes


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


@dataclass(frozen=True)
class Trees:
    """A whole ensemble, with the nodes of all its trees in one `Tree`."""

    nodes: Tree
    roots: Ints
    bias: float
    sums_scores: bool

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

    def flipped(self) -> "Trees":
        return replace(self, nodes=replace(self.nodes, value=-self.nodes.value), bias=self.sums_scores - self.bias)

    def onto(self, features: FeatureMap) -> Forest:
        tree = self.nodes
        is_inner = tree.left >= 0
        code_sets = {codes: number for number, codes in enumerate(dict.fromkeys(tree.left_codes.values()))}
        code_set = np.full(len(is_inner), -1)
        code_set[list(tree.left_codes)] = [code_sets[codes] for codes in tree.left_codes.values()]

        kind = ((code_set + 1) * len(features.base) + tree.feature) * 2 + tree.missing_left
        keys = kind[is_inner].astype(complex)
        keys.imag = np.where(code_set < 0, tree.threshold, 0)[is_inner]
        _, examples, split_of = np.unique(keys, return_index=True, return_inverse=True)
        splits, is_flipped = _on_columns(tree, np.flatnonzero(is_inner)[examples], features)

        number = np.where(is_inner, np.cumsum(is_inner) - 1, ~(np.cumsum(~is_inner) - 1))
        left = number[tree.left[is_inner]]
        right = number[tree.right[is_inner]]
        flip = is_flipped[split_of]
        branches = np.column_stack([split_of, np.where(flip, right, left), np.where(flip, left, right)])
        leaves = np.rint(tree.value[~is_inner] / LEAF_GRID) * LEAF_GRID
        return Forest(
            Nodes(number[self.roots], branches.astype(np.int32), leaves, *splits), self.bias, self.sums_scores
        )


def single_precision_threshold(threshold: Floats, is_strict: bool) -> Floats:
    """The largest double that goes left in a library that first rounds features to single precision."""
    with np.errstate(over="ignore", invalid="ignore"):
        last = threshold.astype(np.float32)
        last = np.where((last >= threshold) if is_strict else (last > threshold), np.nextafter(last, -np.inf), last)
        middle = (last.astype(float) + np.nextafter(last, np.inf)) / 2
        return np.where(middle.astype(np.float32) > last, np.nextafter(middle, -np.inf), middle)


def _on_columns(tree: Tree, nodes: Ints, features: FeatureMap) -> tuple[tuple[Floats, ...], Bools]:
    """The split arrays of `Nodes` for these nodes, and which have a feature that falls as its column rises."""
    schema = features.schema
    feature = tree.feature[nodes]
    column = features.owners[feature]
    first = schema.first_slots[column]
    end = schema.first_slots[column + 1]
    is_number = schema.is_number[column]

    def sends_left(node: int, values: Floats) -> Bools:
        codes = tree.left_codes.get(node)
        known = values <= tree.threshold[node] if codes is None else np.isin(values, list(codes))
        return np.where(np.isnan(values), tree.missing_left[node], known)

    if not tree.left_codes.keys().isdisjoint(nodes[is_number].tolist()):
        raise CannotOpen("a number is split as a category")
    levels = [
        sends_left(node, features.at[first[split] : end[split], feature[split]])
        for split, node in zip(np.flatnonzero(~is_number), nodes[~is_number].tolist(), strict=True)
    ]
    first_level = np.full(len(nodes), -1)
    first_level[~is_number] = np.cumsum([0, *map(len, levels)])[:-1]

    missing = features.at[end - 1, feature]
    missing_left = np.where(np.isnan(missing), tree.missing_left[nodes], missing <= tree.threshold[nodes])
    missing_left[~is_number] = [each[-1] for each in levels]
    threshold = np.zeros(len(nodes))
    is_flipped = np.zeros(len(nodes), dtype=bool)
    threshold[is_number], is_flipped[is_number] = _unscaled(
        tree.threshold[nodes[is_number]], feature[is_number], features
    )
    level_left = np.concatenate([np.zeros(0, dtype=bool), *levels])
    return (column.astype(np.int64), threshold, missing_left ^ is_flipped, first_level, level_left), is_flipped


def _unscaled(threshold: Floats, feature: Ints, features: FeatureMap) -> tuple[Floats, Bools]:
    schema = features.schema
    column = features.owners[feature]
    low = np.array([each.low for each in schema.columns])[column]
    slope = features.effects[schema.first_slots[column], feature]
    base = features.base[feature]
    with np.errstate(all="ignore"):
        raw = np.where(slope == 0, np.where(base <= threshold, np.inf, -np.inf), low + (threshold - base) / slope)
        is_untouched = (np.abs(slope - 1) < 1e-12) & (base == low)
        scale = 10.0 ** np.maximum(7 - np.floor(np.log10(schema.spreads[column])), 0)
        round_value = np.rint(raw * scale) / scale
        # A threshold halfway between two training values is often itself a value that people have. Which side that
        # falls on hangs on the last bit of the scaling, so ask the real preprocessing.
        is_close = ~is_untouched & (np.abs(round_value - raw) <= 1e-12 * (np.abs(raw) + schema.spreads[column]))
        is_close &= np.isfinite(raw)
    if len(close := np.flatnonzero(is_close)):
        found = np.asarray(features.transform(features.probes.varied(column[close], round_value[close])), dtype=float)
        is_below = (found[np.arange(len(close)), feature[close]] <= threshold[close]) ^ (slope[close] < 0)
        raw[close] = np.where(is_below, round_value[close], np.nextafter(round_value[close], -np.inf))
    return np.where(is_untouched, threshold, raw), slope < 0
