"""The parts of a saved adviser that are the user's: models, and any solver or bound of their own.

Each goes by a key, such as `model` or `versions.0`, and is kept in the first of these ways that works: as a reference
to the job's file, in a format that runs no code, or as a pickle.
"""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import cloudpickle

from recourse_core.errors import InputError
from recourse_core.models.calls import first_line
from recourse_core.models.devices import torch_device
from recourse_core.models.features import FeatureMap
from recourse_core.models.files import load_model, read_model
from recourse_core.models.model import Model
from recourse_core.models.state import ModelState
from recourse_core.models.storage import is_own_data
from recourse_core.models.trained import TrainedModel
from recourse_core.runs.hashes import hash_model

if TYPE_CHECKING:
    from recourse_core.advice.adviser import Adviser

PICKLE = ".pickle"


def _catboost_bytes(model: Any) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        model.save_model(file.name)
        return Path(file.name).read_bytes()


# For a class of model, by its package and name: the suffix and the content of its library's own file.
_NATIVE_FILES: dict[tuple[str, str], tuple[str, Callable[[Any], bytes]]] = {
    ("xgboost", "Booster"): (".ubj", lambda booster: bytes(booster.save_raw("ubj"))),
    ("lightgbm", "Booster"): (".txt", lambda booster: booster.model_to_string().encode()),
    ("catboost", "CatBoostClassifier"): (".cbm", _catboost_bytes),
    ("catboost", "CatBoostRegressor"): (".cbm", _catboost_bytes),
    ("recourse_core", "OnnxModel"): (".onnx", lambda model: model.data),
    ("recourse_core", "TrainedModel"): (".safetensors", TrainedModel.to_bytes),
}
_SAFE_SUFFIXES = {".skops", *(suffix for suffix, _ in _NATIVE_FILES.values())}


@dataclass(frozen=True)
class SavedObject:
    """Stands in for one of the user's objects."""

    key: str
    file: str | None
    """None where it is referred to."""
    state: ModelState | None = None
    """For a model: how it was read, and how it scored."""
    device: str = "cpu"


class ObjectWriter:
    """Gathers the files of the user's objects, while `storage` asks for their stand-ins."""

    def __init__(self, adviser: "Adviser", places: Mapping[str, str]) -> None:
        self.places = places
        self.device = adviser.problem.settings.device
        sources = None if adviser.plan is None else adviser.plan.sources
        versions = () if sources is None else sources.versions
        self.keys = {id(each.scorer): f"versions.{number}" for number, each in enumerate(versions)}
        self.keys[id(adviser.problem.model)] = "model"
        self.files: dict[str, bytes] = {}
        self.referred_to: dict[str, dict[str, str]] = {}
        self.pickled: dict[str, str] = {}
        """Why each of these needs pickle."""

    def stand_in(self, value: Any) -> SavedObject | FeatureMap | None:
        if isinstance(value, FeatureMap) and value.transform is not None:
            # Its function served only the conversion, and holds on to rows of `train`.
            return replace(value, transform=None)  # type: ignore[arg-type]
        if isinstance(value, Model):
            return self._model(self.keys.get(id(value), f"refit.{len(self.files)}"), value)
        if is_own_data(type(value)):
            return None
        key = f"{type(value).__name__}.{len(self.files)}"
        return SavedObject(key, self._pickle(key, value, "it is an object of your own"))

    def _model(self, key: str, model: Model) -> SavedObject:
        state = ModelState.of(model)
        if key in self.places:
            self.referred_to[key] = {"place": self.places[key], "sha256": hash_model(self.places[key])}
            return SavedObject(key, None, state, self.device)
        given = model.adapter.given_model
        cause = f"a {type(given).__name__} has no other format"
        for suffix, dump in _safe_formats(given):
            try:
                data = dump(given)
                state.restore(read_model(suffix, data), key)
            except Exception as error:
                # A library can fail in any way on a part that it does not know. The index records how.
                cause = f"it does not survive a {suffix} file: {first_line(error)}"
            else:
                self.files[key + suffix] = data
                return SavedObject(key, key + suffix, state, self.device)
        return SavedObject(key, self._pickle(key, given, cause), state, self.device)

    def _pickle(self, key: str, value: Any, cause: str) -> str:
        try:
            self.files[key + PICKLE] = cloudpickle.dumps(value)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(f"{key}: it cannot be saved, even with pickle: {first_line(error)}") from error
        self.pickled[key] = cause
        return key + PICKLE


def _safe_formats(model: Any) -> Iterator[tuple[str, Callable[[Any], bytes]]]:
    kind = type(model)
    if native := _NATIVE_FILES.get((kind.__module__.partition(".")[0], kind.__name__)):
        yield native
    if hasattr(model, "get_params"):
        yield ".skops", import_module("skops.io").dumps


class ObjectReader:
    """Turns stand-ins back into the user's objects. `model` is one to use in place of the saved model."""

    def __init__(
        self, files: Mapping[str, bytes], referred_to: Mapping[str, Mapping[str, str]], model: Any, may_run_code: bool
    ) -> None:
        self.files = files
        self.referred_to = referred_to
        self.model = model
        self.may_run_code = may_run_code
        self.checks: list[Callable[[], None]] = []
        """For each model that is only called, a check that it still scores as it did."""

    def restore(self, saved: SavedObject | FeatureMap) -> Any:
        if isinstance(saved, FeatureMap):
            return saved
        found = self._object(saved)
        if saved.state is None:
            return found
        model = saved.state.restore(found, saved.key, torch_device(saved.device))
        if model.scorer is model:
            self.checks.append(partial(saved.state.confirm, model))
        return model

    def _object(self, saved: SavedObject) -> Any:
        if saved.key == "model" and self.model is not None:
            if saved.state is not None and not saved.state.can_recognise:
                raise InputError(
                    "model: the saved model scores none of the made-up rows by which another could be shown to be "
                    "the same, so load the adviser without `model`"
                )
            return load_model(os.fspath(self.model)) if isinstance(self.model, str | os.PathLike) else self.model
        suffix = PurePosixPath(saved.file or self.referred_to[saved.key]["place"]).suffix
        if not self.may_run_code and suffix not in _SAFE_SUFFIXES:
            raise InputError(f"{saved.key}: loading it could run code, and `allow_pickle` is false")
        if saved.file is None:
            return self._referred_to(saved.key)
        data = self.files[saved.file]
        return pickle.loads(data) if suffix == PICKLE else read_model(suffix, data)

    def _referred_to(self, key: str) -> Any:
        """A file that is swapped between its hash and its loading is caught by its scores."""
        place = self.referred_to[key]["place"]
        if hash_model(place) != self.referred_to[key]["sha256"]:
            raise InputError(f"{key}: {place} has changed since the adviser was saved")
        return load_model(place)
