"""scikit-learn's transformers: which input each output follows, in what shape, and where it breaks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing._data import BOUNDS_THRESHOLD

from recourse_core.models.convert import steps
from recourse_core.models.convert.functions import stage_after_function
from recourse_core.models.reader import columns_at
from recourse_core.models.structure import Amount, Effect, Shape, Stage
from recourse_core.models.wrappers import branches_of, steps_of

_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
_PROJECTIONS = {"PCA", "IncrementalPCA", "TruncatedSVD"}
_SELECTORS = (
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe"),
    *("GenericUnivariateSelect", "SelectFromModel", "SequentialFeatureSelector", "RFE", "RFECV"),
)


def stage_after(step: Any, stage: Stage) -> Stage | None:
    name = type(step).__name__
    if name == "ColumnTransformer":
        names = getattr(step, "feature_names_in_", None)
        branches = [
            steps.stage_after(inner, stage.picked(positions, partial(_picked, positions, names)))
            for inner, positions in branches_of(step)
        ]
        return _joined(step, stage, branches)
    if name == "FeatureUnion":
        inners = [inner for _, inner in step.transformer_list if inner != "drop"]
        return _joined(step, stage, [steps.stage_after(inner, stage) for inner in inners])
    if name == "FunctionTransformer":
        if step.func is None:
            return stage.then(step.transform)
        return stage.side_by_side(step.transform, [stage_after_function(step.func, step.kw_args or {}, stage)])
    if name in _ENCODERS:
        if any(stage.amounts):
            return stage.then(step.transform).doubted(f"its {name} takes a number as if it were a category")
        return stage.after(step.transform, [Effect(None)] * len(step.get_feature_names_out()), name)
    if name in _PROJECTIONS and stage.is_linear:
        return replace(stage.then(step.transform), amounts=[Amount(None)] * len(step.components_))
    effects = _EFFECTS[name](step) if name in _EFFECTS else None
    return None if effects is None else stage.after(step.transform, effects, f"its {name}")


def coded_columns(step: Any) -> list[int] | None:
    if type(step).__name__ == "ColumnTransformer":
        return [positions[at] for inner, positions in branches_of(step) for at in steps.coded_in(steps_of(inner))]
    if hasattr(step, "statistics_"):
        return None
    if hasattr(step, "categories_"):
        return list(range(step.n_features_in_))
    is_category = getattr(step, "is_categorical_", None)  # of a histogram booster
    return [] if is_category is None else np.flatnonzero(is_category).tolist()


def _picked(positions: list[int], names: Any, table: Any) -> Any:
    """By name where it can be, since the table may lack columns that the transformer drops."""
    is_named = names is not None and isinstance(table, pd.DataFrame)
    return table[list(names[positions])] if is_named else columns_at(table, positions)


def _joined(step: Any, stage: Stage, branches: list[Stage]) -> Stage:
    joined = stage.side_by_side(step.transform, branches)
    if not step.transformer_weights:
        return joined
    return replace(joined, amounts=[amount and replace(amount, is_copy=False) for amount in joined.amounts])


def _scaler(step: Any) -> list[Effect]:
    if not getattr(step, "clip", False):
        return [Effect(at) for at in range(step.n_features_in_)]
    if hasattr(step, "max_abs_"):
        return [Effect(at, kinks=(-scale, scale)) for at, scale in enumerate(step.scale_)]
    limits = (np.array(step.feature_range)[:, None] - step.min_) / step.scale_
    return [Effect(at, kinks=own) for at, own in enumerate(limits.T)]


def _selector(step: Any) -> list[Effect]:
    return [Effect.copy_of(at) for at in step.get_support(indices=True)]


def _imputer(step: Any) -> list[Effect]:
    # A stand-in for a missing value, such as -1, takes that one value out of the number's line.
    stand_ins = _stand_ins(step)
    # A column that had no value in training is dropped.
    kept = [at for at, fill in enumerate(step.statistics_) if not pd.isna(fill)]
    effects = [Effect(at, jumps=stand_ins, is_copy=not stand_ins) for at in kept]
    return effects + ([] if step.indicator_ is None else _indicator(step.indicator_))


def _indicator(step: Any) -> list[Effect]:
    stand_ins = _stand_ins(step)
    return [Effect(at, Shape.FLAT, stand_ins) if stand_ins else Effect(None) for at in step.features_]


def _stand_ins(step: Any) -> list[float]:
    is_number = not isinstance(step.missing_values, str) and not pd.isna(step.missing_values)
    return [float(step.missing_values)] if is_number else []


def _bins(step: Any) -> list[Effect] | None:
    if step.dtype is np.float32:
        return None  # it rounds each value before it compares, which moves the edges
    effects = []
    for at, edges in enumerate(step.bin_edges_):
        outputs = 1 if step.encode == "ordinal" else len(edges) - 1
        effects += [Effect(at, Shape.FLAT, edges[1:-1])] * outputs
    return effects


def _binarizer(step: Any) -> list[Effect]:
    return [Effect(at, Shape.FLAT, [step.threshold]) for at in range(step.n_features_in_)]


def _splines(step: Any) -> list[Effect] | None:
    if step.extrapolation == "periodic":
        return None
    outputs = step.n_features_out_ // step.n_features_in_
    shape = Shape.SMOOTH if step.degree else Shape.FLAT
    return [effect for at, spline in enumerate(step.bsplines_) for effect in [Effect(at, shape, spline.t)] * outputs]


def _quantiles(step: Any) -> list[Effect]:
    effects = []
    for at, quantiles in enumerate(step.quantiles_.T):
        values, counts = np.unique(quantiles, return_counts=True)
        # A value that several quantiles share gets the middle of their ranks, so the output jumps on both sides of it.
        jumps = [values[0], *values[counts > 1], values[-1]]
        if step.output_distribution == "uniform":
            effects.append(Effect(at, Shape.STRAIGHT, jumps, values))
        else:
            # The normal output is clipped close to both ends, by value and by rank.
            jumps += [values[0] + BOUNDS_THRESHOLD, values[-1] - BOUNDS_THRESHOLD]
            clipped = np.interp([BOUNDS_THRESHOLD, 1 - BOUNDS_THRESHOLD], step.references_, quantiles)
            effects.append(Effect(at, Shape.MONOTONE, jumps, np.append(values, clipped)))
    return effects


def _power(step: Any) -> list[Effect]:
    # Box-Cox ends at 0, and Yeo-Johnson changes its formula there.
    return [Effect(at, Shape.MONOTONE, [0.0]) for at in range(step.n_features_in_)]


def _polynomial(step: Any) -> list[Effect] | None:
    effects = []
    for powers in step.powers_:
        sources = np.flatnonzero(powers).tolist()
        if len(sources) > 1:
            return None
        if not sources:
            effects.append(Effect(None))
        else:
            effects.append(Effect(sources[0]) if powers.sum() == 1 else Effect(sources[0], Shape.MONOTONE, kinks=[0.0]))
    return effects


# Each gives None where its step's settings make it another transform.
_EFFECTS: dict[str, Callable[[Any], list[Effect] | None]] = {
    **dict.fromkeys(("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"), _scaler),
    **dict.fromkeys(_SELECTORS, _selector),
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    "KBinsDiscretizer": _bins,
    "Binarizer": _binarizer,
    "SplineTransformer": _splines,
    "QuantileTransformer": _quantiles,
    "PowerTransformer": _power,
    "PolynomialFeatures": _polynomial,
}
