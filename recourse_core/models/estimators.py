"""Classifiers and pipelines in the style of scikit-learn."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter, Head, adapt, as_matrix
from recourse_core.models.boosters import BoosterAdapter
from recourse_core.models.features import Transform
from recourse_core.models.network import Dense
from recourse_core.models.scorer import sigmoid
from recourse_core.models.sklearn_trees import sklearn_trees


class Estimator(Adapter):
    gives_favourable = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        *self.steps, self.last = _steps(model)
        if not hasattr(model, "classes_") and hasattr(model, "fit"):
            raise InputError(f"model: this {self.name} is not a fitted classifier")
        self.classes = np.asarray(model.classes_).tolist() if hasattr(model, "classes_") else None
        self.booster = _booster(self.last)
        first = self.steps[0] if self.steps else self.booster or self.last
        names = first.columns if isinstance(first, Adapter) else getattr(first, "feature_names_in_", None)
        self.columns = None if names is None else list(map(str, names))
        self.width = getattr(model, "n_features_in_", None)
        self.ignored = frozenset(_dropped(first))
        self.categories = (
            first.categories if isinstance(first, Adapter) else frozenset(_coded([*self.steps, self.last]))
        )
        # A frozen model is its own clone, so its "refits" would promise what nothing has tested.
        self.can_clone = hasattr(model, "get_params") and not isinstance(self.last, FrozenEstimator)

    @classmethod
    def takes(cls, model: Any) -> bool:
        return hasattr(model, "predict_proba") or hasattr(model, "decision_function")

    @property
    def name(self) -> str:
        return type(self.last).__name__ + (" in a pipeline" if self.steps else "")

    def given(self, frame: pd.DataFrame) -> Any:
        if self.booster is not None and not self.steps:
            return self.booster.typed(frame)
        is_positional = self.columns is None and self.width is not None and self.booster is None
        return frame.to_numpy() if is_positional else frame

    def _given_quickly(self, frame: pd.DataFrame) -> Any:
        # An encoder turns text into Python strings itself, and is twice as fast if equal ones are shared.
        encoded = [name for name in self.categories if self.steps and frame[name].dtype == "str"]
        return self.given(frame.assign(**{name: _shared_strings(frame[name]) for name in encoded if len(frame) > 2000}))

    def predict(self, frame: pd.DataFrame) -> Floats:
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(self._given_quickly(frame)))
        return sigmoid(np.asarray(self.model.decision_function(self.given(frame))))

    def parts(self, like: pd.DataFrame) -> tuple[Transform, Head]:
        steps, last = self.steps, self.last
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
            head = Dense(last.coefs_, last.intercepts_, last.activation)
        elif hasattr(last, "coef_"):
            head = Dense([as_matrix(last.coef_).reshape(-1, 1)], [np.ravel(last.intercept_)])
        else:
            head = sklearn_trees(last)
        return lambda frame: as_matrix(preprocessed(frame)), head

    def cloned(self, frame: pd.DataFrame, labels: pd.Series, seed: int) -> Any:
        model = clone(self.model)
        seeds = [key for key in model.get_params() if key.rpartition("__")[2] == "random_state"]
        with warnings.catch_warnings(action="ignore"):
            return model.set_params(**dict.fromkeys(seeds, seed)).fit(self.given(frame), labels.to_numpy())


def _shared_strings(series: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(series)
    return pd.Series(np.array([*distinct, np.nan], dtype=object)[codes], series.index, dtype=object)


def _steps(model: Any) -> list[Any]:
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in _steps(step)]


def _booster(last: Any) -> BoosterAdapter | None:
    native = last.get_booster() if hasattr(last, "get_booster") else getattr(last, "booster_", None)
    adapter = None if native is None else adapt(native)
    return adapter if isinstance(adapter, BoosterAdapter) else None


def _dropped(first: Any) -> Iterator[str]:
    if not isinstance(first, ColumnTransformer) or not hasattr(first, "feature_names_in_"):
        return
    used = [np.atleast_1d(columns).tolist() for _, step, columns in first.transformers_ if step != "drop"]
    # Columns picked by position would shift if another were left out.
    if all(isinstance(name, str) for names in used for name in names):
        yield from set(first.feature_names_in_).difference(*used)


def _coded(steps: list[Any]) -> Iterator[str]:
    """The table's columns that reach an encoder, or a model's own handling of categories."""
    names = getattr(steps[0], "feature_names_in_", None)
    if names is None:
        return
    if isinstance(steps[0], ColumnTransformer):
        for _, step, columns in steps[0].transformers_:
            if step not in ("drop", "passthrough") and _encodes(_steps(step)):
                picked = np.atleast_1d(columns) if not isinstance(columns, slice) else np.arange(len(names))[columns]
                yield from map(str, picked if picked.dtype.kind in "OUT" else names[picked])
    elif _encodes(steps):
        yield from map(str, names)
    elif getattr(steps[0], "is_categorical_", None) is not None:
        yield from map(str, names[steps[0].is_categorical_])


def _encodes(steps: list[Any]) -> bool:
    """Whether the steps start with an encoder, imputers aside."""
    return hasattr(next((step for step in steps if not hasattr(step, "statistics_")), None), "categories_")
