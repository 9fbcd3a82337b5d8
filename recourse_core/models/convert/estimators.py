"""Classifiers and pipelines in the style of scikit-learn."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier

from recourse_core.arrays import Floats
from recourse_core.data.schema import Schema
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter, Head, adapt, as_matrix
from recourse_core.models.convert.boosters import BoosterAdapter
from recourse_core.models.convert.sklearn_trees import sklearn_trees
from recourse_core.models.convert.xgboost_boosters import XgboostBooster
from recourse_core.models.cutoffs import cutoff_of
from recourse_core.models.features import CannotOpen, Transform
from recourse_core.models.network import Dense
from recourse_core.models.scorer import sigmoid
from recourse_core.models.structure import is_translated
from recourse_core.models.wrappers import TREES, branches_of, is_one_of, steps_of, wrappers_of


class Estimator(Adapter):
    gives_favourable = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not hasattr(model, "classes_") and hasattr(model, "fit"):
            raise InputError(f"model: this {type(model).__name__} is not a fitted classifier")
        *self.steps, self.last = steps_of(model)
        self.wrappers = wrappers_of(model)
        self.classes = np.asarray(model.classes_).tolist() if hasattr(model, "classes_") else None
        self.cutoff = cutoff_of(model, self.wrappers, self.last)
        self.booster = _booster(self.last)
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
        return hasattr(model, "predict_proba") or hasattr(model, "decision_function")

    @property
    def name(self) -> str:
        return type(self.last).__name__ + (" in a pipeline" if self.steps else "")

    def learn_levels(self, schema: Schema, like: pd.DataFrame) -> None:
        if self.reader is not None:
            self.reader.learn_levels(schema, like)
            self.notes = self.reader.notes

    def typical_values(self) -> dict[int, float]:
        if self.reader is not None:
            return self.reader.typical_values()
        return _typical_values([*self.steps, self.last])

    def given(self, frame: pd.DataFrame) -> Any:
        """The table as the model's `fit` and `predict` take it."""
        if self.reader is not None:
            return self.reader.given(frame) if isinstance(self.reader, Estimator) else self.reader.typed(frame)
        # In an array, CatBoost's whole codes would become floats beside another column's.
        if self.columns is None and self.width is not None and not is_one_of(self.last, {"CatBoostClassifier"}):
            return frame.to_numpy()
        return frame

    def _given_quickly(self, frame: pd.DataFrame) -> Any:
        # An encoder turns text into Python strings itself, and is twice as fast if equal ones are shared.
        encoded = [name for name in self.categories if self.steps and frame[name].dtype == "str"]
        return self.given(frame.assign(**{name: _shared_strings(frame[name]) for name in encoded if len(frame) > 2000}))

    def predict(self, frame: pd.DataFrame) -> Floats:
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(self._given_quickly(frame)))
        values = np.asarray(self.model.decision_function(self.given(frame)))
        return sigmoid(values) if values.size == len(values) else softmax(values, axis=1)

    def decide(self, frame: pd.DataFrame) -> Any:
        return self.model.predict(self._given_quickly(frame))

    def converts_exactly(self, is_amount: list[bool]) -> bool:
        return is_translated(self.model, is_amount)

    def parts(self, like: pd.DataFrame) -> tuple[Transform, Head]:
        steps = self.steps
        last = self.last
        if isinstance(last, HistGradientBoostingClassifier) and last._preprocessor is not None:
            steps = [*steps, last._preprocessor]

        def preprocessed(frame: pd.DataFrame) -> Any:
            table = self.given(frame)
            for step in steps:
                table = step.transform(table)
            return table

        if self.booster is not None:
            read, trees = self.booster.parts(preprocessed(like))
            return lambda frame: read(preprocessed(frame)), trees
        head: Head
        if isinstance(last, MLPClassifier):
            if last.activation == "identity":
                raise CannotOpen("the network has no activation")
            head = Dense(last.coefs_, last.intercepts_, last.activation)
        elif hasattr(last, "coef_"):
            head = Dense([as_matrix(last.coef_).reshape(-1, 1)], [np.ravel(last.intercept_)])
        else:
            head = sklearn_trees(last)
        return lambda frame: as_matrix(preprocessed(frame)), head


def _shared_strings(series: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(series)
    return pd.Series(np.array([*distinct, np.nan], dtype=object)[codes], series.index, dtype=object)


def _booster(last: Any) -> BoosterAdapter | None:
    if hasattr(last, "get_booster"):
        return XgboostBooster(last.get_booster(), stops_at_best=True)
    adapter = adapt(last.booster_) if hasattr(last, "booster_") else None
    return adapter if isinstance(adapter, BoosterAdapter) else None


def _member(last: Any) -> Estimator | None:
    """A model inside a calibrator or an ensemble that hands each of its models the table as it came."""
    if is_one_of(last, {"CalibratedClassifierCV"}):
        return Estimator(last.calibrated_classifiers_[0].estimator)
    if is_one_of(last, {"VotingClassifier", "StackingClassifier"}):
        members = [Estimator(each) for each in last.estimators_ if Estimator.takes(each)]
        return next((each for each in members if each.columns is not None), None)
    return None


def _column_names(first: Any) -> list[str] | None:
    if is_one_of(first, {"CatBoostClassifier"}):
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
    first = steps[0]
    if isinstance(first, ColumnTransformer):
        return [at for step, positions in branches_of(first) if _encodes(steps_of(step)) for at in positions]
    if _encodes(steps):
        return list(range(first.n_features_in_))
    if getattr(first, "is_categorical_", None) is not None:
        return np.flatnonzero(first.is_categorical_).tolist()
    return first.get_cat_feature_indices() if is_one_of(first, {"CatBoostClassifier"}) else []


def _encodes(steps: list[Any]) -> bool:
    """Whether the steps start with an encoder, imputers aside."""
    return hasattr(next((step for step in steps if not hasattr(step, "statistics_")), None), "categories_")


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
        with suppress(CannotOpen):
            nodes = sklearn_trees(first).nodes
            is_split = (nodes.left >= 0) & np.isfinite(nodes.threshold)
            return pd.Series(nodes.threshold[is_split]).groupby(nodes.feature[is_split]).median().to_dict()
    return {}
