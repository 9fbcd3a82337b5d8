"""scikit-learn's last steps: linear models, networks and trees, for classes or for amounts."""

from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from recourse_core.models.adapter import Head, Part
from recourse_core.models.convert.sklearn_trees import HISTOGRAM_BOOSTERS, sklearn_trees
from recourse_core.models.features import CannotConvert, as_matrix
from recourse_core.models.links import IDENTITY_LINK, LOG_LINK, LOGISTIC_LINK, Link
from recourse_core.models.network import Dense
from recourse_core.models.structure import Effect, Stage
from recourse_core.models.wrappers import LINEAR, TREES, is_one_of

_REGRESSORS = {
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LassoLars", "Lars"),
    *("BayesianRidge", "ARDRegression", "HuberRegressor", "QuantileRegressor", "SGDRegressor", "LinearSVR"),
    *("PoissonRegressor", "GammaRegressor", "TweedieRegressor", "MLPRegressor"),
    *("DecisionTreeRegressor", "ExtraTreeRegressor", "RandomForestRegressor", "ExtraTreesRegressor"),
    *("GradientBoostingRegressor", "HistGradientBoostingRegressor"),
}


def sklearn_part(last: Any, table: Stage) -> Part:
    if isinstance(last, HISTOGRAM_BOOSTERS) and last._preprocessor is not None:
        table = _with_categories_first(last, table)
    doubt = None if _is_known(last) else f"its last step, {type(last).__name__}, is not a known model"
    return Part(table, _heads(last), _link(last), doubt=doubt)


def _with_categories_first(booster: Any, table: Stage) -> Stage:
    """A histogram booster encodes its categories, and moves them in front of its numbers."""
    transform = booster._preprocessor.transform
    categories = np.flatnonzero(booster.is_categorical_).tolist()
    if not table.doubt and any(table.amounts[at] for at in categories):
        return table.then(transform).doubted(f"its {type(booster).__name__} takes a number as if it were a category")
    numbers = [Effect.copy_of(at) for at in np.flatnonzero(~booster.is_categorical_).tolist()]
    return table.after(transform, [Effect(None)] * len(categories) + numbers, type(booster).__name__)


def _heads(last: Any) -> list[Head]:
    if isinstance(last, MLPClassifier | MLPRegressor):
        if last.activation == "identity":
            raise CannotConvert(f"its {type(last).__name__} has no activation")
        *weights, last_weights = last.coefs_
        *biases, last_biases = last.intercepts_
        return [
            Dense([*weights, last_weights[:, [at]]], [*biases, last_biases[[at]]], last.activation)
            for at in range(len(last_biases))
        ]
    if hasattr(last, "coef_"):
        rows = np.atleast_2d(as_matrix(last.coef_))
        intercepts = np.broadcast_to(np.ravel(last.intercept_), len(rows))
        return [Dense([row[:, None]], [np.array([bias])]) for row, bias in zip(rows, intercepts, strict=True)]
    return [*sklearn_trees(last)]


def _link(last: Any) -> Link:
    if hasattr(last, "classes_"):
        return LOGISTIC_LINK
    loss = getattr(last, "_base_loss", None) or getattr(last, "_loss", None)
    is_log = type(getattr(loss, "link", None)).__name__ == "LogLink" or getattr(last, "out_activation_", None) == "exp"
    return LOG_LINK if is_log else IDENTITY_LINK


def _is_known(last: Any) -> bool:
    """Whether the library's code shows that it computes what its weights or trees say."""
    is_binary = len(getattr(last, "classes_", ())) == 2
    if is_one_of(last, {"SGDClassifier"}):
        return last.loss != "modified_huber" and is_binary
    if is_one_of(last, {"SVC", "NuSVC"}):
        return not hasattr(last, "predict_proba") and is_binary
    return is_one_of(last, {*LINEAR, *TREES, *_REGRESSORS, "MLPClassifier"})
