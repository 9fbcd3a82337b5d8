"""scikit-learn's calibrators, as links behind the heads of the models that they calibrate."""

from dataclasses import replace
from typing import Any

import numpy as np

from recourse_core.models.adapter import Part
from recourse_core.models.features import CannotConvert
from recourse_core.models.links import LOGISTIC_LINK, Link
from recourse_core.models.wrappers import is_one_of, steps_of


def calibrated(fold: Any, parts: list[Part], weight: float) -> Part:
    """One fold of a CalibratedClassifierCV. `parts` are those of the fold's model."""
    if len(fold.classes) > 2:
        raise CannotConvert("its calibrator has three classes or more, which it calibrates one by one")
    if len(parts) > 1 or parts[0].link is not LOGISTIC_LINK:
        raise CannotConvert("its calibrator follows another calibrator, or a mean of models")
    return replace(parts[0], link=_link(fold), weight=weight)


def _link(fold: Any) -> Link:
    calibrator = fold.calibrators[0]
    # A calibrator reads the decision function where there is one, and the probability otherwise.
    reads_probability = not hasattr(fold.estimator, "decision_function")
    before = "sigmoid" if reads_probability else "identity"
    scale = 1.0 if reads_probability else _decision_scale(steps_of(fold.estimator)[-1])
    if fold.method == "sigmoid":
        return Link(before, -scale * float(calibrator.a_), -float(calibrator.b_), after="sigmoid")
    if fold.method == "isotonic":
        knots = np.asarray(calibrator.X_thresholds_, dtype=float)
        values = np.asarray(calibrator.y_thresholds_, dtype=float)
        if values[0] > values[-1]:
            return Link(before, -scale, 0.0, -knots[::-1], values[::-1])
        return Link(before, scale, 0.0, knots, values)
    if fold.method == "temperature":
        # It makes two logits of a decision function, the one the negative of the other.
        return Link(scale=float(calibrator.beta_) * (1.0 if reads_probability else 2 * scale), after="sigmoid")
    raise CannotConvert(f"its calibrator has the method {fold.method!r}")


def _decision_scale(last: Any) -> float:
    """The model's decision function, as a multiple of its log-odds."""
    if is_one_of(last, {"GradientBoostingClassifier"}) and last.loss == "exponential":
        return 0.5
    return 1 / last.get_params().get("sigmoid", 1.0) if is_one_of(last, {"LGBMClassifier"}) else 1.0
