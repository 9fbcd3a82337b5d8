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
from recourse_core.models.features import CannotConvert, FeatureMap
from recourse_core.models.links import LOGISTIC_LINK, Link
from recourse_core.models.releases import blaming_release
from recourse_core.models.scorer import Scorer
from recourse_core.models.structure import Stage

# The first whose `takes` is true adapts a model. The package is where the model's class, or a base of it, comes from.
ADAPTERS = (
    ("recourse_core", "trained:TrainedAdapter"),
    ("recourse_core", "onnx_models:OnnxAdapter"),
    ("mlflow", "mlflow_models:PyfuncAdapter"),
    ("optbinning", "convert.optbinning_models:ScorecardAdapter"),
    ("statsmodels", "convert.statsmodels_results:StatsmodelsAdapter"),
    ("sklearn", "convert.estimators:Estimator"),
    ("xgboost", "convert.xgboost_boosters:XgboostBooster"),
    ("lightgbm", "convert.lightgbm_boosters:LightgbmBooster"),
    ("torch", "convert.torch_modules:TorchModule"),
    ("builtins", "convert.estimators:Estimator"),
    ("builtins", "adapter:Adapter"),
)


class Head(Protocol):
    """The part of a model that follows its preprocessing and gives one total, such as log-odds: `Dense` or `Trees`."""

    def onto(self, features: FeatureMap) -> Scorer:
        """The same head on the table's own columns, given that each feature is linear in its number."""


@dataclass(frozen=True)
class Part:
    """A model, or one member of a mean of models, as column transforms, a head and a link."""

    stage: Stage
    """The features that the heads read."""
    heads: Sequence[Head]
    """One head; or for three classes or more, one for each class, whose totals go into a softmax."""
    link: Link = LOGISTIC_LINK
    """From the one head's total to the probability of the second class, or to the amount."""
    weight: float = 1.0
    """Its share of the mean."""
    doubt: str | None = None
    """Why the heads may differ from the model on some rows, as a clause for the user. Then nothing is proved."""


@dataclass(frozen=True)
class FitData:
    """What a model is fitted on."""

    features: Any
    targets: np.ndarray
    weights: Floats | None
    seed: int


@dataclass(frozen=True)
class Cutoff:
    """Where a model's own `predict` turns from the first of two classes to the second."""

    value: float = 0.5
    """A probability of the second class."""
    second_wins_ties: bool = False
    is_certain: bool = True
    """Whether the library's code says so; for more classes, that the likeliest is predicted. If not, it is a guess."""


class Adapter:
    """A function from a DataFrame to P(favourable), and the base of every other kind of model.

    To convert a model of your own, write a subclass with `predict` and `parts`, and give an instance as the `model`.
    Refits are then read by the same class, which is called with what your `refit` function returns.
    """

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
    gives_amounts = False
    """Whether `predict` is known to give an amount, such as points or a price, and no probability."""
    can_refit = False
    """Whether `refitted` works."""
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

    @property
    def is_users_own(self) -> bool:
        return not type(self).__module__.startswith("recourse_core.")

    @property
    def given_model(self) -> Any:
        """What `adapt` makes this adapter of again."""
        return self if self.is_users_own else self.model

    def for_another(self, model: Any) -> "Adapter":
        """The adapter of a refit or another version of this model."""
        is_alike = self.is_users_own and type(model) is type(self.model)
        return type(self)(model) if is_alike else adapt(model)

    def for_amounts(self) -> "Adapter":
        """The adapter whose `predict` gives the model's amount, for a job with `accept`."""
        return self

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

    def parts(self, table: Stage) -> list[Part]:
        """The model's structure: one part, or one for each member of a mean. Raises `CannotConvert` if it is unknown.

        Proofs rest on it. It is checked against `predict`, but only on some rows.

        Args:
            table: The model's columns, as `predict` is given them.
        """
        raise CannotConvert("it is a function, whose structure cannot be read")

    def refitted(self, data: FitData) -> Any:
        """A new model with this one's recipe, fitted on a table like those that `predict` is given."""
        raise NotImplementedError


def adapt(model: Any) -> Adapter:
    """The adapter for a model. An adapter is its own."""
    if isinstance(model, Adapter):
        return model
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
        f"model: a {type(model).__name__} is no model; give a classifier with `predict_proba`, a regressor, a torch "
        "module, or a function from a DataFrame to P(favourable)"
    )


def column_key(name: object) -> str:
    """What a column's name has in common with a model's: LightGBM writes its spaces as underscores."""
    return re.sub(r"\s", "_", str(name))
