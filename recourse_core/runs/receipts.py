"""Proof that one piece of a run is done, so that the next attempt can pass it by."""

import hashlib
from collections.abc import Mapping
from typing import Any

from recourse_core.runs.folder import WORK, Folder

RECEIPTS = f"{WORK}/receipts"


def _receipt(piece: str) -> str:
    return f"{RECEIPTS}/{piece}.json"


def deliver(folder: Folder, piece: str, files: Mapping[str, bytes], notes: Any = None) -> None:
    """Writes the piece's files, and then a receipt with their hashes and with `notes`, which are JSON."""
    for name, data in files.items():
        folder.write_bytes(name, data)
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    folder.write_json(_receipt(piece), {"files": hashes, "notes": notes})


def is_delivered(folder: Folder, piece: str) -> bool:
    """Whether the piece has a receipt, and every one of its files is as it was written."""
    try:
        hashes = folder.read_json(_receipt(piece))["files"]
        return all(hashlib.sha256(folder.read_bytes(name)).hexdigest() == digest for name, digest in hashes.items())
    except (FileNotFoundError, ValueError):
        return False


def notes_of(folder: Folder, piece: str) -> Any:
    return folder.read_json(_receipt(piece))["notes"]
