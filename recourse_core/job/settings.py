"""The job: everything that decides a run's advice."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from recourse_core.job.actions import Action, Comparison, Level, Rules, Strict
from recourse_core.job.csv import Csv
from recourse_core.job.retraining import Retraining
from recourse_core.job.wording import Notices, Reason

BUILT_IN_MODELS = ("logistic", "mlp", "boosted")
# Bounds that need no refits: each names a function in `papers.robust_recourse` from a Problem to a Bound.
OTHER_BOUNDS = {"theorem-12": "theorems:theorem_12", "theorem-13": "theorems:theorem_13"}
# Far beyond any ordinary job: these turn a slip of the keyboard into a message, before it exhausts the machine.
MAX_ALTERNATIVES = 20
MAX_REFITS = 9_999
MAX_UNITS = 4_096
MAX_LAYERS = 16
MAX_WEIGHTS = 5_000_000
MAX_STEPS = 1_000_000
MAX_TREES = 10_000
Device = Literal["auto", "cpu", "cuda"]
# A table made from an array has columns called 0, 1 and so on.
ColumnName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]


def refits_needed(invalidation: float) -> int:
    """The fewest model updates whose order statistics can carry a promise at this rate."""
    return math.ceil(1 / invalidation - 1 - 1e-9)


class Training(Strict):
    """The recipe of a model trained here."""

    hidden: list[Annotated[int, Field(ge=1, le=MAX_UNITS)]] = Field([50], min_length=1, max_length=MAX_LAYERS)
    """The number of units in each hidden layer of `mlp`. The limits are 16 layers, 4,096 units in a layer, and
    5,000,000 weights between the hidden layers."""
    activation: Literal["relu", "tanh"] = "relu"
    """The activation function of `mlp`."""
    steps: int = Field(600, ge=1, le=MAX_STEPS)
    """The number of optimiser steps that train `mlp`, up to 1,000,000."""
    trees: int = Field(100, ge=1, le=MAX_TREES)
    """The number of trees in `boosted`, up to 10,000."""


class Accept(Strict):
    """The amounts that are accepted, for a model that gives points, a price or another amount."""

    at_least: float | None = None
    """The lowest accepted output, for a model where higher is better."""
    at_most: float | None = None
    """The highest accepted output, for a model where lower is better."""

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give either `at_least` or `at_most`")
        return self


class MethodChoice(Strict):
    """A search and its settings."""

    name: str = "nearest"
    """The name of the search method."""
    options: dict[str, Any] = {}
    """The method's own options. They are checked before the run starts."""


