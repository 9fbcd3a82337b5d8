"""Taking a folder for one job, and marking it finished."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recourse_core.errors import InputError
from recourse_core.runs.finished import FORMAT, MANIFEST, Run
from recourse_core.runs.folder import ATTEMPT, SCRATCH, WORK, Folder
from recourse_core.runs.locks import LOCK, FileLock, Lease, lock

OWNER = f"{WORK}/owner.json"
_LIBRARIES = ("recourse-flows", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "torch")


@dataclass(frozen=True)
class Claim:
    """The sole right to write a folder, or the news that it already holds this job's finished run."""

    folder: Folder
    owner: dict[str, Any]
    lock: FileLock | Lease | None

    @property
    def already_finished(self) -> bool:
        return self.lock is None

    def finish(self, notes: Mapping[str, Any] | None = None) -> None:
        """Writes the manifest, after which readers take the run as whole. `notes` are further keys for it."""
        assert self.lock is not None
        self.lock.confirm()
        files = {name: size for name, size in self.folder.sizes().items() if "/." not in f"/{name}"}
        date = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.folder.remove(SCRATCH)
        self.folder.write_json(
            MANIFEST, {"format": FORMAT, "date": date, **self.owner, **(notes or {}), "files": files}
        )


@contextmanager
def claim(place: str | Path, flow: str, identity: Mapping[str, Any]) -> Iterator[Claim]:
    """Takes the folder for the job that `identity` describes: its settings, and hashes of what it reads.

    A folder only ever belongs to one identity, so whatever an earlier attempt left in it can be used again.
    """
    folder = Folder(place)
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    owner = json.loads(json.dumps({"flow": flow, **identity, "versions": versions}))
    with _storage_errors(folder):
        held = None if _is_finished(folder, owner) else lock(folder)
    if held is None:
        yield Claim(folder, owner, None)
        return
    with closing(held):
        with _storage_errors(folder):
            finished = _is_finished(folder, owner)  # another run may have come and gone before the lock was ours
            if not finished:
                folder.remove(MANIFEST)
                folder.remove(SCRATCH)
                folder.write_json(OWNER, owner)
        yield Claim(folder, owner, None if finished else held)


def _is_finished(folder: Folder, owner: dict[str, Any]) -> bool:
    """Whether the folder holds this job's whole run. Raises if it holds anything but this job's."""
    if folder.exists(MANIFEST):
        run = Run(str(folder))
        _check_owner(folder, "a finished", run.manifest, owner)
        return not run.damaged_files()
    if folder.filesystem.isfile(folder.root):
        raise InputError(f"{folder} is a file, not a folder")
    visible = [name for name in folder.entries() if not name.startswith(".") and name != "lost+found"]
    if not folder.exists(OWNER):
        if visible:
            raise InputError(f"{folder} is not empty: it holds {visible[0]}. Give the run a folder of its own")
    elif visible or any(not name.startswith((OWNER, ATTEMPT, SCRATCH, LOCK)) for name in folder.sizes(WORK)):
        _check_owner(folder, "an unfinished", folder.read_json(OWNER), owner)
    return False


def _check_owner(folder: Folder, kind: str, found: dict[str, Any], owner: dict[str, Any]) -> None:
    if differences := _differences(found, owner):
        raise InputError(
            f"{folder} holds {kind} run of another job, which differs in {', '.join(differences[:3])}. "
            "Choose another folder, or delete that one"
        )


def _differences(found: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    names = []
    for key in (key for key in wanted if found.get(key) != wanted[key]):
        if isinstance(found.get(key), dict) and isinstance(wanted[key], dict):
            old = found[key]
            new = wanted[key]
            names += [f"{key}.{name}" for name in old | new if name not in old or old[name] != new.get(name)]
        else:
            names.append(key)
    return names


@contextmanager
def _storage_errors(folder: Folder) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each store's library has errors of its own
        raise InputError(f"cannot write to {folder}: {error}") from error
