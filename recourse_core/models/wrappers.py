"""Seeing through scikit-learn's pipelines and wrappers to the estimators inside."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
THRESHOLDS = {"FixedThresholdClassifier", "TunedThresholdClassifierCV"}
SEARCHES = {"GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"}
# Each of these gives the probabilities of the estimator inside it.
WRAPPERS = {"Pipeline", "FrozenEstimator", *SEARCHES, *THRESHOLDS}

LOGISTIC = {"LogisticRegression", "LogisticRegressionCV"}
LINEAR = {*LOGISTIC, "LinearDiscriminantAnalysis", "LinearSVC", "Perceptron", "RidgeClassifier", "RidgeClassifierCV"}
TREES = {
    *("DecisionTreeClassifier", "ExtraTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"),
    *("GradientBoostingClassifier", "HistGradientBoostingClassifier"),
}
BOOSTERS = {"XGBClassifier", "XGBRFClassifier", "LGBMClassifier"}


def is_one_of(estimator: Any, names: Collection[str]) -> bool:
    """Whether it is a library's own class of such a name. A subclass may do anything, and so is not."""
    kind = type(estimator)
    return kind.__name__ in names and kind.__module__.partition(".")[0] in LIBRARIES


def _inside(model: Any) -> list[Any] | None:
    """The fitted steps of a pipeline, or the one estimator in a wrapper. None for anything else."""
    if isinstance(model, FrozenEstimator):
        return [model.estimator]
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return [getattr(model, "estimator_", model.estimator)]
    if isinstance(model, Pipeline):
        return [step for _, step in model.steps if step not in (None, "passthrough")] or ["passthrough"]
    return [model.best_estimator_] if hasattr(model, "best_estimator_") else None


def steps_of(model: Any) -> list[Any]:
    """The transformers in the order in which they act, and then the last estimator."""
    inside = _inside(model)
    return [model] if inside is None else [step for each in inside for step in steps_of(each)]


def wrappers_of(model: Any) -> list[Any]:
    """The pipelines and wrappers around the last estimator, outermost first."""
    inside = _inside(model)
    return [] if inside is None else [model, *wrappers_of(inside[-1])]


def has_only_known_wrappers(model: Any) -> bool:
    """Whether `steps_of` leaves nothing out."""
    inside = _inside(model)
    return inside is None or (is_one_of(model, WRAPPERS) and all(map(has_only_known_wrappers, inside)))


def branches_of(transformer: ColumnTransformer) -> Iterator[tuple[Any, list[int]]]:
    """Each transformer that gives features, in their order, with the positions of the columns that it reads."""
    positions = pd.Series(range(transformer.n_features_in_), getattr(transformer, "feature_names_in_", None))
    for _, step, columns in transformer.transformers_:
        picks = columns if isinstance(columns, slice) else np.atleast_1d(columns).tolist()
        keys = [picks.start, picks.stop] if isinstance(picks, slice) else picks
        picked = positions.loc[picks] if any(isinstance(key, str) for key in keys) else positions.iloc[picks]
        if step != "drop" and len(picked):
            yield step, picked.tolist()
