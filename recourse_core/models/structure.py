"""Whether a pipeline is, by its structure, what probing takes it for: affine in each number, and a table of levels.

Agreement on some rows cannot show that, since a step may treat a narrow range of values in its own way. So the steps
are followed in order, keeping track of which features are amounts. The others depend only on one column's level, or
on whether it is missing.
"""

from typing import Any

import numpy as np
import pandas as pd

from recourse_core.models.wrappers import (
    BOOSTERS,
    LINEAR,
    TREES,
    branches_of,
    has_only_known_wrappers,
    is_one_of,
    steps_of,
)

_SCALERS = {"StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"}
_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
_PROJECTIONS = {"PCA", "IncrementalPCA", "TruncatedSVD"}
_SELECTORS = {
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe"),
    *("GenericUnivariateSelect", "SelectFromModel", "SequentialFeatureSelector", "RFE", "RFECV"),
}


class _Unknown(Exception):
    """A step may be neither affine nor by level."""


def is_translated(model: Any, is_amount: list[bool]) -> bool:
    """`is_amount` says which of the model's columns are numbers, and not categories."""
    if not has_only_known_wrappers(model):
        return False
    *steps, last = steps_of(model)
    try:
        for step in steps:
            is_amount = _after(step, is_amount)
    except _Unknown:
        return False
    return _is_known_head(last, is_amount, any(map(_may_be_sparse, steps)))


def _may_be_sparse(step: Any) -> bool:
    return getattr(step, "sparse_output_", False) or is_one_of(step, {"FeatureUnion"})


def _is_known_head(last: Any, is_amount: list[bool], may_be_sparse: bool) -> bool:
    if "predict_proba" in getattr(last, "__dict__", ()):
        return False
    if is_one_of(last, {"HistGradientBoostingClassifier"}) and last.is_categorical_ is not None:
        return not np.array(is_amount)[last.is_categorical_].any()
    if is_one_of(last, {"XGBClassifier", "XGBRFClassifier"}):
        # XGBoost takes one value of a number as missing: its `missing`, or a zero that a sparse matrix leaves out.
        return not any(is_amount) or (pd.isna(last.missing) and not may_be_sparse)
    if is_one_of(last, {"SGDClassifier"}):
        return last.loss != "modified_huber"
    if is_one_of(last, {"SVC", "NuSVC"}):
        return not hasattr(last, "predict_proba")
    return is_one_of(last, {*LINEAR, *TREES, *BOOSTERS, "MLPClassifier"})


def _after(step: Any, is_amount: list[bool]) -> list[bool]:
    """Which of the step's outputs are amounts, given which of its inputs are."""
    if step == "passthrough" or (is_one_of(step, {"FunctionTransformer"}) and step.func is None):
        return is_amount
    if is_one_of(step, _SCALERS) and not getattr(step, "clip", False):
        return is_amount
    if is_one_of(step, _ENCODERS) and not any(is_amount):
        return [False] * len(step.get_feature_names_out())
    if is_one_of(step, {"SimpleImputer", "MissingIndicator"}):
        return _after_imputer(step, is_amount)
    if is_one_of(step, _SELECTORS):
        return [is_amount[at] for at in step.get_support(indices=True)]
    if is_one_of(step, _PROJECTIONS):
        # A mix of categories is no level of one column, so no encoder may follow.
        return [True] * len(step.components_)
    if is_one_of(step, {"ColumnTransformer"}):
        branches = [(inner, [is_amount[at] for at in positions]) for inner, positions in branches_of(step)]
    elif is_one_of(step, {"FeatureUnion"}):
        branches = [(inner, is_amount) for _, inner in step.transformer_list if inner != "drop"]
    else:
        raise _Unknown
    return [amount for inner, inputs in branches for amount in _after_branch(inner, inputs)]


def _after_branch(branch: Any, is_amount: list[bool]) -> list[bool]:
    if not has_only_known_wrappers(branch):
        raise _Unknown
    for step in steps_of(branch):
        is_amount = _after(step, is_amount)
    return is_amount


def _after_imputer(step: Any, is_amount: list[bool]) -> list[bool]:
    # A stand-in for a missing value, such as -1, breaks the line of a number at that value.
    if any(is_amount) and not pd.isna(step.missing_values):
        raise _Unknown
    kept = []
    if hasattr(step, "statistics_"):
        # A column that had no value in training is dropped.
        kept = [amount for amount, fill in zip(is_amount, step.statistics_, strict=True) if not pd.isna(fill)]
    return kept + [False] * (len(step.get_feature_names_out()) - len(kept))
