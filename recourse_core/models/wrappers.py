"""Seeing through scikit-learn's pipelines and wrappers to the estimators inside."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

LIBRARIES = ("sklearn", "imblearn", "xgboost", "lightgbm", "catboost", "interpret")
THRESHOLDS = {"FixedThresholdClassifier", "TunedThresholdClassifierCV"}
SEARCHES = {"GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"}
# Each of these gives the probabilities of the estimator inside it.
WRAPPERS = {"Pipeline", "FrozenEstimator", *SEARCHES, *THRESHOLDS}

LOGISTIC = {"LogisticRegression", "LogisticRegressionCV"}
LINEAR = {*LOGISTIC, "LinearDiscriminantAnalysis", "LinearSVC", "Perceptron", "RidgeClassifier", "RidgeClassifierCV"}
TREES = {
    *("DecisionTreeClassifier", "ExtraTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"),
    *("BalancedRandomForestClassifier", "GradientBoostingClassifier", "HistGradientBoostingClassifier"),
    *("AdaBoostClassifier", "RUSBoostClassifier", "BaggingClassifier", "BalancedBaggingClassifier"),
}
BOOSTERS = {"XGBClassifier", "XGBRFClassifier", "LGBMClassifier"}
CATBOOST = {"CatBoostClassifier", "CatBoostRegressor"}
EBMS = {"ExplainableBoostingClassifier", "ExplainableBoostingRegressor"}


def library_of(estimator: Any) -> str:
    """The package of its very class."""
    return type(estimator).__module__.partition(".")[0]


def is_one_of(estimator: Any, names: Collection[str]) -> bool:
    """Whether it is a library's own class of such a name. A subclass may do anything, and so is not."""
    return type(estimator).__name__ in names and library_of(estimator) in LIBRARIES


def is_kind_of(estimator: Any, names: Collection[str]) -> bool:
    """Whether it is of such a class, or of a subclass. Going by names spares importing scikit-learn."""
    return any(base.__name__ in names and base.__module__.startswith(LIBRARIES) for base in type(estimator).__mro__)


def _inside(model: Any) -> list[Any] | None:
    """The fitted steps of a pipeline, or the one estimator in a wrapper. None for anything else."""
    if is_kind_of(model, {"FrozenEstimator"}):
        return [model.estimator]
    if is_kind_of(model, THRESHOLDS):
        return [getattr(model, "estimator_", model.estimator)]
    if is_kind_of(model, {"Pipeline"}):
        # A sampler acts only while the pipeline is fitted.
        acting = [step for _, step in model.steps if not hasattr(step, "fit_resample")]
        return [step for step in acting if step not in (None, "passthrough")] or ["passthrough"]
    return [model.best_estimator_] if hasattr(model, "best_estimator_") else None


def steps_of(model: Any) -> list[Any]:
    """The transformers in the order in which they act, and then the last estimator."""
    inside = _inside(model)
    return [model] if inside is None else [step for each in inside for step in steps_of(each)]


def wrappers_of(model: Any) -> list[Any]:
    """The pipelines and wrappers around the last estimator, outermost first."""
    inside = _inside(model)
    return [] if inside is None else [model, *wrappers_of(inside[-1])]


def unknown_wrapper(model: Any) -> Any | None:
    """A pipeline or wrapper of the user's own class, which may do more than `steps_of` shows."""
    if (inside := _inside(model)) is None:
        return None
    if not is_one_of(model, WRAPPERS):
        return model
    return next((found for each in inside if (found := unknown_wrapper(each)) is not None), None)


def members_of(model: Any) -> list[Any]:
    """The models inside a calibrator or an ensemble that hands each of them the table as it came."""
    if is_one_of(model, {"CalibratedClassifierCV"}):
        return [fold.estimator for fold in model.calibrated_classifiers_]
    if is_one_of(model, {"VotingClassifier", "StackingClassifier", "VotingRegressor", "StackingRegressor"}):
        return list(model.estimators_)
    return [model.regressor_] if is_one_of(model, {"TransformedTargetRegressor"}) else []


def branches_of(transformer: Any) -> Iterator[tuple[Any, list[int]]]:
    """Each step of a ColumnTransformer that gives features, in their order, with the positions of its columns."""
    positions = pd.Series(range(transformer.n_features_in_), getattr(transformer, "feature_names_in_", None))
    for _, step, columns in transformer.transformers_:
        picks = columns if isinstance(columns, slice) else np.atleast_1d(columns).tolist()
        keys = [picks.start, picks.stop] if isinstance(picks, slice) else picks
        picked = positions.loc[picks] if any(isinstance(key, str) for key in keys) else positions.iloc[picks]
        if step != "drop" and len(picked):
            yield step, picked.tolist()
