"""Plain messages for what goes wrong in loading a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from recourse_core.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    """The module, or an InputError that names the extra which installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"it needs {error.name}: pip install 'recourse-flows[{extra}]'") from error


@contextmanager
def loading(place: str) -> Iterator[None]:
    """A library, a store or a registry may raise anything. This makes an InputError of it, with the cause."""
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"cannot load the model {place}: {kind}{' '.join(str(error).split())[:400]}") from error
