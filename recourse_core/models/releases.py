"""Models that another release of scikit-learn saved. Many work, and the rest need that release."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from recourse_core.errors import InputError

# The attribute in which a loaded model keeps that release.
_SAVED_BY = "_recourse_saved_by"
# A pickle can fail on a class that has moved before any estimator in it gives its release.
_RELEASE_IN_PICKLE = re.compile(rb"_sklearn_version.{1,12}?(\d+\.\d+\.\d+)", re.DOTALL)


def read_noting_release(read: Callable[[bytes], Any], data: bytes) -> Any:
    """The model that `read` makes of `data`, marked with its release of scikit-learn if that is not ours."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model = read(data)
        except InputError:
            raise
        except Exception as error:
            written = _RELEASE_IN_PICKLE.search(data)
            release = _release_in(caught) or (written[1].decode() if written else None)
            if release in (None, version("scikit-learn")):
                raise
            raise InputError(f"{type(error).__name__}: {str(error)[:200]}. {_cure(release)}") from error
    if (release := _release_in(caught)) and hasattr(model, "__dict__"):
        vars(model)[_SAVED_BY] = release
    for warning in caught:
        if not _release_in([warning]):
            warnings.warn(warning.message, stacklevel=2)
    return model


@contextmanager
def blaming_release(model: Any) -> Iterator[None]:
    """Where such a model fails, says which release to install."""
    try:
        yield
    except Exception as error:
        if (release := _saved_by(model)) is None:
            raise
        cause = error if isinstance(error, InputError) else f"model: {type(error).__name__}: {error}"
        raise InputError(f"{cause}. {_cure(release)}") from error


def release_notes(model: Any) -> list[str]:
    if (release := _saved_by(model)) is None:
        return []
    return [f"The model was saved by scikit-learn {release}, and scored here by {version('scikit-learn')}."]


def _saved_by(model: Any) -> str | None:
    return getattr(model, "__dict__", {}).get(_SAVED_BY)


def _release_in(caught: list[warnings.WarningMessage]) -> str | None:
    """scikit-learn gives the release in its InconsistentVersionWarning."""
    releases = (getattr(warning.message, "original_sklearn_version", None) for warning in caught)
    return next(filter(None, releases), None)


def _cure(release: str | None) -> str:
    return (
        f"The model was saved by scikit-learn {release}, and this is {version('scikit-learn')}: "
        f"install scikit-learn=={release}, or fit it again"
    )
