"""Text that changes whenever a kernel's machine code would, and is the same in every process and install.

It is made from the code that is loaded, and not from files, which an upgrade can replace under a running process.
Implementations that are attached with Numba's `overload` are not found, so the package uses none.
"""

import hashlib
from collections.abc import Iterator, Mapping
from enum import EnumMeta
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

# What comes from these is known by its name.
_LIBRARIES = ("builtins", "llvmlite", "math", "numba", "numpy", "typing")


def describe_types(kind: Any) -> str:
    """A signature, or one of its types. Numba's own text leaves out the names of a named tuple's fields."""
    if isinstance(kind, tuple):
        return f"({', '.join(map(describe_types, kind))})"
    if isinstance(kind, types.BaseNamedTuple):
        return _describe_class(kind.instance_class) + describe_types(kind.types)
    if isinstance(kind, types.BaseTuple):
        return type(kind).__name__ + describe_types(kind.types)
    return str(kind)


def describe_kernel(kernel: Dispatcher) -> str:
    """The code and options of a kernel, with all the functions and constants that it uses, from whichever file."""
    return "\n".join(_parts(kernel, set(), ()))


def _parts(value: Any, seen: set[int], names: tuple[str, ...]) -> Iterator[str]:
    """`names` are all those in the function that uses `value`, and so cover the attributes it reads of a module."""
    if isinstance(value, Dispatcher):
        yield from _parts([value.targetoptions, value.locals, value.py_func], seen, names)
    elif isinstance(value, _Intrinsic):
        yield from _parts(value._defn, seen, names)
    elif isinstance(value, FunctionType):
        yield f"{value.__module__}.{value.__qualname__}"
        if id(value) not in seen and not _is_library(value.__module__):
            seen.add(id(value))
            yield from _function_parts(value, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if not _is_library(value.__name__):
            yield from _parts(_named(vars(value), names), seen, ())
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_exceptiontable.hex()} {value.co_names} {value.co_varnames}"
        yield from _parts(value.co_consts, seen, names)
    elif isinstance(value, type):
        yield _describe_class(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, set | frozenset):
        yield str(sorted(map(repr, value)))
    elif isinstance(value, dict):
        yield from _parts(sorted(value.items(), key=lambda item: repr(item[0])), seen, names)
    elif isinstance(value, tuple | list):
        yield f"{_describe_class(type(value))} of {len(value)}"
        for each in value:
            yield from _parts(each, seen, names)
    else:
        yield repr(value)


def _function_parts(function: FunctionType, seen: set[int]) -> Iterator[str]:
    names = tuple(name for code in _with_inner(function.__code__) for name in code.co_names)
    inputs = [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        getattr(function, "numba_options", None),
        [cell.cell_contents for cell in function.__closure__ or ()],
        _named(function.__globals__, names),
    ]
    yield from _parts(inputs, seen, names)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _named(namespace: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _describe_class(kind: type) -> str:
    members: list[Any] = list(kind) if isinstance(kind, EnumMeta) else []
    fields = [getattr(kind, "_fields", ()), getattr(kind, "_field_defaults", {})]
    return f"{kind.__module__}.{kind.__qualname__}{[*fields, *members]}"


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
