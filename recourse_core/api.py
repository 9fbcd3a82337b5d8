"""The main job in one process, with no Prefect and no Dask."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.plan import Evidence, Plan, plan_for
from recourse_core.advice.result import Result
from recourse_core.errors import InputError
from recourse_core.job import Settings, validated
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.models.files import load_code, load_model
from recourse_core.promise.refits import RefitFunction


def advise(model: Any, applicants: pd.DataFrame, *, train: pd.DataFrame, **keys: Any) -> Result:
    """Advice for every applicant whom `model` refuses.

    `model` is a fitted classifier or pipeline on raw columns, a torch module, a function from a DataFrame to
    P(favourable), a model file, or "logistic", "mlp" or "boosted" to train one. The other keys are the job file's,
    with `recent` as a DataFrame, `refit` as a function and `versions` as models.
    """
    plan = _plan(model, train, **keys)
    plan.check_applicants(_table(applicants, "applicants"))
    return adviser_for(plan).advise(applicants)


def prepare(model: Any, *, train: pd.DataFrame, **keys: Any) -> Adviser:
    """The checks and the calibration of `advise`, done once: call `.advise(applicants)` on the result at will."""
    return adviser_for(_plan(model, train, **keys))


def adviser_for(plan: Plan) -> Adviser:
    return Adviser(plan, plan.calibrate())


def _plan(
    model: Any,
    train: pd.DataFrame,
    *,
    recent: pd.DataFrame | None = None,
    refit: RefitFunction | str | None = None,
    versions: Sequence[Any] = (),
    **keys: Any,
) -> Plan:
    # NumPy scalars, as in `favourable=labels.max()`, are no Python numbers to pydantic.
    settings = validated(Settings, {key: _plain(value) for key, value in keys.items()}, "advise()")
    evidence = Evidence(
        None if recent is None else _table(recent, "recent"),
        load_code(refit) if isinstance(refit, str) else refit,
        [_model(version) for version in versions],
    )
    return plan_for(_model(model), _table(train, "train"), settings, evidence)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _model(model: Any) -> Any:
    is_place = hasattr(model, "__fspath__") or (isinstance(model, str) and model not in BUILT_IN_MODELS)
    return load_model(model) if is_place else model


def _table(table: Any, role: str) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{role}: give a pandas DataFrame, not a {type(table).__name__}")
    return table
