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
    """Checks a job and calibrates its promise, once, for any number of later calls.

    The parameters are the job file's keys, with objects in place of files.

    Args:
        model: A fitted classifier or pipeline on raw columns, a torch module, a function from a pandas DataFrame to
            P(favourable), a model file, your own `Adapter` around a model, or "logistic", "mlp" or "boosted" to
            train one.
        train: Labelled rows that the model learnt from, as a pandas, Polars or Arrow table.
        target: The column of `train` that holds the outcome.
        favourable: The outcome that people want, or a list of such outcomes. Not needed with `accept`.
        id: The column that names each applicant. Default: the row number, in a column `row`.
        invalidation: The promise: the highest share of advice that the next model may refuse. None asks for the
            cheapest advice and no refits.
        threshold: People are accepted when P(favourable) is at least this. Default: the model's own decision.
        accept: For a model that gives points, a price or another amount: `{"at_least": 605}`, or `at_most`.
        actions: The columns that may change, and how, as in `{"debt": {"direction": "down"}}`.
        policy: Hard rules that an applicant must meet too, whatever the model says, as in `["utilisation <= 85"]`.
        rules: Rules across columns: `derived`, `linked`, `require`, `one_hot` and `max_changes`.
        codes: Values that are no amounts, for each column or as one list for every number. Advice never moves into
            or out of one. Default: a few isolated negative values in a column that is otherwise never negative.
        categories: Columns whose numbers are labels, not amounts.
        groups: Columns to report by. The model need not use them.
        reasons: The wording of each column's or rule's reason for refusal, as text or as `{"text": .., "code": ..}`.
        reasons_against: Whom a refused person is compared with: applicants just above the cut-off, or everyone.
        alternatives: The most pieces of advice for one person. No two change the same column.
        plausible: Whether to keep advice among rows like those of `train` that the model accepts.
        retraining: The rows that the next model will learn from, as in `{"keep": 1, "new": 0.25}`. Default: all new
            rows, which is the most careful.
        recent: Newer labelled rows, so that the promise covers drift like theirs.
        time: A column that orders `train` in time. The promise then covers drift like its own, and is backtested.
        slices: A column of `train`, such as a region. Advice must suit a refit on each of its values.
        sample_weight: The column of `train` that weighted the rows when the model was fitted.
        refit: Your training code, `refit(rows, seed) -> model`, for a model that cloning cannot refit.
        versions: Other versions of the model, or their files, that advice must suit.
        columns: The model's columns. Default: those that it names, or else all but `target`, `id` and `time`.
        cost: How a change in a number is priced: in standard deviations, in median absolute deviations, as a shift
            in percentile, or in standard deviations weighted by `comparisons`.
        comparisons: Answers to which of two columns is harder to change, for `cost="pfc"`.
        method: The search: a name, `{"name": .., "options": ..}`, or your own solver.
        refits: Retrainings to replay for each source of updates. Default: 60 for a linear model and 28 for others,
            or as many as `invalidation` takes. 0 leaves the promise to `tau` and `versions`.
        tau: Cover every model whose score is within this of today's.
        bound: What the promise rests on: "conformal" for replays and given models, "theorem-12", "theorem-13", your
            own `Bound`, or a function or class that makes one from the problem.
        margin: Extra log-odds that every model behind the promise must give the advice. With `accept`, it is an
            amount in the model's own unit.
        training: The recipe of a model that is trained here.
        device: Where torch trains "mlp" and runs your torch module. "auto" takes a GPU if there is one.
        seed: Fixes every random draw.

    Returns:
        An adviser, which answers from any number of threads and can be saved.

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
    """Advice for every applicant whom the model refuses: `prepare`, and then `Adviser.advise`.

    Every other parameter is that of `prepare`.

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
