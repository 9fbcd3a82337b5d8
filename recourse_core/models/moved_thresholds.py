"""Trees behind bins or monotone curves: their splits, moved onto the numbers that those features follow."""

from dataclasses import replace
from typing import Any

import numpy as np

from recourse_core.models.features import CannotConvert, FeatureMap
from recourse_core.models.forest import Forest
from recourse_core.models.structure import Shape, Stage
from recourse_core.models.tree_building import Branch, Grower, by_bin, flattened, with_missing
from recourse_core.models.trees import Split, Trees


def forest_of(trees: Trees, stage: Stage, features: FeatureMap) -> Forest:
    """The ensemble on the table's own columns. `trees` split the features of `stage`."""
    nodes = trees.nodes
    splits = {node: nodes.split(node) for node in np.flatnonzero(nodes.left >= 0).tolist()}
    by_feature: dict[int, set[Split]] = {}
    for split in splits.values():
        by_feature.setdefault(split.feature, set()).add(split)
    tests = _tests_on_bins(by_feature, stage, features) | _tests_on_curves(by_feature, stage, features)
    left = nodes.left.tolist()
    right = nodes.right.tolist()

    def expand(node: int) -> Any:
        if node not in splits:
            return float(nodes.value[node])
        split = splits[node]
        return tests.get(split, Branch(split, True, False)), left[node], right[node]

    grower = Grower()
    regrown = Trees.of([flattened(grower.grown(root, expand)) for root in trees.roots.tolist()])
    return replace(trees, nodes=regrown.nodes, roots=regrown.roots).onto(features.with_columns())


def _tests_on_bins(splits: dict[int, set[Split]], stage: Stage, features: FeatureMap) -> dict[Split, Any]:
    tests = {}
    for column in stage.bins:
        ends, table, _ = stage.bin_features(column, features)
        for feature in np.flatnonzero(features.moves(table).any(axis=0)).tolist():
            for split in splits.get(feature, ()) if stage.amounts[feature] is None else ():
                goes_left = split.sends_left(table[:, feature]).tolist()
                tests[split] = _test(split, column, ends[:-1].tolist(), goes_left, features)
    return tests


def _tests_on_curves(splits: dict[int, set[Split]], stage: Stage, features: FeatureMap) -> dict[Split, Any]:
    tests = {}
    columns = {
        feature: amount.column
        for feature, amount in enumerate(stage.amounts)
        if amount is not None and amount.column is not None and not amount.is_linear
    }
    if any(amount and amount.shape > Shape.MONOTONE for at, amount in enumerate(stage.amounts) if at in splits):
        raise CannotConvert("its trees split a feature that both rises and falls, such as a spline")
    # A feature such as the logarithm of a negative number is NaN, and goes where each split sends a missing value.
    for missing_left in (False, True):
        asked = {
            feature: own
            for feature in columns
            if (own := [split for split in splits.get(feature, ()) if split.missing_left == missing_left])
        }
        thresholds = {feature: np.array([split.threshold for split in own]) for feature, own in asked.items()}
        for feature, crossings in stage.crossings(thresholds, is_nan_below=missing_left).items():
            for at, split in enumerate(asked[feature]):
                cuts = crossings.cuts_of(at).tolist()
                goes_left = [bool(crossings.starts_below[at]) == (piece % 2 == 0) for piece in range(len(cuts) + 1)]
                tests[split] = _test(split, columns[feature], cuts, goes_left, features)
    return tests


def _test(split: Split, column: int, cuts: list[float], goes_left: list[bool], features: FeatureMap) -> Any:
    """A test on the number itself, which is True where `split` sends a row left."""
    own_feature = len(features.base) + column  # as `FeatureMap.with_columns` numbers it
    missing_slot = features.schema.first_slots[column + 1] - 1
    missing_left = bool(split.sends_left(features.at[missing_slot, split.feature]))
    return with_missing(own_feature, by_bin(own_feature, cuts, goes_left), missing_left)
