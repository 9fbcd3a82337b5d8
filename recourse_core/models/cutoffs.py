"""Where the `predict` of a scikit-learn style classifier turns from one class to the other."""

from dataclasses import replace
from typing import Any

import numpy as np

from recourse_core.models.adapter import Cutoff
from recourse_core.models.scorer import sigmoid
from recourse_core.models.wrappers import BOOSTERS, LINEAR, LOGISTIC, THRESHOLDS, TREES, WRAPPERS, is_one_of

# These predict their likeliest class. SVC does not: its probabilities come from a second fit.
_PREDICT_LIKELIEST = {
    *LINEAR,
    *TREES,
    *BOOSTERS,
    *("CalibratedClassifierCV", "VotingClassifier"),
    *("BernoulliNB", "CategoricalNB", "GaussianNB", "MultinomialNB", "QuadraticDiscriminantAnalysis"),
    *("KNeighborsClassifier", "MLPClassifier", "SGDClassifier", "ExplainableBoostingClassifier"),
}
# Past this, the sigmoid of a decision function is too flat to hold a threshold.
_FLAT = 12


def cutoff_of(model: Any, wrappers: list[Any], last: Any) -> Cutoff | None:
    """`last` is the estimator inside `wrappers`, which are outermost first. None for a model without `predict`."""
    if not hasattr(model, "predict"):
        return None
    # The outermost threshold decides, since it asks what is inside it only for scores.
    deciding = next((each for each in wrappers if is_one_of(each, THRESHOLDS)), None)
    cutoff = _of_estimator(last) if deciding is None else _of_wrapper(deciding, last)
    is_replaced = any("predict" in getattr(each, "__dict__", ()) for each in (*wrappers, last))
    if is_replaced or not all(is_one_of(each, WRAPPERS) for each in wrappers):
        return replace(cutoff, is_certain=False)
    return cutoff


def _of_estimator(last: Any) -> Cutoff:
    if is_one_of(last, {"CatBoostClassifier"}):
        return Cutoff(last.get_probability_threshold())
    if is_one_of(last, {"StackingClassifier"}):
        return Cutoff(is_certain=is_one_of(last.final_estimator_, _PREDICT_LIKELIEST))
    if is_one_of(last, {"SVC", "NuSVC"}):
        return Cutoff(second_wins_ties=True, is_certain=len(last.classes_) == 2 and not hasattr(last, "predict_proba"))
    return Cutoff(is_certain=is_one_of(last, _PREDICT_LIKELIEST))


def _of_wrapper(wrapper: Any, last: Any) -> Cutoff:
    if hasattr(wrapper, "best_threshold_"):
        threshold = wrapper.best_threshold_
        # The tuner takes its positive label from its scorer.
        positive = wrapper._curve_scorer._get_pos_label()
    else:
        threshold = wrapper.threshold
        positive = wrapper.pos_label
    is_second = positive is None or bool(positive == wrapper.classes_[1])
    has_probabilities = hasattr(wrapper, "predict_proba")
    is_certain = True
    if isinstance(threshold, str):
        threshold = 0.5
        is_certain = wrapper.response_method != "decision_function" or _is_sigmoid(last)
    elif wrapper.response_method == "decision_function" or not has_probabilities:
        is_certain = _is_sigmoid(last) and abs(threshold) < _FLAT
        threshold = sigmoid(np.array(threshold, dtype=float))
    return Cutoff(float(threshold if is_second else 1 - threshold), is_second, is_certain)


def _is_sigmoid(last: Any) -> bool:
    """Whether its score is the sigmoid of its decision function."""
    return is_one_of(last, {*LOGISTIC, "HistGradientBoostingClassifier"}) or not hasattr(last, "predict_proba")
