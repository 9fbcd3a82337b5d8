"""Keeping applicants' data out of Prefect. An exception's message can quote any cell, and Prefect would log it."""

import re
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from os.path import commonprefix
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from recourse_core.advice.known_names import known_columns
from recourse_core.errors import InputError, RunError
from recourse_core.job import Job
from recourse_core.runs import Folder
from recourse_core.runs.claims import OWNER
from recourse_core.runs.folder import SCRATCH

ERRORS = f"{SCRATCH}/errors"
HIDDEN = "…"
_QUOTED = re.compile(r"""(?<!\w)(?P<quote>['"])(?:\\.|(?!(?P=quote)).)*(?P=quote)""")
# The product's own errors quote every value, and the others speak of files and code.
_TRUSTED_ERRORS = (InputError, OSError, ImportError, SyntaxError)
# A message that holds this many of the first characters of a library's error is taken to quote that error.
_OPENING_CHARACTERS = 12


class RetryableError(RunError):
    """A failure that is not the input's fault, so that another try may succeed."""


def public_names(parameters: Mapping[str, Any]) -> set[str]:
    """Every word of a flow's parameters, given as JSON, and the columns that their model knows. Loads the model."""
    names = set(_words(parameters))
    job = Job.model_validate(parameters["job"]) if parameters.get("job") else None
    if place := parameters.get("model") or (job and job.model):
        names |= known_columns(place, job)
    return names


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        yield from re.findall(r"`([^`]+)`", value) + re.findall(r"[^\W\d]\w*", value)  # the names in a formula
    elif isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _words(each)


def masked(error: InputError, public: Collection[str]) -> str:
    """The error's message, with nothing quoted but the names in `public`, and without any library's own words.

    What the message calls a column is no exception: in a file without a header, that is someone's value.
    """
    shown = {repr(name) for name in public}
    message = str(error)
    for cause in _causes(error):
        if not isinstance(cause, _TRUSTED_ERRORS):
            message = _without(message, str(cause), shown)
    for quoted in {found[0] for found in _QUOTED.finditer(message)} - shown:
        message = message.replace(f"[{quoted[1:-1]}]", f"[{HIDDEN}]")  # as a hint spells it for the job file
    return _QUOTED.sub(lambda found: found[0] if found[0] in shown else f"'{HIDDEN}'", message)


def _causes(error: BaseException) -> Iterator[BaseException]:
    for cause in dict.fromkeys([error.__cause__, error.__context__]):
        if cause is not None:
            yield cause
            yield from _causes(cause)


def _without(message: str, text: str, shown: Collection[str]) -> str:
    """`message` with only the public names left of `text`, which it may hold in part. A library need not quote."""
    message, text = (" ".join(each.split()) for each in (message, text))
    kept = ""
    while text and (start := message.find(text[:_OPENING_CHARACTERS])) >= 0:
        passage = commonprefix([message[start:], text])  # noqa: RUF071
        names = [found[0] for found in _QUOTED.finditer(passage) if found[0] in shown]
        kept += message[:start] + " ".join([HIDDEN, *names])
        message = message[start + len(passage) :]
    return kept + message


@contextmanager
def private_check(parameters: Mapping[str, Any]) -> Iterator[None]:
    """For checking a flow's input, when there is no folder yet to keep an exception's message in."""
    try:
        yield
    except RunError:
        raise
    except InputError as error:
        raise (RetryableError if _is_transient(error) else InputError)(_bad_input(error, lambda: parameters)) from None
    except Exception as error:
        raise RunError(
            f"checking the job failed: {_type_and_place(error)}. Run it in a terminal for the details"
        ) from None


@contextmanager
def private_errors(folder: Folder, name: str, parameters: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Moves an exception's message and traceback to `folder`, and raises a RunError that says where they are.

    The words of `parameters` may be shown. By default they are those of the job that owns the folder.
    """
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        where = _save_traceback(folder, name)
        if not isinstance(error, InputError):
            raise RetryableError(f"{name} failed: {_type_and_place(error)}. {where}") from None
        cause = _bad_input(error, lambda: parameters or {"job": folder.read_json(OWNER).get("job")})
        raise (RetryableError if _is_transient(error) else RunError)(f"{name} failed: {cause}. {where}") from None


def _is_transient(error: InputError) -> bool:
    """A store or a model's server that does not answer is reported as input that cannot be read."""
    return any(isinstance(cause, ConnectionError | TimeoutError) for cause in _causes(error))


def _save_traceback(folder: Folder, name: str) -> str:
    """Writes the traceback of the exception in hand, and says where."""
    file = f"{ERRORS}/{re.sub(r'[^A-Za-z0-9.-]+', '-', name)}.txt"
    try:
        folder.write_text(file, traceback.format_exc())
    except Exception as error:  # the folder may be what failed, and each store has errors of its own
        return f"The traceback could not be saved: {_type_and_place(error)}"
    return f"The traceback is in {folder}/{file}"


def _bad_input(error: InputError, parameters: Callable[[], Mapping[str, Any]]) -> str:
    try:
        return masked(error, public_names(to_jsonable_python(parameters())))
    except Exception as failure:  # if it were raised, it would bring the first error's message to Prefect
        return f"{masked(error, ())} (all names are hidden, after {_type_and_place(failure)})"


def _type_and_place(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})" if error.filename else error.strerror
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}"
