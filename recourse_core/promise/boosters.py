"""What a boosting library was told in `fit`, or chose by itself, read back from the fitted model."""

import copy
from importlib import import_module
from typing import Any

import numpy as np

from recourse_core.arrays import Floats

# Where training reached its last round before the patience ran out, the model does not show the patience.
LEAST_PATIENCE = 10
_CATBOOST_SYNONYMS = ("random_state", "verbose", "verbose_eval", "silent", "logging_level")


def _library(model: Any) -> str | None:
    packages = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    return next((name for name in ("lightgbm", "xgboost", "catboost") if name in packages), None)


def stopped_early(model: Any) -> bool:
    """Whether the model chose its number of trees on validation rows."""
    match _library(model):
        case "lightgbm":
            return model.__sklearn_is_fitted__() and model.best_iteration_ > 0
        case "xgboost":
            return hasattr(model, "best_iteration")
        case "catboost":
            return model.is_fitted() and _catboost_stopped_early(model)
    return False


def _catboost_stopped_early(model: Any) -> bool:
    settings = model.get_all_params()
    return model.get_best_iteration() is not None and bool(settings.get("use_best_model") or settings.get("od_wait"))


def adjusted(model: Any, seed: int) -> Any | None:
    """A copy of a booster whose clones behave as it did. None for any other model."""
    if hasattr(model, "do_early_stopping_"):
        # scikit-learn's "auto" goes by the number of rows, and refits have fewer.
        return copy.copy(model).set_params(early_stopping=model.do_early_stopping_)
    match _library(model):
        case "lightgbm":
            return type(model)(**model.get_params() | {"verbose": -1})
        case "xgboost":
            callbacks = [_reset(callback) for callback in model.callbacks or ()]
            return type(model)(**model.get_params() | {"callbacks": callbacks or None})
        case "catboost":
            return _catboost_recipe(model, seed)
    return None


def _reset(callback: Any) -> Any:
    """XGBoost's early stopping remembers the best score of the fit that it served."""
    if not isinstance(callback, import_module("xgboost.callback").EarlyStopping):
        return callback
    return type(callback)(
        rounds=callback.rounds,
        metric_name=callback.metric_name,
        maximize=callback.maximize,
        save_best=callback.save_best,
        min_delta=callback._min_delta,
    )


def _catboost_recipe(model: Any, seed: int) -> Any:
    params = {name: value for name, value in model.get_params().items() if name not in _CATBOOST_SYNONYMS}
    if model.is_fitted() and (categories := model.get_cat_feature_indices()):
        params["cat_features"] = categories  # they may have been passed to `fit`
    # scikit-learn's clone rejects a list that the constructor copies, and accepts a tuple.
    params = {name: tuple(value) if name == "cat_features" else value for name, value in params.items()}
    quiet = {"random_seed": seed, "thread_count": 1, "allow_writing_files": False, "logging_level": "Silent"}
    return type(model)(**params | quiet)


def fit_options(model: Any) -> dict[str, Any]:
    """The arguments of `fit`, other than validation rows, that the model remembers."""
    if _library(model) == "lightgbm" and (categories := model.booster_.params.get("categorical_column")):
        return {"categorical_feature": list(categories)}
    return {}


def validation_options(model: Any, features: Any, labels: np.ndarray, weights: Floats | None) -> dict[str, Any]:
    """The arguments of `fit` that make a refit stop, on these rows, by the rule that stopped `model`."""
    options: dict[str, Any] = {"eval_set": [(features, labels)]}
    listed_weights = None if weights is None else [weights]
    match _library(model):
        case "lightgbm":
            history = list(model.evals_result_.values())[-1]
            rounds = len(next(iter(history.values())))
            patience = rounds - model.best_iteration_
            if rounds == model.n_estimators:
                patience = max(patience, LEAST_PATIENCE)
            stopping = import_module("lightgbm").early_stopping(patience, verbose=False)
            return options | {
                "eval_metric": list(history),
                "eval_sample_weight": listed_weights,
                "callbacks": [stopping],
            }
        case "xgboost":
            return options | {"sample_weight_eval_set": listed_weights, "verbose": False}
    patience = model.get_all_params().get("od_wait")
    has_own_rule = {"od_wait", "od_type", "od_pval", "early_stopping_rounds"} & model.get_params().keys()
    return options if has_own_rule or not patience else options | {"early_stopping_rounds": patience}
