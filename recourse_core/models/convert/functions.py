"""Reading a function such as `lambda x: np.log1p(x.clip(lower=0))` as a chain of elementwise operations.

The function is called once, on a stand-in that records what is done to it. The stand-in has no values, so a function
that looks at any, or that joins two arrays, fails on it and is not converted.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from recourse_core.models.features import as_matrix
from recourse_core.models.structure import Effect, Shape, Stage

# The effect of each of NumPy's functions of one argument. Its source is filled in later.
_UNARY = {
    **dict.fromkeys(("negative", "positive"), Effect(None)),
    **dict.fromkeys(("absolute", "fabs"), Effect(None, kinks=[0.0])),
    **dict.fromkeys(("log", "log2", "log10", "sqrt", "cbrt", "square"), Effect(None, Shape.MONOTONE, [0.0])),
    **dict.fromkeys(("arcsinh", "arctan", "tanh", "expit"), Effect(None, Shape.MONOTONE)),
    "reciprocal": Effect(None, Shape.MONOTONE, [0.0]),
    "log1p": Effect(None, Shape.MONOTONE, [-1.0]),
    "sign": Effect(None, Shape.FLAT, [0.0]),
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
# With these, a function could treat the stand-in otherwise than it treats real values.
_INSPECTIONS = {"isinstance", "type", "hasattr", "getattr"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Operation:
    function: Callable[[Any], Any]
    effect: Effect


class Traced(NDArrayOperatorsMixin):
    """Stands for an array, and keeps the operations that led to it."""

    def __init__(self, operations: Sequence[Operation] = (), failures: list[str] | None = None) -> None:
        self.operations = operations
        # Shared along the chain, so that a failure is not lost on a function that catches it.
        self.failures = [] if failures is None else failures

    def then(self, function: Callable[[Any], Any], effect: Effect) -> "Traced":
        return Traced([*self.operations, Operation(function, effect)], self.failures)

    def fail(self, what: str) -> Any:
        self.failures.append(what)
        raise TypeError(f"{what} is not a known elementwise operation")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Traced":
        name = ufunc.__name__
        if method != "__call__" or options:
            return self.fail(name)
        if name in _UNARY:
            return self.then(ufunc, _UNARY[name])
        is_first = inputs[0] is self
        other = inputs[-1] if is_first else inputs[0]
        if len(inputs) != 2 or not isinstance(other, Real):
            return self.fail(name)
        effect = _binary_effect(name, float(other), is_first) or self.fail(name)
        return self.then(lambda values: ufunc(values, other) if is_first else ufunc(other, values), effect)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> "Traced":
        if function is not np.clip or arguments[0] is not self:
            return self.fail(function.__name__)
        return self.clip(*arguments[1:], **{name.removeprefix("a_"): value for name, value in options.items()})

    def clip(self, lower: Any = None, upper: Any = None, **others: Any) -> "Traced":
        lower = others.pop("min", lower)
        upper = others.pop("max", upper)
        if others:
            return self.fail("clip")
        raised = self if lower is None else np.maximum(self, lower)  # type: ignore[call-overload]
        return raised if upper is None else np.minimum(raised, upper)  # type: ignore[call-overload]

    def fillna(self, value: Any) -> "Traced":
        if not isinstance(value, Real):
            return self.fail("fillna")
        return self.then(lambda values: np.where(np.isnan(values), float(value), values), Effect(None))

    def astype(self, kind: Any) -> "Traced":
        is_flag = bool(self.operations) and self.operations[-1].effect.shape == Shape.FLAT
        return self if is_flag or np.dtype(kind) == np.float64 else self.fail("astype")

    def to_numpy(self) -> "Traced":
        return self

    def copy(self) -> "Traced":
        return self

    @property
    def values(self) -> "Traced":
        return self

    def __getattr__(self, name: str) -> Any:
        return self.fail(name)

    def __bool__(self) -> bool:
        return self.fail("a test of the values")


def _binary_effect(name: str, other: float, is_first: bool) -> Effect | None:
    """The effect of an operation with a constant, where the array is the first argument or the second."""
    if name in ("add", "subtract", "multiply") or (name == "divide" and is_first):
        return Effect(None)
    if name == "divide" or (name == "power" and is_first):
        return Effect(None, Shape.MONOTONE, [0.0])
    if name in ("maximum", "minimum", "fmax", "fmin"):
        return Effect(None, kinks=[other])
    return Effect(None, Shape.FLAT, [other]) if name in _COMPARISONS else None


def traced(function: Callable[[Traced], Any]) -> Sequence[Operation] | None:
    """The operations that `function` applies to its argument, or None if they are not all known."""
    start = Traced()
    try:
        end = function(start)
    except Exception as error:  # the user's function may fail on the stand-in in any way
        _log.debug("A function is not elementwise: %s: %s", type(error).__name__, error)
        return None
    return end.operations if isinstance(end, Traced) and not start.failures else None


def stage_after_operations(operations: Sequence[Operation], stage: Stage, name: str) -> Stage:
    for operation in operations:
        effects = [replace(operation.effect, source=at) for at in range(len(stage.amounts))]
        stage = stage.after(partial(_applied, operation.function), effects, name)
    return stage


def _applied(function: Callable[[Any], Any], table: Any) -> Any:
    return function(as_matrix(table))


def stage_after_function(function: Callable[..., Any], options: Mapping[str, Any], stage: Stage) -> Stage:
    """What a FunctionTransformer's function makes of the features of `stage`."""
    name = f"its function {getattr(function, '__name__', type(function).__name__)}"
    inspects = _INSPECTIONS.intersection(getattr(getattr(function, "__code__", None), "co_names", ()))
    operations = None if inspects else traced(partial(function, **options))
    if operations is None:
        return stage.doubted(f"{name} is not a chain of known elementwise operations")
    return stage_after_operations(operations, stage, name)
