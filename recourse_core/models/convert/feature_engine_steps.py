"""feature-engine's transformers, which change some columns of a DataFrame by name and hand the others on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from recourse_core.models.convert import steps
from recourse_core.models.structure import Effect, Shape, Stage
from recourse_core.models.trees import single_precision_threshold

_IMPUTERS = {
    "MeanMedianImputer",
    "ArbitraryNumberImputer",
    "CategoricalImputer",
    "EndTailImputer",
    "AddMissingIndicator",
}
_ENCODERS = {
    *("CountFrequencyEncoder", "DecisionTreeEncoder", "MeanEncoder", "OneHotEncoder", "OrdinalEncoder"),
    *("RareLabelEncoder", "StringSimilarityEncoder", "WoEEncoder", "MatchCategories"),
}


def stage_after(step: Any, stage: Stage) -> Stage | None:
    name = type(step).__name__
    inputs = {column: at for at, column in enumerate(step.feature_names_in_)}
    if name == "SklearnTransformerWrapper":
        return _after_wrapper(step, stage, inputs)
    # A column that keeps its name is a copy, unless it is named here. A new one depends on a level or on a gap.
    changed: dict[Any, Effect] = {}
    if name in _ENCODERS:
        if any(stage.amounts[inputs[column]] for column in step.variables_):
            return stage.then(step.transform).doubted(f"its {name} takes a number as if it were a category")
    elif name in _EFFECTS:
        changed = {column: replace(_EFFECTS[name](step, column), source=inputs[column]) for column in step.variables_}
        if getattr(step, "add_indicators", False):
            flags = {column: Effect(effect.source, Shape.FLAT, effect.kinks) for column, effect in changed.items()}
            changed |= {f"{column}_{side}": flag for column, flag in flags.items() for side in ("left", "right")}
    elif name not in _IMPUTERS and not type(step).__module__.startswith("feature_engine.selection."):
        return None
    effects = [
        changed.get(column) or Effect(inputs.get(column), is_copy=True) for column in step.get_feature_names_out()
    ]
    return stage.after(step.transform, effects, f"its {name}")


def coded_columns(step: Any) -> list[int] | None:
    name = type(step).__name__
    if name in _IMPUTERS:
        return None
    return [step.feature_names_in_.index(column) for column in step.variables_] if name in _ENCODERS else []


def _after_wrapper(step: Any, stage: Stage, inputs: dict[Any, int]) -> Stage:
    """It applies a transformer of scikit-learn to some columns."""
    inner = steps.stage_after(step.transformer_, stage.picked([inputs[column] for column in step.variables_]))
    is_in_place = type(step.transformer_).__name__ not in ("OneHotEncoder", "PolynomialFeatures")
    made = list(step.transformer_.get_feature_names_out(step.variables_))
    outputs = step.get_feature_names_out()
    if is_in_place and not set(made) <= set(outputs):
        made = step.variables_
    branches = [
        inner.picked([made.index(column)]) if column in made else stage.picked([inputs[column]]) for column in outputs
    ]
    return stage.side_by_side(step.transform, branches)


def _bins(step: Any, column: Any) -> Effect:
    edges = step.binner_dict_[column]
    if hasattr(edges, "best_estimator_"):
        tree = edges.best_estimator_.tree_
        edges = single_precision_threshold(tree.threshold[tree.feature >= 0], is_strict=False)
    return Effect(None, Shape.FLAT, np.array(edges, dtype=float))


def _caps(step: Any, column: Any) -> Effect:
    return Effect(
        None, kinks=[caps[column] for caps in (step.left_tail_caps_, step.right_tail_caps_) if column in caps]
    )


def _monotone(step: Any, column: Any) -> Effect:
    """A logarithm or a power, which ends or changes its course at 0, after any constant has been added."""
    constant = getattr(step, "C_", 0.0)
    return Effect(None, Shape.MONOTONE, [-(constant[column] if isinstance(constant, dict) else constant)])


_DISCRETISERS = ("EqualFrequency", "EqualWidth", "GeometricWidth", "Arbitrary", "DecisionTree")
_CURVES = ("Log", "LogCp", "Power", "Reciprocal", "BoxCox", "YeoJohnson", "ArcSinh")
_EFFECTS: dict[str, Callable[[Any, Any], Effect]] = {
    **{f"{kind}Discretiser": _bins for kind in _DISCRETISERS},
    **{f"{kind}Transformer": _monotone for kind in _CURVES},
    **dict.fromkeys(("Winsorizer", "ArbitraryOutlierCapper"), _caps),
    "MeanNormalizationScaler": lambda step, column: Effect(None),
}
