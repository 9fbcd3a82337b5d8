"""Proof that one piece of a run is done, so that the next attempt can pass it by."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from recourse_core.runs.folder import WORK, Folder

RECEIPTS = f"{WORK}/receipts"


class VouchingFolder(Folder):
    """A run's folder, whose receipts also say what each piece was made from. Only pieces made from that count.

    `inputs` is a hash of that. `confirm` is called before each delivery, and raises if the hash no longer holds.
    """

    def __init__(self, folder: Folder, inputs: str, confirm: Callable[[], None] | None = None) -> None:
        vars(self).update(vars(folder))
        self.inputs = inputs
        self.confirm = confirm


def _receipt(piece: str) -> str:
    return f"{RECEIPTS}/{piece}.json"


def _inputs(folder: Folder) -> str | None:
    return folder.inputs if isinstance(folder, VouchingFolder) else None


def deliver(folder: Folder, piece: str, files: Mapping[str, bytes], notes: Any = None) -> None:
    """Writes the piece's files, and then a receipt with their hashes and with `notes`, which are JSON."""
    if isinstance(folder, VouchingFolder) and folder.confirm:
        folder.confirm()
    for name, data in files.items():
        folder.write_bytes(name, data)
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    folder.write_json(_receipt(piece), {"inputs": _inputs(folder), "files": hashes, "notes": notes})


def is_delivered(folder: Folder, piece: str) -> bool:
    """Whether the piece has a receipt for these inputs, and every one of its files is as it was written."""
    try:
        receipt = folder.read_json(_receipt(piece))
        if _inputs(folder) not in (None, receipt.get("inputs")):
            return False
        hashes = receipt["files"]
        return all(hashlib.sha256(folder.read_bytes(name)).hexdigest() == digest for name, digest in hashes.items())
    except (FileNotFoundError, ValueError):
        return False


def notes_of(folder: Folder, piece: str) -> Any:
    return folder.read_json(_receipt(piece))["notes"]
