"""Classifiers, regressors and pipelines in the style of scikit-learn."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.compose import ColumnTransformer

from recourse_core.arrays import Floats
from recourse_core.data.schema import Schema
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter, Part, adapt
from recourse_core.models.convert.boosters import BoosterAdapter
from recourse_core.models.convert.calibrators import calibrated
from recourse_core.models.convert.ebm_models import ebm_part
from recourse_core.models.convert.sklearn_heads import sklearn_part
from recourse_core.models.convert.sklearn_trees import sklearn_trees
from recourse_core.models.convert.steps import coded_in, doubting_wrappers, stage_after
from recourse_core.models.convert.xgboost_boosters import XgboostBooster
from recourse_core.models.cutoffs import cutoff_of
from recourse_core.models.features import CannotConvert
from recourse_core.models.links import IDENTITY_LINK, Link
from recourse_core.models.scorer import sigmoid
from recourse_core.models.structure import Stage
from recourse_core.models.wrappers import (
    BOOSTERS,
    CATBOOST,
    EBMS,
    TREES,
    branches_of,
    is_one_of,
    members_of,
    steps_of,
    wrappers_of,
)

_BOOSTER_WRAPPERS = {*BOOSTERS, "XGBRegressor", "XGBRFRegressor", "LGBMRegressor"}
# On fewer rows, sharing equal strings takes about as long as it saves.
ROWS_WORTH_SHARING = 2_000


class Estimator(Adapter):
    gives_favourable = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.gives_amounts = not _is_classifier(model)
        if not self.gives_amounts and not hasattr(model, "classes_") and hasattr(model, "fit"):
            raise InputError(f"model: this {type(model).__name__} is not a fitted classifier")
        *self.steps, self.last = steps_of(model)
        self.wrappers = wrappers_of(model)
        if not self.gives_amounts:
            self.classes = np.asarray(model.classes_).tolist() if hasattr(model, "classes_") else None
            self.cutoff = cutoff_of(model, self.wrappers, self.last)
        self.booster = _booster(self.last)
        # A calibrator hides that the XGBoost inside it computes in single precision.
        inner = [steps_of(member)[-1] for member in members_of(self.last)]
        self.is_single = any(hasattr(each, "get_booster") for each in inner)
        self.can_refit = hasattr(model, "get_params") and not any(map(_lost_its_recipe, [self.last, *inner]))
        # Where nothing comes before it, a booster, or a member of an ensemble, knows best how it reads the table.
        self.reader = None if self.steps else self.booster or _member(self.last)
        first = self.steps[0] if self.steps else self.last
        if self.reader is not None:
            self.columns = self.reader.columns
            self.width = self.reader.width
            self.categories = self.reader.categories
            self.category_positions = self.reader.category_positions
        else:
            self.columns = _column_names(first)
            self.width = getattr(first, "n_features_in_", None) or getattr(model, "n_features_in_", None)
            coded_at = _coded([*self.steps, self.last])
            self.categories = frozenset(self.columns[at] for at in coded_at) if self.columns else frozenset()
            self.category_positions = () if self.columns else coded_at
        self.ignored = frozenset(_dropped(first))

    @classmethod
    def takes(cls, model: Any) -> bool:
        is_regressor = hasattr(model, "predict") and not callable(model) and not len(_classes_of(model))
        return _is_classifier(model) or is_regressor

    @property
    def name(self) -> str:
        return type(self.last).__name__ + (" in a pipeline" if self.steps else "")

    def for_amounts(self) -> Adapter:
        if not self.gives_amounts:
            raise InputError(f"accept: {self.name} is a classifier, which gives probabilities; use `threshold`")
        return self

    def learn_levels(self, schema: Schema, like: pd.DataFrame) -> None:
        if self.reader is not None:
            self.reader.learn_levels(schema, like)
            self.notes = self.reader.notes

    def typical_values(self) -> dict[int, float]:
        if self.reader is not None:
            return self.reader.typical_values()
        return _typical_values([*self.steps, self.last])

    def given(self, frame: Any) -> Any:
        """The table as the model's `fit` and `predict` take it."""
        if not isinstance(frame, pd.DataFrame):
            return frame
        if self.reader is not None:
            return self.reader.given(frame) if isinstance(self.reader, Estimator) else self.reader.typed(frame)
        # In an array, CatBoost's whole codes would become floats beside another column's.
        if self.columns is None and self.width is not None and not is_one_of(self.last, CATBOOST):
            return frame.to_numpy()
        return frame

    def _given_quickly(self, frame: pd.DataFrame) -> Any:
        # An encoder turns text into Python strings itself, and is twice as fast if equal ones are shared.
        if self.steps and len(frame) > ROWS_WORTH_SHARING:
            encoded = [name for name in self.categories if frame[name].dtype == "str"]
            frame = frame.assign(**{name: _shared_strings(frame[name]) for name in encoded})
        return self.given(frame)

    def predict(self, frame: pd.DataFrame) -> Floats:
        if self.gives_amounts:
            return np.asarray(self.model.predict(self._given_quickly(frame)))
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(self._given_quickly(frame)))
        values = np.asarray(self.model.decision_function(self.given(frame)))
        return sigmoid(values) if values.size == len(values) else softmax(values, axis=1)

    def decide(self, frame: pd.DataFrame) -> Any:
        return self.model.predict(self._given_quickly(frame))

    def parts(self, table: Stage) -> list[Part]:
        stage = doubting_wrappers(self.model, table.then(self.given))
        for step in self.steps:
            stage = stage_after(step, stage)
        parts = self._last_parts(stage)
        # A method that was set on the object, and not on its class, may do anything.
        method = "predict" if self.gives_amounts else "predict_proba"
        if any(method in getattr(each, "__dict__", ()) for each in (*self.wrappers, self.last)):
            return [replace(part, doubt=f"its `{method}` has been replaced") for part in parts]
        return parts

    def _last_parts(self, stage: Stage) -> list[Part]:
        last = self.last
        if self.booster is not None:
            return [
                replace(part, doubt=part.doubt or _booster_doubt(last, stage)) for part in self.booster.parts(stage)
            ]
        if is_one_of(last, CATBOOST):
            from recourse_core.models.convert.catboost_models import catboost_part  # which imports CatBoost

            return [catboost_part(last, stage)]
        if is_one_of(last, EBMS):
            return [ebm_part(last, stage)]
        if is_one_of(last, {"CalibratedClassifierCV"}):
            folds = last.calibrated_classifiers_
            return [calibrated(fold, Estimator(fold.estimator).parts(stage), 1 / len(folds)) for fold in folds]
        if is_one_of(last, {"VotingClassifier"}):
            weights = np.array(last._weights_not_none or [1.0] * len(last.estimators_))
            return [
                replace(part, weight=part.weight * float(share))
                for member, share in zip(last.estimators_, weights / weights.sum(), strict=True)
                for part in Estimator(member).parts(stage)
            ]
        if is_one_of(last, {"TransformedTargetRegressor"}):
            return [_with_inverse(last, part) for part in Estimator(last.regressor_).parts(stage)]
        return [sklearn_part(last, stage)]


