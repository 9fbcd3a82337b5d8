"""An adviser in a folder. It holds no row of `train` but those for `plausible`, and pickle only as a last resort.

adviser.json          the format, every other file's hash, and where each of the user's objects is. Written last.
adviser.safetensors   all that is the product's own: settings, limits, converted models and the calibration
model.skops and such  the user's objects; see saved_objects.py
"""

import hashlib
import json
import pickle
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recourse_core.advice.saved_objects import PICKLE, ObjectReader, ObjectWriter
from recourse_core.errors import InputError
from recourse_core.models import storage
from recourse_core.runs.folder import WORK, Folder

if TYPE_CHECKING:
    from recourse_core.advice.adviser import Adviser

# Raise this with any change to the fields of a class that an adviser holds.
FORMAT = 2
INDEX = "adviser.json"
STATE = "adviser.safetensors"
IN_RUN = "adviser"
"""The subfolder in which a run keeps its adviser."""


def save(adviser: "Adviser", place: str | Path, allow_pickle: bool) -> None:
    """See `Adviser.save`."""
    folder = Folder(place)
    if set(folder.entries()) - {WORK} and not folder.exists(STATE):
        raise InputError(f"{folder} holds other files; save the adviser in a new or empty folder")
    objects = ObjectWriter(adviser, {})
    files = _files(adviser, objects)
    if objects.pickled and not allow_pickle:
        causes = "; ".join(f"{key}: {cause}" for key, cause in objects.pickled.items())
        raise InputError(f"this adviser cannot be saved without pickle ({causes})")
    _write(folder, files, objects, unwritten={})


def save_for_run(adviser: "Adviser", place: str, model_places: Mapping[str, str]) -> bytes:
    """Saves without writing a pickle. The models in `model_places`, by their keys in the job, are referred to there.

    Gives whatever else only pickle can hold, for `load_for_run`. That is empty for most jobs.
    """
    objects = ObjectWriter(adviser, model_places)
    files = _files(adviser, objects)
    unwritten = {name: files.pop(name) for name in list(files) if name.endswith(PICKLE)}
    _write(Folder(place), files, objects, unwritten)
    return pickle.dumps(unwritten) if unwritten else b""


def _files(adviser: "Adviser", objects: ObjectWriter) -> dict[str, bytes]:
    state = storage.to_bytes(adviser.without_training_rows(), objects.stand_in)
    return {STATE: state} | objects.files


def _write(folder: Folder, files: Mapping[str, bytes], objects: ObjectWriter, unwritten: Mapping[str, bytes]) -> None:
    earlier = folder.read_json(INDEX)["files"] if folder.exists(INDEX) else {}
    for name, data in files.items():
        folder.write_bytes(name, data)
    index = {
        "format": FORMAT,
        "release": version("recourse-flows"),
        "files": {name: _hash(data) for name, data in files.items()},
        "unwritten": {name: _hash(data) for name, data in unwritten.items()},
        "referred_to": objects.referred_to,
        "pickled": objects.pickled,
    }
    folder.write_json(INDEX, index)
    for name in {*earlier, WORK}.intersection(folder.entries()) - files.keys():
        folder.remove(name)


def load_adviser(place: str | Path, *, model: Any = None, allow_pickle: bool = True) -> "Adviser":
    """Loads an adviser that `Adviser.save` or `recourse advise` wrote, with no refit and no `train`.

    The model must score a set of made-up rows as it did when the adviser was saved.

    Args:
        place: The adviser's folder or fsspec URL, or that of a finished run.
        model: The model, or its file, to use in place of the saved one. Give it when a run's model file has moved.
        allow_pickle: Whether to load parts that are pickled, and model files or modules that the adviser names.
            Those run code, so pass False for a folder that you do not trust.

    Returns:
        An adviser that gives the same advice as the saved one.

    Raises:
        InputError: If the folder is damaged or of another format, or if the model is no longer the same.
    """
    folder = Folder(place)
    if not folder.exists(INDEX) and folder.exists(f"{IN_RUN}/{INDEX}"):
        folder = Folder(f"{folder}/{IN_RUN}")
    index = _index(folder, _read(folder, INDEX))
    if index["unwritten"]:
        raise InputError(
            f"the adviser in {folder} is not whole: only pickle can hold its refits or its torch module, and a run "
            "writes no pickle. Make one in Python, with `prepare(...).save(folder)`"
        )
    return _load(folder, index, {}, model, allow_pickle)


def load_for_run(place: str, unwritten: bytes, expected_hash: str) -> "Adviser":
    """The adviser that `save_for_run` wrote, provided that `adviser_hash` was `expected_hash` then."""
    folder = Folder(place)
    index = _index(folder, _read(folder, INDEX, expected_hash))
    return _load(folder, index, pickle.loads(unwritten) if unwritten else {}, None, True)


def adviser_hash(place: str) -> str:
    """Stands for the whole adviser, since its index holds the hash of every other part."""
    return _hash(_read(Folder(place), INDEX))


def _index(folder: Folder, text: bytes) -> dict[str, Any]:
    try:
        index = json.loads(text)
        found = index["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}/{INDEX} is damaged: {error}") from error
    if found != FORMAT:
        raise InputError(
            f"the adviser in {folder} has format {found}, from release {index.get('release')}, and this release reads "
            f"format {FORMAT}. Use that release, or prepare the adviser again"
        )
    return index


def _load(
    folder: Folder, index: Mapping[str, Any], unwritten: Mapping[str, bytes], model: Any, may_run_code: bool
) -> "Adviser":
    files = {name: _read(folder, name, digest) for name, digest in index["files"].items()}
    objects = ObjectReader(files | dict(unwritten), index["referred_to"], model, may_run_code)
    adviser = storage.from_bytes(files[STATE], restore=objects.restore)
    return replace(adviser, model_checks=tuple(objects.checks))


def _read(folder: Folder, name: str, digest: str | None = None) -> bytes:
    try:
        data = folder.read_bytes(name)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"there is no whole adviser in {folder}: {name} is missing") from None
    if digest is not None and _hash(data) != digest:
        raise InputError(f"{folder}/{name} was damaged or replaced after the adviser was saved")
    return data


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
