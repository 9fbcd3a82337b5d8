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
    """Units in each hidden layer of `mlp`: up to 16 layers of 4,096, and 5,000,000 weights between them."""
    activation: Literal["relu", "tanh"] = "relu"
    """The activation of `mlp`."""
    steps: int = Field(600, ge=1, le=MAX_STEPS)
    """Optimiser steps of `mlp`, up to 1,000,000."""
    trees: int = Field(100, ge=1, le=MAX_TREES)
    """Trees of `boosted`, up to 10,000."""


class Accept(Strict):
    """The amounts that are accepted, for a model that gives points, a price or another amount."""

    at_least: float | None = None
    """The lowest amount that is accepted, where more is better."""
    at_most: float | None = None
    """The highest amount that is accepted, where less is better."""

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give either `at_least` or `at_most`")
        return self


class MethodChoice(Strict):
    """A search and its settings."""

    name: str = "nearest"
    """The search."""
    options: dict[str, Any] = {}
    """Its settings, checked against the search's own before the run starts."""


class Settings(Strict):
    """The keys that a job file and `advise()` share. The usual ones come first, as Prefect's form keeps this order."""

    target: ColumnName | None = None
    """The column of `train` that holds the outcome."""
    favourable: Level | list[Level] | None = None
    """The outcome that people want, or a list of such outcomes. Not needed with `accept`."""
    id: ColumnName | None = None
    """The column that names each applicant. Default: the row number, in a column `row`."""
    invalidation: float | None = Field(0.05, gt=0, lt=1)
    """The promise: the highest chance that the next model refuses a person's advice. `null` asks for the cheapest
    advice and no refits."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """People are accepted when P(favourable) is at least this. Default: the model's own decision, which is its
    `predict`, or 0.5 for a model that has none."""
    accept: Accept | None = None
    """For a model that gives points, a price or another amount: the amounts that are accepted."""
    actions: dict[ColumnName, Action] = {}
    """The columns that may change, and how."""
    policy: list[str] = []
    """Hard rules that an applicant must meet too, whatever the model says, such as `utilisation <= 85`."""
    rules: Rules = Rules()
    """Rules across columns."""
    codes: dict[ColumnName, list[float]] | list[float] | None = None
    """Values that are no amounts, for each column or as one list for every number. Advice never moves into or out of
    one. Default, for a column that is not named: a few isolated negative values where it is otherwise never negative.
    `[]` means that there are none."""
    groups: list[ColumnName] = []
    """Columns to report by. The model need not use them."""
    reasons: dict[ColumnName, str | Reason] = {}
    """The wording of each column's reason for refusal, or of a `policy` rule's, as text or as `{text, code}`. Columns
    with the same text are one reason. Default: the column's name, or the rule."""
    reasons_against: Literal["cutoff", "all"] = "cutoff"
    """Whom a refused person is compared with for their reasons: applicants just above the cut-off, or everyone."""
    alternatives: int = Field(1, ge=1, le=MAX_ALTERNATIVES)
    """The most pieces of advice for one person. No two change the same column."""
    plausible: bool = False
    """Keep advice among rows like those of `train` that the model accepts. It can cost more, and reach fewer people."""
    retraining: Retraining = Retraining()
    """The rows that the next model will learn from. The default, all new rows, is the most careful."""
    time: ColumnName | None = None
    """A column of `train` that orders it in time. The promise then covers drift like its own, and is backtested."""
    slices: ColumnName | None = None
    """A column of `train`, such as a region. Advice must suit a refit on each of its values."""
    sample_weight: ColumnName | None = None
    """The column of `train` that weighted the rows when the model was fitted."""
    columns: list[ColumnName] | None = None
    """The model's columns. Default: those the model names, or else all but `target`, `id` and `time`; a model
    trained here also leaves out `groups`."""
    categories: list[ColumnName] = []
    """Columns whose numbers are labels, not amounts. Those with `order` or `values`, and those that your model
    encodes as categories, need not be listed."""
    cost: Literal["l1", "mad", "percentile", "pfc"] = "l1"
    """How a change in a number is priced: in standard deviations, in median absolute deviations, as a shift in
    percentile, or in standard deviations weighted by `comparisons`."""
    comparisons: list[Comparison] = []
    """Answers to which of two columns is harder to change, for `cost: pfc`."""
    method: MethodChoice = MethodChoice()
    """The search: a name, or `{name, options}`."""
    refits: int | None = Field(None, ge=0, le=MAX_REFITS)
    """Retrainings to replay for each source of updates. Default: 60 for a linear model and 24 for others, or as many
    as `invalidation` takes. 0 leaves the promise to `tau` and `versions`."""
    tau: float | None = Field(None, gt=0)
    """Cover every model whose score is within this of today's. With `accept`, it is in the model's own unit."""
    bound: Literal["conformal", *OTHER_BOUNDS] = "conformal"  # type: ignore[valid-type]
    """The bound that the promise rests on. The theorems need `tau`."""
    margin: float = Field(0, ge=0)
    """Extra log-odds that every model behind the promise must give the advice; with `accept`, an amount in the model's
    own unit. `recourse monitor` works it out."""
    training: Training = Training()
    """The recipe of a model trained here."""
    device: Device = "cpu"
    """Where torch trains `mlp` and its refits, and runs your torch module. `auto` takes a GPU if there is one."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Fixes every random draw."""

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
    """Labelled rows that the model learnt from: a file, a folder, a URL, or `builtin:adult` or `builtin:german`."""
    applicants: str | None = None
    """The people to advise. With a model trained here, defaults to a held-out fifth of `train`."""
    model: str = "logistic"
    """A model file, `module:function` or an MLflow `models:/` address; or `logistic`, `mlp` or `boosted` to train
    one."""


class Job(Settings, _MainFiles):
    """A job file: the settings, and where the tables and models are."""

    recent: str | None = None
    """Newer labelled rows, so that the promise covers drift like theirs."""
    refit: str | None = None
    """`module:function(rows, seed) -> model`, for models that cloning cannot refit."""
    versions: list[str] = []
    """Other versions of the model that advice must suit."""
    notices: Notices = Notices()
    """How `recourse notices` words its notices."""
    csv: Csv = Csv()
    """How to read text tables, where a file alone does not say."""

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        if self.applicants is None and self.model not in BUILT_IN_MODELS:
            raise ValueError("`applicants` is needed unless the model is trained here")
        if self.accept is not None and self.model in BUILT_IN_MODELS:
            raise ValueError("a model trained here gives a probability, so it takes `threshold` and not `accept`")
        return self