def _is_classifier(model: Any) -> bool:
    return hasattr(model, "predict_proba") or hasattr(model, "decision_function")


def _lost_its_recipe(model: Any) -> bool:
    """XGBoost's `load_model` restores the trees and `base_score` as a list, but none of the settings that grew them."""
    if not hasattr(model, "get_booster") or not isinstance(getattr(model, "base_score", None), list):
        return False
    return all(getattr(model, name, None) is None for name in ("n_estimators", "learning_rate", "max_depth"))


def _classes_of(model: Any) -> Any:
    classes = getattr(model, "classes_", None)
    return () if classes is None else classes


def _booster_doubt(last: Any, stage: Stage) -> str | None:
    if not is_one_of(last, _BOOSTER_WRAPPERS):
        return f"{type(last).__name__} is a subclass of a booster"
    if any(stage.amounts) and not pd.isna(getattr(last, "missing", np.nan)):
        return f"XGBoost takes the value {last.missing:g} as missing"
    return None


def _with_inverse(last: Any, part: Part) -> Part:
    """A regressor that learnt a logarithm of its target gives the exponential of its head."""
    functions = {None: "identity", np.exp: "exp", np.expm1: "expm1"}
    if part.link is not IDENTITY_LINK or last.transformer is not None or last.inverse_func not in functions:
        raise CannotConvert("its TransformedTargetRegressor undoes something other than a logarithm")
    return replace(part, link=Link(after=functions[last.inverse_func]))


