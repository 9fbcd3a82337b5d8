"""Reading scikit-learn's trees, forests and boosters."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree

from recourse_core.arrays import Floats
from recourse_core.models.features import CannotConvert
from recourse_core.models.trees import Tree, Trees, single_precision_threshold
from recourse_core.models.wrappers import is_one_of, steps_of

_FORESTS = (
    *(BaseDecisionTree, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier),
    *(ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor),
)
HISTOGRAM_BOOSTERS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)


def sklearn_trees(model: Any) -> list[Trees]:
    """One head, or one for each of three classes or more."""
    if isinstance(model, _FORESTS):
        return _forest(model)
    if isinstance(model, ensemble.AdaBoostClassifier):
        return [_adaboost(model)]
    if isinstance(model, ensemble.BaggingClassifier):
        return [_bagging(model)]
    if isinstance(model, ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor):
        if model.init not in (None, "zero"):
            raise CannotConvert(f"its {type(model).__name__} starts from another model's scores")
        # Under the exponential loss, the trees add up to half the log-odds.
        scale = 2.0 if model.loss == "exponential" else 1.0
        biases = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
        rate = scale * model.learning_rate
        return [
            Trees.of([_classic(each.tree_, rate * each.tree_.value[:, 0, 0]) for each in trees], scale * float(bias))
            for trees, bias in zip(model.estimators_.T, biases, strict=True)
        ]
    if isinstance(model, HISTOGRAM_BOOSTERS):
        return [
            Trees.of([_histogram(each[at]) for each in model._predictors], float(bias))
            for at, bias in enumerate(model._baseline_prediction[0])
        ]
    raise CannotConvert(f"its last step, {type(model).__name__}, is not a kind of model that can be converted")


def _forest(model: Any) -> list[Trees]:
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    outputs = trees[0].value.shape[2]
    return [
        Trees.of([_classic(tree, tree.value[:, 0, at] / len(trees)) for tree in trees], 0.0, is_classifier(model))
        for at in ([1] if outputs == 2 else range(outputs))
    ]


def _member_trees(model: Any) -> list[Any]:
    """The members of an ensemble that takes any classifier. imbalanced-learn puts a sampler before each."""
    name = type(model).__name__
    if len(model.classes_) != 2:
        raise CannotConvert(f"its {name} has more than two classes")
    members = [steps_of(member) for member in model.estimators_]
    if not all(is_one_of(first, {"DecisionTreeClassifier", "ExtraTreeClassifier"}) for first, *_ in members):
        raise CannotConvert(f"the members of its {name} are not single trees")
    return [tree for tree, *_ in members]


def _adaboost(model: Any) -> Trees:
    """Each tree votes +1 or -1, and the log-odds are twice the weighted mean of the votes."""
    members = _member_trees(model)
    weights = 2 * model.estimator_weights_[: len(members)] / model.estimator_weights_.sum()
    trees = []
    for member, weight in zip(members, weights, strict=True):
        labels = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        trees.append(_classic(member.tree_, np.where(labels == model.classes_[1], weight, -weight)))
    return Trees.of(trees)


def _bagging(model: Any) -> Trees:
    """Like a forest, but each tree reads its own draw of the features, and may have seen only one class."""
    members = _member_trees(model)
    trees = []
    for member, features in zip(members, model.estimators_features_, strict=True):
        second_class = member.tree_.value[:, 0, member.classes_ == 1].sum(axis=1)
        tree = _classic(member.tree_, second_class / len(members))
        trees.append(replace(tree, feature=features[np.maximum(tree.feature, 0)]))
    return Trees.of(trees, sums_scores=True)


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
