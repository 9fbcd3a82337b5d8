"""Finding the models that MLflow keeps: in its registry, as `models:/name@alias` or `models:/name/3`, or in a folder.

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
from fsspec.implementations.local import LocalFileSystem

from recourse_core.errors import InputError
from recourse_core.models.load_errors import import_extra

DESCRIPTION = "MLmodel"
"""The file that makes a folder an MLflow model."""
_REGISTERED = re.compile(r"models:/(?P<name>[^/]+)(?:@(?P<alias>[^/@]+)|/(?P<version>[^/]+))")

# A loaded model may read its folder at any call, so a download lasts as long as the process.
_downloads: dict[Hashable, tuple[TemporaryDirectory[str], Path]] = {}
_downloading = Lock()


def is_registered(place: str) -> bool:
    return place.startswith("models:/")


def is_model_folder(place: str) -> bool:
    if place.startswith(("http://", "https://")):
        return False  # a web server does not list a folder's files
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


def folder_on_disk(place: str) -> Path:
    """The files of a model in the registry or in any folder, on this machine's disk."""
    if is_registered(place):
        return _registered_folder(place)
    filesystem, path = fsspec.core.url_to_fs(place, use_listings_cache=False)
    if isinstance(filesystem, LocalFileSystem):
        return Path(path)
    # MLflow writes a new id into the description whenever it saves a model.
    key = (place, filesystem.cat_file(f"{path.rstrip('/')}/{DESCRIPTION}"))
    return _downloaded(key, partial(_copy, filesystem, path))


def _registered_folder(place: str) -> Path:
    mlflow = import_extra("mlflow", "mlflow")
    place = numbered(place)
    created = None
    if parts := _REGISTERED.fullmatch(place):
        # A model that is deleted and registered again numbers its versions from 1 again.
        created = _client().get_model_version(parts["name"], parts["version"]).creation_timestamp
    key = (mlflow.get_registry_uri(), place, created)
    return _downloaded(key, lambda folder: mlflow.artifacts.download_artifacts(place, dst_path=folder))


def _client() -> Any:
    return import_extra("mlflow", "mlflow").MlflowClient()


def _copy(filesystem: fsspec.AbstractFileSystem, path: str, folder: str) -> str:
    filesystem.get(f"{path.rstrip('/')}/", folder, recursive=True)
    return folder


def _downloaded(key: Hashable, download: Callable[[str], str]) -> Path:
    with _downloading:
        if key not in _downloads:
            temporary = TemporaryDirectory(prefix="recourse-model-")
            _downloads[key] = temporary, Path(download(temporary.name))
        return _downloads[key][1]