def _shared_strings(series: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(series)
    return pd.Series(np.array([*distinct, np.nan], dtype=object)[codes], series.index, dtype=object)


def _booster(last: Any) -> BoosterAdapter | None:
    if hasattr(last, "get_booster"):
        return XgboostBooster(last.get_booster(), stops_at_best=True)
    adapter = adapt(last.booster_) if hasattr(last, "booster_") else None
    return adapter if isinstance(adapter, BoosterAdapter) else None


def _member(last: Any) -> Estimator | None:
    """The first model inside a calibrator or an ensemble that names its columns, or else a calibrator's first."""
    members = (Estimator(each) for each in members_of(last) if Estimator.takes(each))
    if is_one_of(last, {"CalibratedClassifierCV", "TransformedTargetRegressor"}):
        return next(members, None)
    return next((each for each in members if each.columns is not None), None)


def _column_names(first: Any) -> list[str] | None:
    if type(first).__name__ == "BinningProcess":
        return list(first.variable_names)
    if is_one_of(first, EBMS):
        # It numbers the columns of an array.
        names = list(first.feature_names_in_)
        return None if names == [f"feature_{at:04}" for at in range(len(names))] else names
    if is_one_of(first, CATBOOST):
        # It numbers the columns of an array.
        names = first.feature_names_
        return None if names == [str(at) for at in range(len(names))] else names
    return list(map(str, first.feature_names_in_)) if hasattr(first, "feature_names_in_") else None


def _dropped(first: Any) -> Iterator[str]:
    if not isinstance(first, ColumnTransformer) or not hasattr(first, "feature_names_in_"):
        return
    used = [np.atleast_1d(columns).tolist() for _, step, columns in first.transformers_ if step != "drop"]
    # Columns picked by position would shift if another were left out.
    if all(isinstance(name, str) for names in used for name in names):
        yield from set(first.feature_names_in_).difference(*used)


def _coded(steps: list[Any]) -> list[int]:
    """The positions of the table's columns that reach an encoder, or a model's own handling of categories."""
    return steps[0].get_cat_feature_indices() if is_one_of(steps[0], CATBOOST) else coded_in(steps)


def _typical_values(steps: list[Any]) -> dict[int, float]:
    first = steps[0]
    if isinstance(first, ColumnTransformer):
        inner = [(positions, _typical_values(steps_of(step))) for step, positions in branches_of(first)]
        return {positions[at]: value for positions, values in inner for at, value in values.items()}
    if is_one_of(first, {"MinMaxScaler"}):
        return dict(enumerate((first.data_min_ + first.data_max_) / 2))
    if is_one_of(first, {"SimpleImputer"}) and first.strategy in ("mean", "median"):
        return dict(enumerate(first.statistics_))
    if is_one_of(first, {"StandardScaler", "RobustScaler"}):
        centres = getattr(first, "mean_", getattr(first, "center_", None))
        return {} if centres is None else dict(enumerate(centres))
    if is_one_of(first, TREES) and len(first.classes_) == 2 and getattr(first, "_preprocessor", None) is None:
        with suppress(CannotConvert):
            nodes = sklearn_trees(first)[0].nodes
            is_split = (nodes.left >= 0) & np.isfinite(nodes.threshold)
            return pd.Series(nodes.threshold[is_split]).groupby(nodes.feature[is_split]).median().to_dict()
    return {}
