"""Reading scikit-learn's trees, forests and boosters."""

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier

from recourse_core.arrays import Floats
from recourse_core.models.features import CannotOpen
from recourse_core.models.trees import Tree, Trees, single_precision_threshold


def sklearn_trees(model: Any) -> Trees:
    if isinstance(model, DecisionTreeClassifier | ensemble.RandomForestClassifier | ensemble.ExtraTreesClassifier):
        trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
        return Trees.of([_classic(tree, tree.value[:, 0, 1] / len(trees)) for tree in trees], sums_scores=True)
    if isinstance(model, ensemble.GradientBoostingClassifier):
        if model.init not in (None, "zero"):
            raise CannotOpen("the booster starts from another model's scores")
        scale = 2.0 if model.loss == "exponential" else 1.0
        bias = scale * float(model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0, 0])
        trees = [each.tree_ for each in model.estimators_[:, 0]]
        return Trees.of([_classic(tree, scale * model.learning_rate * tree.value[:, 0, 0]) for tree in trees], bias)
    if isinstance(model, ensemble.HistGradientBoostingClassifier):
        return Trees.of([_histogram(each[0]) for each in model._predictors], float(model._baseline_prediction[0, 0]))
    raise CannotOpen(f"a {type(model).__name__} is neither linear, a network nor trees")


def _classic(tree: Any, value: Floats) -> Tree:
    threshold = single_precision_threshold(tree.threshold, is_strict=False)
    return Tree(tree.feature, threshold, tree.missing_go_to_left, tree.children_left, tree.children_right, value)


def _histogram(predictor: Any) -> Tree:
    nodes = predictor.nodes
    bits = np.unpackbits(predictor.raw_left_cat_bitsets.view(np.uint8), axis=1, bitorder="little")
    codes = {
        node: frozenset(np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist())
        for node in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool)).tolist()
    }
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
    right = nodes["right"].astype(int)
    return Tree(
        nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"], left, right, nodes["value"], codes
    )
