"""Loading models from files, modules and MLflow."""

import io
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import fsspec

from recourse_core.data.schema import Column, Schema
from recourse_core.errors import InputError
from recourse_core.job import Training
from recourse_core.job.files import CODE_REFERENCE
from recourse_core.models import storage
from recourse_core.models.convert.xgboost_boosters import STOPS_AT_BEST
from recourse_core.models.load_errors import import_extra, loading
from recourse_core.models.mlflow_models import load_mlflow_model
from recourse_core.models.mlflow_places import is_model_folder, is_registered
from recourse_core.models.network import Dense
from recourse_core.models.onnx_models import OnnxModel
from recourse_core.models.releases import read_noting_release
from recourse_core.models.skops_types import ALLOWED_TYPES
from recourse_core.models.trained import TrainedModel
from recourse_core.models.trees import Tree, Trees

_STORED = {each.__name__: each for each in (TrainedModel, Schema, Column, Training, Dense, Trees, Tree)}
_CATBOOST_CLASS_LOSSES = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")


def load_model(place: str | Path) -> Any:
    """Loads a model as its own library holds it.

    Args:
        place: A file or an MLflow model's folder, on disk or at an fsspec URL; `models:/name@alias` or
            `models:/name/3` in MLflow's registry; or `module:name` for an object in your code.

    Raises:
        InputError: If it cannot be loaded. The message has the cause.
    """
    place = str(place)
    if "://" not in place and CODE_REFERENCE.fullmatch(place):
        return load_code(place)
    with loading(place):
        # What is named like a file is never taken for a folder, which could run code where the file cannot.
        if is_registered(place) or (_suffix(place) not in _READERS and is_model_folder(place)):
            return read_noting_release(lambda _: load_mlflow_model(place), b"")
        if _suffix(place) not in _READERS:
            raise InputError(
                "give logistic, mlp, boosted, module:function, models:/name@alias, an MLflow model's folder, or a file "
                f"that ends in {', '.join(_READERS)}"
            )
        try:
            # A worker may outlive the file's last listing, which holds its old size.
            with fsspec.open(place, "rb", use_listings_cache=False) as file:
                data = file.read()
        except FileNotFoundError:
            raise InputError("there is no such file") from None
        return read_model(_suffix(place), data)


def _suffix(place: str) -> str:
    return PurePosixPath(place.partition("?")[0]).suffix.lower()


def read_model(suffix: str, data: bytes) -> Any:
    """The model in the bytes of a file whose name ends in `suffix`, such as ".skops"."""
    return read_noting_release(_READERS[suffix], data)


def load_code(reference: str) -> Any:
    """The object that `module:name` or `path/to/module.py:name` names."""
    if not (code := CODE_REFERENCE.fullmatch(reference)):
        raise InputError(f"{reference!r} should have the form module:function")
    try:
        module = _module_at(Path(code["module"])) if code["module"].endswith(".py") else import_module(code["module"])
        return getattr(module, code["name"])
    except Exception as error:
        raise InputError(f"cannot load {reference}: {type(error).__name__}: {error}") from error


def _module_at(path: Path) -> Any:
    """The file is run anew each time, since a worker may outlive an edit, or serve another job's file of that name."""
    spec = spec_from_file_location(path.stem, path)
    assert spec is not None
    module = module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    loaded = sys.modules.get(path.stem)
    # Pickled models find their classes by module name. Never shadow a library, though.
    if loaded is None or getattr(loaded, "__recourse_job_module__", False):
        module.__recourse_job_module__ = True  # type: ignore[attr-defined]
        sys.modules[path.stem] = module
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def _joblib(data: bytes) -> Any:
    return import_module("joblib").load(io.BytesIO(data))


def _skops(data: bytes) -> Any:
    skops = import_module("skops.io")
    types = skops.get_untrusted_types(data=data)
    if foreign := [name for name in types if name not in ALLOWED_TYPES]:
        raise InputError(f"it would run {', '.join(foreign)}; if you trust that, load it through `module:function`")
    return skops.loads(data, trusted=types)


def _xgboost(data: bytes) -> Any:
    booster = import_extra("xgboost", "xgboost").Booster(model_file=bytearray(data))
    if booster.attr("scikit_learn") is not None:
        booster.set_attr(**{STOPS_AT_BEST: "1"})
    return booster


def _lightgbm(data: bytes) -> Any:
    return import_extra("lightgbm", "lightgbm").Booster(model_str=data.decode())


def _catboost(data: bytes, file_format: str = "cbm") -> Any:
    catboost = import_extra("catboost", "catboost")
    # Only from a file does CatBoost also read the parameters that a refit needs.
    with TemporaryDirectory() as folder:
        file = Path(folder) / "model"
        file.write_bytes(data)
        loss = catboost.CatBoost().load_model(str(file), file_format).get_all_params().get("loss_function", "")
        is_classifier = loss.partition(":")[0] in _CATBOOST_CLASS_LOSSES
        model = catboost.CatBoostClassifier() if is_classifier else catboost.CatBoostRegressor()
        return model.load_model(str(file), file_format)


def _json(data: bytes) -> Any:
    """Both XGBoost and CatBoost save models as JSON."""
    return _catboost(data, "json") if b'"features_info"' in data else _xgboost(data)


def _torch(data: bytes) -> Any:
    model = import_module("torch").load(io.BytesIO(data), map_location="cpu", weights_only=False)
    if isinstance(model, dict):
        raise InputError("it holds a state_dict; save the whole module, or build it in `module:name`")
    return model


_READERS: dict[str, Callable[[bytes], Any]] = {
    ".safetensors": lambda data: storage.from_bytes(data, _STORED),
    ".joblib": _joblib,
    ".pkl": _joblib,
    ".pickle": _joblib,
    ".skops": _skops,
    ".json": _json,
    ".ubj": _xgboost,
    ".txt": _lightgbm,
    ".lgb": _lightgbm,
    ".cbm": _catboost,
    ".onnx": OnnxModel,
    ".pt": _torch,
    ".pth": _torch,
}
