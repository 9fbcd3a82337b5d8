"""Models that MLflow keeps: in its registry, as `models:/name@alias` or `models:/name/3`, or in a folder.

MLflow finds its registry as it always does, by MLFLOW_TRACKING_URI or MLFLOW_REGISTRY_URI.
"""

import re
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import fsspec
import numpy as np
import pandas as pd
import yaml
from fsspec.implementations.local import LocalFileSystem

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter
from recourse_core.models.convert.xgboost_boosters import STOPS_AT_BEST
from recourse_core.models.extras import import_extra
from recourse_core.models.onnx_models import OnnxModel

DESCRIPTION = "MLmodel"
"""The file that makes a folder an MLflow model."""
# A model may have several flavours. A library's own comes first, since that one can be converted and refitted.
NATIVE_FLAVOURS = ("xgboost", "lightgbm", "catboost", "sklearn", "statsmodels", "pytorch")
_REGISTERED = re.compile(r"models:/(?P<name>[^/]+)(?:@(?P<alias>[^/@]+)|/(?P<version>[^/]+))")

# A loaded model may read its folder at any call, so a download lasts as long as the process.
_downloads: dict[Hashable, tuple[TemporaryDirectory[str], Path]] = {}
_downloading = Lock()


def is_registered(place: str) -> bool:
    return place.startswith("models:/")


def is_model_folder(place: str) -> bool:
    filesystem, path = fsspec.core.url_to_fs(place, use_listings_cache=False)
    return filesystem.isfile(f"{path.rstrip('/')}/{DESCRIPTION}")


def numbered(place: str) -> str:
    """`models:/name/3`, for the version that an alias, a stage or `latest` stands for now. Other places stay."""
    parts = _REGISTERED.fullmatch(place)
    if parts is None or (parts["version"] or "").isdigit():
        return place
    client = _client()
    name = parts["name"]
    if parts["alias"]:
        versions = [client.get_model_version_by_alias(name, parts["alias"])]
    else:
        stages = None if parts["version"].lower() == "latest" else [parts["version"]]
        versions = client.get_latest_versions(name, stages)
    if not versions:
        raise InputError("the registry has no such version")
    return f"models:/{name}/{max(int(each.version) for each in versions)}"


def registered_folder(place: str) -> Path:
    """The model's files, on this machine's disk."""
    mlflow = import_extra("mlflow", "mlflow")
    place = numbered(place)
    created = None
    if parts := _REGISTERED.fullmatch(place):
        # A model that is deleted and registered again numbers its versions from 1 again.
        created = _client().get_model_version(parts["name"], parts["version"]).creation_timestamp
    key = (mlflow.get_registry_uri(), place, created)
    return _downloaded(key, lambda folder: mlflow.artifacts.download_artifacts(place, dst_path=folder))


def load_mlflow_model(place: str) -> Any:
    """The model as its own library holds it. One that has no such flavour is called through `pyfunc`."""
    folder = registered_folder(place) if is_registered(place) else _on_disk(place)
    flavours = yaml.safe_load((folder / DESCRIPTION).read_text(encoding="utf-8"))["flavors"]
    for flavour in NATIVE_FLAVOURS:
        if flavour in flavours:
            model = import_extra(f"mlflow.{flavour}", "mlflow").load_model(str(folder))
            return _as_booster(model) if flavour == "xgboost" and hasattr(model, "get_booster") else model
    if "onnx" in flavours:
        return OnnxModel(import_extra("mlflow.onnx", "mlflow").load_model(str(folder)).SerializeToString())
    return import_extra("mlflow.pyfunc", "mlflow").load_model(str(folder))


def _as_booster(estimator: Any) -> Any:
    """XGBoost's file drops an estimator's training parameters, so its refits would follow the wrong recipe."""
    booster = estimator.get_booster()
    booster.set_attr(**{STOPS_AT_BEST: "1"})
    return booster


def _client() -> Any:
    return import_extra("mlflow", "mlflow").MlflowClient()


def _on_disk(place: str) -> Path:
    filesystem, path = fsspec.core.url_to_fs(place, use_listings_cache=False)
    if isinstance(filesystem, LocalFileSystem):
        return Path(path)
    # MLflow writes a new id into the description whenever it saves a model.
    key = (place, filesystem.cat_file(f"{path.rstrip('/')}/{DESCRIPTION}"))
    return _downloaded(key, partial(_copy, filesystem, path))


def _copy(filesystem: fsspec.AbstractFileSystem, path: str, folder: str) -> str:
    filesystem.get(f"{path.rstrip('/')}/", folder, recursive=True)
    return folder


def _downloaded(key: Hashable, download: Callable[[str], str]) -> Path:
    with _downloading:
        if key not in _downloads:
            temporary = TemporaryDirectory(prefix="recourse-model-")
            _downloads[key] = temporary, Path(download(temporary.name))
        return _downloads[key][1]


class PyfuncAdapter(Adapter):
    """An MLflow model that can only be called. Its signature, if it has one, names its columns."""

    gives_favourable = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        inputs = model.metadata.get_input_schema()
        if inputs is not None and inputs.has_input_names() and not inputs.is_tensor_spec():
            self.columns = [str(name) for name in inputs.input_names()]

    @classmethod
    def takes(cls, model: Any) -> bool:
        return type(model).__name__ == "PyFuncModel"

    @property
    def name(self) -> str:
        return "MLflow pyfunc model"

    def predict(self, frame: pd.DataFrame) -> Floats:
        return np.asarray(self.model.predict(frame))
