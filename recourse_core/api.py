"""The main job in one process, with no Prefect and no Dask."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import Any, Literal, ParamSpec, TypeVar

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.plan import Evidence, Plan, plan_for
from recourse_core.advice.result import Result
from recourse_core.data.frames import Table, as_frame
from recourse_core.errors import InputError
from recourse_core.job import Accept, Action, Comparison, MethodChoice, Retraining, Rules, Settings, Training, validated
from recourse_core.job.actions import Level
from recourse_core.job.files import suggestion
from recourse_core.job.settings import BUILT_IN_MODELS, Device
from recourse_core.job.wording import Reason
from recourse_core.models.files import load_code, load_model
from recourse_core.promise.bounds import Bound
from recourse_core.promise.refits import RefitFunction
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem

Column = str | int
"""A column's name. A table made from an array numbers its columns."""
Keys = Mapping[str, Any]
"""A part of the job file, as a dictionary."""


_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")


def _naming_unknown_keys(function: Callable[_Parameters, _Returned]) -> Callable[_Parameters, _Returned]:
    """Keys often come from a job file, so a misspelt one gets the error that it would get there."""
    known = signature(function).parameters

    @wraps(function)
    def checked(*arguments: _Parameters.args, **keys: _Parameters.kwargs) -> _Returned:
        if unknown := [key for key in keys if key not in known]:
            raise InputError(f"{function.__name__}(): {unknown[0]}: unknown key{suggestion(unknown[0], known)}")
        return function(*arguments, **keys)

    return checked


@_naming_unknown_keys
def prepare(
    model: Any,
    *,
    train: Table,
    target: Column | None = None,
    favourable: Level | Sequence[Level] | None = None,
    id: Column | None = None,
    invalidation: float | None = 0.05,
    threshold: float | None = None,
    accept: Accept | Keys | None = None,
    actions: Mapping[Any, Action | Keys | None] | None = None,
    policy: Sequence[str] = (),
    rules: Rules | Keys | None = None,
    codes: Mapping[Any, Sequence[float]] | Sequence[float] | None = None,
    categories: Sequence[Column] = (),
    groups: Sequence[Column] = (),
    reasons: Mapping[Any, str | Reason | Keys] | None = None,
    reasons_against: Literal["cutoff", "all"] = "cutoff",
    alternatives: int = 1,
    plausible: bool = False,
    retraining: Retraining | Keys | None = None,
    recent: Table | None = None,
    time: Column | None = None,
    slices: Column | None = None,
    sample_weight: Column | None = None,
    refit: RefitFunction | str | None = None,
    versions: Sequence[Any] = (),
    columns: Sequence[Column] | None = None,
    cost: Literal["l1", "mad", "percentile", "pfc"] = "l1",
    comparisons: Sequence[Comparison | Keys] = (),
    method: str | MethodChoice | Keys | Solver = "nearest",
    refits: int | None = None,
    tau: float | None = None,
    bound: str | Bound | Callable[[Problem], Bound] = "conformal",
    margin: float = 0,
    training: Training | Keys | None = None,
    device: Device = "cpu",
    seed: int = 0,
) -> Adviser:
    """Checks a job and calibrates its promise once, so that you can then advise any number of applicants.

    The parameters are the job file's keys, with objects in place of files.

    Args:
        model: Your fitted classifier or pipeline, which takes the raw columns. It may also be a torch module, a
            function from a pandas DataFrame to P(favourable), a model file, or your own `Adapter` around a model.
            "logistic", "mlp" and "boosted" train a built-in model on `train`.
        train: The labelled rows that the model was trained on, as a pandas, Polars or Arrow table.
        target: The label column of `train`.
        favourable: The value of `target` that people want, or a list of such values. It is not needed with `accept`.
        id: The column that identifies each applicant. Default: the row number, in a column called `row`.
        invalidation: The promise: the highest share of promised advice that the retrained model may refuse, on average.
            None turns the promise off, and gives the cheapest advice that works today.
        threshold: Applicants are accepted when P(favourable) is at least this. Default: the model's own `predict`
            decides, or 0.5 if it has none.
        accept: The outputs that count as accepted, for a model that gives points, a price or another amount, as in
            `{"at_least": 605}` or `{"at_most": 12.5}`.
        actions: The columns that advice may change, each with its limits, as in `{"debt": {"direction": "down"}}`.
        policy: Knock-out rules that an applicant must meet whatever the model says, such as `["utilisation <= 85"]`.
        rules: Dependencies between columns that advice must respect: `derived`, `linked`, `require`, `one_hot` and
            `max_changes`.
        codes: Special values in numeric columns, such as -9 for no record. Advice never moves into or out of one. Give
            a list for each column, or one list for all; `[]` means none. Default: guessed from a column's isolated
            negative values.
        categories: Columns of numbers that should be treated as categories. You need not list those that have `order`
            or `values`, or that your model encodes as categories.
        groups: Columns to break the results down by, such as `sex`. The model need not use them.
        reasons: How to word each column or `policy` rule as a reason for refusal, as text or as `{"text": ..., "code":
            ...}`. Columns with the same text count as one reason. Default: the column's name, or the rule itself.
        reasons_against: The group that a refused person is compared with to find their reasons: the rows of `train`
            just above the cut-off, or all rows.
        alternatives: The most pieces of advice to give one person. No two of them change the same column.
        plausible: Whether advice must lead to a row that resembles the accepted rows of `train`. Such advice can cost
            more, and reach fewer people.
        retraining: How the next model's training rows relate to today's, as in `{"keep": 1, "new": 0.25}`. The default
            assumes all new rows, which is the most cautious.
        recent: A table of labelled rows that are newer than `train`. The promise then covers drift like theirs.
        time: A column that orders `train` in time. The promise is then backtested, and covers drift like that within
            `train`.
        slices: A column of `train`, such as a region. The model is refitted on the rows with each of its values, and
            advice must hold under those refits.
        sample_weight: The column of `train` that holds the sample weights that the model was fitted with.
        refit: Your training function, `refit(rows, seed) -> model`, for a model that cannot be cloned and refitted.
        versions: Other versions of the model, or their files, under which advice must hold too.
        columns: The model's input columns. Default: the names that the model stores, or else every column but `target`,
            `id` and `time`. A built-in model also leaves out `groups`.
        cost: How the size of a change to a number is measured: in standard deviations, in median absolute deviations,
            as a shift in percentile, or in standard deviations weighted by `comparisons`.
        comparisons: Survey answers that say which of two columns is harder to change, for `cost="pfc"`.
        method: The search method, as a name, as `{"name": ..., "options": ...}`, or as your own solver.
        refits: The number of simulated retrainings that calibrate the promise, for each source of model updates.
            Default: 60 for a linear model and 28 for others, or more if `invalidation` needs them. With 0, the promise
            rests on `tau` and `versions` alone.
        tau: Advice must hold under every model whose score is within this distance of today's. With `accept`, it is in
            the model's own unit.
        bound: The kind of bound behind the promise. "conformal" uses replays and the models that you give. "theorem-12"
            and "theorem-13" are a paper's estimates, and need `tau`. You may also pass your own `Bound`, or a function
            or class that makes one from the problem.
        margin: An extra safety margin, in log-odds, that advice must have under every model behind the promise. With
            `accept`, it is in the model's own unit. `recourse monitor` recommends a value.
        training: The hyperparameters of a built-in model.
        device: The device on which torch trains `mlp` and its refits, and runs your torch module. `auto` uses a GPU if
            there is one.
        seed: The seed of every random draw.

    Returns:
        An adviser, which several threads may share, and which can be saved.

    Raises:
        InputError: If the model, a table or a setting cannot be used. The message names the cause.
    """
    return adviser_for(_plan(**locals()))


