"""Importing a library that only some models need."""

from importlib import import_module
from typing import Any

from recourse_core.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    """The module, or an InputError that names the extra which installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"it needs {error.name}: pip install 'recourse-flows[{extra}]'") from error
