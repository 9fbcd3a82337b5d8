"""Keeping applicants' data out of Prefect. An exception's message can quote any cell, and Prefect would log it."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recourse_core.errors import InputError, RunError
from recourse_core.runs import Folder
from recourse_core.runs.folder import SCRATCH

ERRORS = f"{SCRATCH}/errors"
_QUOTED = re.compile(r"""(?P<column>columns? )?(?<!\w)(?P<quote>['"])(?P<text>(?:\\.|(?!(?P=quote)).)*)(?P=quote)""")


def masked(message: str, public: str = "") -> str:
    """`message` without what it quotes, but for columns' names and for strings in the JSON text `public`."""
    return _QUOTED.sub(lambda found: found[0] if found["column"] or f'"{found["text"]}"' in public else "'…'", message)


@contextmanager
def private_errors(folder: Folder, name: str) -> Iterator[None]:
    """Moves an exception's message and traceback to the run's folder, and raises one that says where they are."""
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        file = f"{ERRORS}/{re.sub(r'[^A-Za-z0-9.-]+', '-', name)}.txt"
        where = ""
        with suppress(Exception):  # the folder may be what failed
            folder.write_text(file, traceback.format_exc())
            where = f". The traceback is in {folder}/{file}"
        raise RunError(f"{name} failed: {_cause(error)}{where}") from None


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return masked(str(error))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})" if error.filename else error.strerror
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}"
