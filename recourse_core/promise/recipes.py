"""Fitting a scikit-learn style model again, the way that its owner fitted it.

`sklearn.base.clone` alone is not that: it keeps frozen parts as they are, and forgets what was passed to `fit`.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from recourse_core.arrays import Ints
from recourse_core.models.adapter import FitData
from recourse_core.promise.boosters import adjusted, fit_options, stopped_early, validation_options

# A fitted model does not record how many rows its owner held out, so these are the usual choices.
VALIDATION_SHARE = 0.2
CALIBRATION_SHARE = 0.25


def _split(data: FitData, share: float, has_classes: bool) -> tuple[FitData, FitData]:
    """The rows to fit on, and `share` of them held out."""
    can_stratify = has_classes and np.unique(data.targets, return_counts=True)[1].min() > 1
    rest, held_out = train_test_split(
        np.arange(len(data.targets)),
        test_size=share,
        random_state=data.seed,
        stratify=data.targets if can_stratify else None,
    )
    return _taken(data, rest), _taken(data, held_out)


def _taken(data: FitData, rows: Ints) -> FitData:
    weights = None if data.weights is None else data.weights[rows]
    return FitData(_safe_indexing(data.features, rows), data.targets[rows], weights, data.seed)


def refitted(model: Any, data: FitData) -> Any:
    """A new model with the recipe of `model`, which is left as it is."""
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(refitted(model.estimator, data))
    if not _is_fitted_in_stages(model):
        return _fit(_unfitted(model, data.seed), data, fit_options(model))
    if isinstance(model, Pipeline):
        return _refitted_pipeline(model, data)
    if stopped_early(model):
        rest, validation = _split(data, VALIDATION_SHARE, has_classes=hasattr(model, "predict_proba"))
        options = validation_options(model, validation.features, validation.targets, validation.weights)
        return _fit(_unfitted(model, data.seed), rest, fit_options(model) | options)
    return _refitted_wrapper(model, data)


def _is_fitted_in_stages(model: Any) -> bool:
    """Whether one call of `fit` on a clone would not repeat what was done."""
    if isinstance(model, FrozenEstimator):
        return True
    if isinstance(model, Pipeline):
        return _is_fitted_in_stages(model.steps[-1][1])
    return stopped_early(model) or _wraps_fitted_model(model)


def _wraps_fitted_model(model: Any) -> bool:
    inner = getattr(model, "estimator", None)
    is_prefit = isinstance(cv := getattr(model, "cv", None), str) and cv == "prefit"
    return inner is not None and (is_prefit or isinstance(inner, FrozenEstimator))


def _refitted_pipeline(model: Pipeline, data: FitData) -> Pipeline:
    *preprocessing, (name, _) = _unfitted(model, data.seed).steps
    for _, step in preprocessing:
        if hasattr(step, "fit_resample"):
            features, labels = step.fit_resample(data.features, data.targets)
            data = replace(data, features=features, targets=np.asarray(labels))
        elif step not in (None, "passthrough"):
            data = replace(data, features=step.fit_transform(data.features, data.targets))
    last = refitted(model.steps[-1][1], data)
    return type(model)([*preprocessing, (name, last)])


def _refitted_wrapper(model: Any, data: FitData) -> Any:
    """A calibrator or a tuned threshold learns from rows that the model inside it has not seen."""
    inner_data = wrapper_data = data
    if isinstance(model, CalibratedClassifierCV | TunedThresholdClassifierCV):
        inner_data, wrapper_data = _split(data, CALIBRATION_SHARE, has_classes=True)
    wrapper = _unfitted(model, data.seed)
    wrapper.estimator = refitted(model.estimator, inner_data)
    return _fit(wrapper, wrapper_data, {})


def _unfitted(model: Any, seed: int) -> Any:
    """A clone with no frozen part, a new seed, and one thread, since each worker has one core."""
    fresh = clone(_thawed(model, seed))
    wanted = {"random_state": seed, "n_jobs": 1}
    names = {key: key.rpartition("__")[2] for key in fresh.get_params()}
    return fresh.set_params(**{key: wanted[name] for key, name in names.items() if name in wanted})


def _thawed(value: Any, seed: int) -> Any:
    """A shallow copy of a model or parameter, with each frozen model at any depth replaced by the one inside it."""
    if isinstance(value, FrozenEstimator):
        return _thawed(value.estimator, seed)
    if type(value) in (list, tuple):
        return type(value)(_thawed(each, seed) for each in value)
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return value
    if (booster := adjusted(value, seed)) is not None:
        return booster
    thawed = copy.copy(value)
    for name, parameter in value.get_params(deep=False).items():
        if name in vars(thawed):
            setattr(thawed, name, _thawed(parameter, seed))
    if isinstance(cv := getattr(value, "cv", None), str) and cv == "prefit" and hasattr(value, "estimators"):
        thawed.cv = None  # a stack of models that were fitted beforehand
    return thawed


def _fit(model: Any, data: FitData, options: dict[str, Any]) -> Any:
    if data.weights is not None:
        options = options | {_weight_argument(model): data.weights}
    model.fit(data.features, data.targets, **options)
    return model


def _weight_argument(model: Any) -> str:
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    is_search = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return _weight_argument(model.estimator) if is_search else "sample_weight"