@_naming_unknown_keys
def advise(
    model: Any,
    applicants: Table,
    *,
    train: Table,
    target: Column | None = None,
    favourable: Level | Sequence[Level] | None = None,
    id: Column | None = None,
    invalidation: float | None = 0.05,
    threshold: float | None = None,
    accept: Accept | Keys | None = None,
    actions: Mapping[Any, Action | Keys | None] | None = None,
    policy: Sequence[str] = (),
    rules: Rules | Keys | None = None,
    codes: Mapping[Any, Sequence[float]] | Sequence[float] | None = None,
    categories: Sequence[Column] = (),
    groups: Sequence[Column] = (),
    reasons: Mapping[Any, str | Reason | Keys] | None = None,
    reasons_against: Literal["cutoff", "all"] = "cutoff",
    alternatives: int = 1,
    plausible: bool = False,
    retraining: Retraining | Keys | None = None,
    recent: Table | None = None,
    time: Column | None = None,
    slices: Column | None = None,
    sample_weight: Column | None = None,
    refit: RefitFunction | str | None = None,
    versions: Sequence[Any] = (),
    columns: Sequence[Column] | None = None,
    cost: Literal["l1", "mad", "percentile", "pfc"] = "l1",
    comparisons: Sequence[Comparison | Keys] = (),
    method: str | MethodChoice | Keys | Solver = "nearest",
    refits: int | None = None,
    tau: float | None = None,
    bound: str | Bound | Callable[[Problem], Bound] = "conformal",
    margin: float = 0,
    training: Training | Keys | None = None,
    device: Device = "cpu",
    seed: int = 0,
) -> Result:
    """Gives advice to every applicant whom the model refuses. It calls `prepare`, and then `Adviser.advise`.

    Besides `applicants`, it takes the same parameters as `prepare`.

    Args:
        applicants: The people to advise, as a pandas, Polars or Arrow table.

    Returns:
        The advice, with its summary and its report.

    Raises:
        InputError: If the model, a table or a setting cannot be used. The message names the cause.
    """
    keys = dict(locals())
    people = as_frame(keys.pop("applicants"), "applicants")
    plan = _plan(**keys)
    # A missing column should not have to wait for the refits.
    plan.check_applicants(people)
    return adviser_for(plan).advise(people)


def adviser_for(plan: Plan) -> Adviser:
    """Calibrates in this process."""
    return Adviser.of(plan, plan.calibrate())


def _plan(model: Any, train: Table, recent: Table | None, refit: Any, versions: Sequence[Any], **keys: Any) -> Plan:
    solver = None if isinstance(keys["method"], str | Mapping | MethodChoice | None) else keys.pop("method")
    own_bound = None if isinstance(keys["bound"], str) else keys.pop("bound")
    # None asks for a key's default, but for `invalidation` it means no promise.
    given = {key: _plain(value) for key, value in keys.items() if value is not None or key == "invalidation"}
    settings = validated(Settings, given, "advise()")
    evidence = Evidence(
        recent=None if recent is None else as_frame(recent, "recent"),
        refit=load_code(refit) if isinstance(refit, str) else refit,
        versions=[_loaded(version) for version in versions],
        bound=own_bound,
    )
    return plan_for(_loaded(model), as_frame(train, "train"), settings, evidence, solver=solver)


def _plain(value: Any) -> Any:
    """NumPy's scalars, as in `favourable=labels.max()`, are no Python numbers to pydantic."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _loaded(model: Any) -> Any:
    is_place = hasattr(model, "__fspath__") or (isinstance(model, str) and model not in BUILT_IN_MODELS)
    return load_model(model) if is_place else model