class Settings(Strict):
    """The keys that a job file and `advise()` share. The usual ones come first, as Prefect's form keeps this order."""

    target: ColumnName | None = None
    """The label column of `train`."""
    favourable: Level | list[Level] | None = None
    """The value of `target` that people want, or a list of such values. It is not needed with `accept`."""
    id: ColumnName | None = None
    """The column that identifies each applicant. Default: the row number, in a column called `row`."""
    invalidation: float | None = Field(0.05, gt=0, lt=1)
    """The promise: the highest share of promised advice that the retrained model may refuse, on average. `null` turns
    the promise off, and gives the cheapest advice that works today."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """Applicants are accepted when P(favourable) is at least this. Default: the model's own `predict` decides, or 0.5
    if it has none."""
    accept: Accept | None = None
    """The outputs that count as accepted, for a model that gives points, a price or another amount."""
    actions: dict[ColumnName, Action] = {}
    """The columns that advice may change, each with its limits."""
    policy: list[str] = []
    """Knock-out rules that an applicant must meet whatever the model says, such as `utilisation <= 85`."""
    rules: Rules = Rules()
    """Dependencies between columns that advice must respect."""
    codes: dict[ColumnName, list[float]] | list[float] | None = None
    """Special values in numeric columns, such as -9 for no record. Advice never moves into or out of one. Give a list
    for each column, or one list for all; `[]` means none. Default: guessed from a column's isolated negative values."""
    groups: list[ColumnName] = []
    """Columns to break the results down by, such as `sex`. The model need not use them."""
    reasons: dict[ColumnName, str | Reason] = {}
    """How to word each column or `policy` rule as a reason for refusal, as text or as `{text, code}`. Columns with the
    same text count as one reason. Default: the column's name, or the rule itself."""
    reasons_against: Literal["cutoff", "all"] = "cutoff"
    """The group that a refused person is compared with to find their reasons: the rows of `train` just above the
    cut-off, or all rows."""
    alternatives: int = Field(1, ge=1, le=MAX_ALTERNATIVES)
    """The most pieces of advice to give one person. No two of them change the same column."""
    plausible: bool = False
    """Whether advice must lead to a row that resembles the accepted rows of `train`. Such advice can cost more, and
    reach fewer people."""
    retraining: Retraining = Retraining()
    """How the next model's training rows relate to today's. The default assumes all new rows, which is the most
    cautious."""
    time: ColumnName | None = None
    """A column that orders `train` in time. The promise is then backtested, and covers drift like that within
    `train`."""
    slices: ColumnName | None = None
    """A column of `train`, such as a region. The model is refitted on the rows with each of its values, and advice must
    hold under those refits."""
    sample_weight: ColumnName | None = None
    """The column of `train` that holds the sample weights that the model was fitted with."""
    columns: list[ColumnName] | None = None
    """The model's input columns. Default: the names that the model stores, or else every column but `target`, `id` and
    `time`. A built-in model also leaves out `groups`."""
    categories: list[ColumnName] = []
    """Columns of numbers that should be treated as categories. You need not list those that have `order` or `values`,
    or that your model encodes as categories."""
    cost: Literal["l1", "mad", "percentile", "pfc"] = "l1"
    """How the size of a change to a number is measured: in standard deviations, in median absolute deviations, as a
    shift in percentile, or in standard deviations weighted by `comparisons`."""
    comparisons: list[Comparison] = []
    """Survey answers that say which of two columns is harder to change, for `cost: pfc`."""
    method: MethodChoice = MethodChoice()
    """The search method, as a name or as `{name, options}`. Default: `nearest`."""
    refits: int | None = Field(None, ge=0, le=MAX_REFITS)
    """The number of simulated retrainings that calibrate the promise, for each source of model updates. Default: 60 for
    a linear model and 28 for others, or more if `invalidation` needs them. With 0, the promise rests on `tau` and
    `versions` alone."""
    tau: float | None = Field(None, gt=0)
    """Advice must hold under every model whose score is within this distance of today's. With `accept`, it is in the
    model's own unit."""
    bound: Literal["conformal", *OTHER_BOUNDS] = "conformal"  # type: ignore[valid-type]
    """The kind of bound behind the promise. The two theorems are a paper's estimates, and need `tau`."""
    margin: float = Field(0, ge=0)
    """An extra safety margin, in log-odds, that advice must have under every model behind the promise. With `accept`,
    it is in the model's own unit. `recourse monitor` recommends a value."""
    training: Training = Training()
    """The hyperparameters of a built-in model."""
    device: Device = "cpu"
    """The device on which torch trains `mlp` and its refits, and runs your torch module. `auto` uses a GPU if there is
    one."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of every random draw."""

    @field_validator("method", mode="before")
    @classmethod
    def _name_alone(cls, method: object) -> object:
        return {"name": method} if isinstance(method, str) else method

    @field_validator("actions", mode="before")
    @classmethod
    def _bare_columns(cls, actions: object) -> object:
        if isinstance(actions, dict):
            return {name: {} if action is None else action for name, action in actions.items()}
        return {} if actions is None else actions

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.invalidation is not None and 0 < (self.refits or 0) < (needed := refits_needed(self.invalidation)):
            raise ValueError(
                f"a promise of {self.invalidation * 100:g}% takes at least {needed} refits, not {self.refits}"
            )
        if (weights := sum(inputs * outputs for inputs, outputs in pairwise(self.training.hidden))) > MAX_WEIGHTS:
            raise ValueError(f"training.hidden: that is {weights:,} weights, and the limit is {MAX_WEIGHTS:,}")
        if self.accept is not None and self.threshold is not None:
            raise ValueError("give `threshold` for a probability or `accept` for an amount, not both")
        if self.accept is None and self.tau is not None and self.tau >= 1:
            raise ValueError("tau: it is a difference between probabilities, so it must be less than 1")
        if self.bound.startswith("theorem") and self.tau is None:
            raise ValueError(f"`bound: {self.bound}` needs `tau`")
        if (self.cost == "pfc") != bool(self.comparisons):
            raise ValueError("`cost: pfc` and `comparisons` go together")
        return self


class Resolved(Settings):
    """The settings once the model is known. A job is stored as it was given, and never in this form."""

    threshold: float
    """The least score that today's model accepts."""

    @classmethod
    def of(cls, settings: Settings, threshold: float) -> "Resolved":
        keys: dict[str, Any] = {name: getattr(settings, name) for name in Settings.model_fields}
        keys["threshold"] = threshold
        return cls.model_construct(**keys)


class _MainFiles(Strict):
    """A base of `Job` only so that these keys come first: pydantic lists the fields of the last base first."""

    train: str
    """The labelled rows that the model was trained on: a file, a folder, a URL, `builtin:adult` or `builtin:german`."""
    applicants: str | None = None
    """The table of people to advise. With a built-in model it may be left out, and a fifth of `train` is then held out
    as the applicants."""
    model: str = "logistic"
    """Your model, as a file, `module:function` or an MLflow `models:/` address. Or one of the built-in models
    `logistic`, `mlp` and `boosted`, which the run trains on `train`."""


class Job(Settings, _MainFiles):
    """A job file: the settings, and where the tables and models are."""

    recent: str | None = None
    """A table of labelled rows that are newer than `train`. The promise then covers drift like theirs."""
    refit: str | None = None
    """Your training function, as `module:function`, for a model that cannot be cloned and refitted. It is called with
    `(rows, seed)` and returns a fitted model."""
    versions: list[str] = []
    """Other versions of the model, under which advice must hold too."""
    notices: Notices = Notices()
    """The wording of the letters that `recourse notices` writes."""
    csv: Csv = Csv()
    """How to read text files and workbooks, where a file could be read in more than one way."""

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        if self.applicants is None and self.model not in BUILT_IN_MODELS:
            raise ValueError("`applicants` is needed unless the model is trained here")
        if self.accept is not None and self.model in BUILT_IN_MODELS:
            raise ValueError("a model trained here gives a probability, so it takes `threshold` and not `accept`")
        return self
