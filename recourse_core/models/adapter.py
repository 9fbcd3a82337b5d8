"""What the product needs from one kind of model, and which kinds it knows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.data.schema import Schema
from recourse_core.errors import InputError
from recourse_core.models.features import CannotOpen, FeatureMap, Transform
from recourse_core.models.releases import blaming_release
from recourse_core.models.scorer import Scorer

# The first whose `takes` is true adapts a model. The package is where the model's class, or a base of it, comes from.
ADAPTERS = (
    ("recourse_core", "trained:TrainedAdapter"),
    ("recourse_core", "onnx_models:OnnxAdapter"),
    ("mlflow", "mlflow_models:PyfuncAdapter"),
    ("sklearn", "convert.estimators:Estimator"),
    ("xgboost", "convert.xgboost_boosters:XgboostBooster"),
    ("lightgbm", "convert.lightgbm_boosters:LightgbmBooster"),
    ("torch", "convert.torch_modules:TorchModule"),
    ("builtins", "convert.estimators:Estimator"),
    ("builtins", "adapter:Adapter"),
)


class Head(Protocol):
    """The part of a model that follows its preprocessing."""

    def flipped(self) -> "Head":
        """The same model, giving the odds of the other class."""

    def onto(self, features: FeatureMap) -> Scorer: ...


@dataclass(frozen=True)
class Cutoff:
    """Where a model's own `predict` turns from the first of two classes to the second."""

    value: float = 0.5
    """A probability of the second class."""
    second_wins_ties: bool = False
    is_certain: bool = True
    """Whether the library's code says so; for more classes, that the likeliest is predicted. If not, it is a guess."""


class Adapter:
    """A function from a DataFrame to P(favourable), and the base of every other kind."""

    columns: Sequence[str] | None = None
    """The columns that the model names."""
    width: int | None = None
    """The number of columns of a model that names none."""
    ignored: frozenset[str] = frozenset()
    """Columns that the model names but does not need."""
    categories: frozenset[str] = frozenset()
    """Columns that the model treats as codes."""
    category_positions: Sequence[int] = ()
    """The same, for a model that names no columns."""
    cutoff: Cutoff | None = None
    """None for a model that only gives scores, and has no `decide`."""
    other_reading: "Adapter | None" = None
    """The same model as its library can also score it. Advice must suit both."""
    notes: Sequence[str] = ()
    """What the user should know of how the model is read."""
    classes: Sequence[Any] | None = None
    """The label of each column of `predict`, where the model knows them."""
    gives_favourable = True
    """Whether `predict` is P(favourable) whatever the labels."""
    is_single = False
    """Whether it computes in single precision, although its probabilities may not show that."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @classmethod
    def takes(cls, model: Any) -> bool:
        return callable(model)

    @property
    def name(self) -> str:
        return getattr(self.model, "__name__", type(self.model).__name__)

    def on(self, device: str) -> "Adapter":
        """Itself, computing on that torch device if it can."""
        return self

    def learn_levels(self, schema: Schema, like: pd.DataFrame) -> None:
        """Takes from `train` what the model does not store. `like` has the model's columns, in their types."""

    def typical_values(self) -> dict[int, float]:
        """For some positions of a model that names no columns, a value within the range that it was trained on."""
        return {}

    def predict(self, frame: pd.DataFrame) -> Floats:
        """A column of probabilities for each class, or just the second of two."""
        return np.asarray(self.model(frame))

    def decide(self, frame: pd.DataFrame) -> Any:
        """Each row's label, by the model's own `predict`. Only called if there is a `cutoff`."""
        raise NotImplementedError

    def converts_exactly(self, is_amount: list[bool]) -> bool:
        """Whether the model's structure shows that `parts`, once probed, is right for every row and not just for some.

        `is_amount` says which of its columns are numbers, and not categories.
        """
        return False

    def parts(self, like: pd.DataFrame) -> tuple[Transform, Head]:
        """The preprocessing, and the head that gives the second class's odds. `like` has some training rows."""
        raise CannotOpen("a function has no parts")


def adapt(model: Any) -> Adapter:
    # Going by package names keeps libraries that the model does not use from being imported.
    packages = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    for package, place in ADAPTERS:
        if package in packages:
            module, _, name = place.partition(":")
            kind: type[Adapter] = getattr(import_module(f"recourse_core.models.{module}"), name)
            if kind.takes(model):
                with blaming_release(model):
                    return kind(model)
    raise InputError(
        f"model: a {type(model).__name__} is no model; give a classifier with `predict_proba`, a torch module, or a "
        "function from a DataFrame to P(favourable)"
    )


def column_key(name: object) -> str:
    """What a column's name has in common with a model's: LightGBM writes its spaces as underscores."""
    return re.sub(r"\s", "_", str(name))


def as_matrix(table: Any, absent: float = 0.0) -> Floats:
    """Features as floats, with a pandas category as its codes and the gaps of a sparse matrix as `absent`."""
    if hasattr(table, "tocoo"):
        cells = table.tocoo()
        matrix = np.full(table.shape, absent)
        matrix[cells.row, cells.col] = cells.data
        return matrix
    if not isinstance(table, pd.DataFrame):
        return np.asarray(table, dtype=float)
    codes = [
        series.cat.codes.where(series.notna()) if isinstance(series.dtype, pd.CategoricalDtype) else series
        for _, series in table.items()
    ]
    return np.column_stack([series.to_numpy(float, na_value=np.nan) for series in codes])
