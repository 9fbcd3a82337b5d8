"""InterpretML's explainable boosting machines: additive without interactions, and trees with them."""

import copy
from typing import Any

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.models.adapter import Head, Part
from recourse_core.models.features import CannotConvert, as_matrix
from recourse_core.models.links import IDENTITY_LINK, LOG_LINK, LOGISTIC_LINK
from recourse_core.models.network import Dense
from recourse_core.models.reader import columns_at
from recourse_core.models.structure import Effect, Shape, Stage
from recourse_core.models.tree_building import by_bin, flattened, with_missing
from recourse_core.models.trees import Trees

_LINKS = {"logit": LOGISTIC_LINK, "mlogit": LOGISTIC_LINK, "identity": IDENTITY_LINK, "log": LOG_LINK}


def ebm_part(model: Any, table: Stage) -> Part:
    if model.link_ not in _LINKS:
        raise CannotConvert(f"its EBM has the link {model.link_!r}")
    intercepts = np.ravel(model.intercept_)
    heads: list[Head]
    if all(len(term) == 1 for term in model.term_features_):
        # Its own scores are the features: one for each term, and for each class if there are three or more.
        effects = [_bins_of(model, feature) for (feature,) in model.term_features_ for _ in intercepts]
        stage = table.after(lambda rows: model.eval_terms(rows).reshape(rows.shape[0], -1), effects, "its EBM")
        of_class = np.tile(np.eye(len(intercepts)), (len(model.term_features_), 1))
        heads = [Dense([of_class[:, [at]]], [intercepts[[at]]]) for at in range(len(intercepts))]
    else:
        stage = _numbers_and_codes(model, table)
        heads = [_trees(model, at, intercept) for at, intercept in enumerate(intercepts)]
    return Part(stage, heads, _LINKS[model.link_])


def _is_number(model: Any, feature: int) -> bool:
    return model.feature_types_in_[feature] == "continuous"


def _bins_of(model: Any, feature: int) -> Effect:
    bins = model.bins_[feature][0]
    if _is_number(model, feature):
        return Effect(feature, Shape.FLAT, bins)
    # An EBM takes a number with two values as a category, and names its levels in text.
    return Effect(feature, Shape.FLAT, [float(level) for level in bins if _is_float(level)])


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _numbers_and_codes(model: Any, table: Stage) -> Stage:
    """Each number as it is, and each category as the position of its bin."""
    used = {feature for term in model.term_features_ for feature in term}
    numbers = [feature for feature in sorted(used) if _is_number(model, feature)]
    categories = [feature for feature in sorted(used) if not _is_number(model, feature)]
    if any(len(model.bins_[feature]) > 1 for feature in categories):
        raise CannotConvert("its EBM groups a category's levels in one way alone, and in another in pairs")
    # A copy whose score for each bin is that bin's position does the looking up, by the library's own rules.
    coder = copy.copy(model)
    coder.intercept_ = np.zeros(1)
    coder.term_features_ = [(feature,) for feature in categories]
    coder.term_scores_ = [np.arange(max(model.bins_[feature][0].values()) + 2.0) for feature in categories]

    def read(rows: Any) -> Floats:
        features = np.zeros((rows.shape[0], len(model.feature_types_in_)))
        if numbers:
            features[:, numbers] = as_matrix(columns_at(rows, numbers))
        if categories:
            features[:, categories] = coder.eval_terms(rows)
        return features

    effects = [Effect(None)] * len(model.feature_types_in_)
    for feature in used:
        effects[feature] = Effect.copy_of(feature) if feature in numbers else _bins_of(model, feature)
    return table.after(read, effects, "its EBM")


def _trees(model: Any, output: int, intercept: float) -> Trees:
    """A tree for each term."""
    trees = []
    for term, scores in zip(model.term_features_, model.term_scores_, strict=True):
        own = scores if scores.ndim == len(term) else scores[..., output]
        trees.append(flattened(_tree(model, term, len(term), own)))
    return Trees.of(trees, float(intercept))


def _tree(model: Any, features: tuple[int, ...], order: int, scores: Floats) -> Any:
    """`scores` has an axis for each feature: its first entry is for a missing value, and its last for an unseen one."""
    if not features:
        return float(scores)
    feature = features[0]
    outcomes = [_tree(model, features[1:], order, each) for each in scores]
    if not _is_number(model, feature):
        return by_bin(feature, (np.arange(len(outcomes) - 1) + 0.5).tolist(), outcomes)
    # Pairs have coarser bins than single terms. A bin starts at its cut, where a split's left side ends at one.
    levels = model.bins_[feature]
    cuts = np.nextafter(levels[min(order, len(levels)) - 1], -np.inf).tolist()
    return with_missing(feature, by_bin(feature, cuts, outcomes[1:-1]), outcomes[0])
