"""Files that can only be read as they were when they were hashed.

A worker reads a small part of a large file, so each block has a hash of its own, and is checked as it is read.
"""

import hashlib
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

import fsspec

from recourse_core.runs.changes import changed

# A shard reads at most this much more than it needs at each end, and a gigabyte has only 16 kB of hashes.
BLOCK_BYTES = 1 << 20
_HASH_BYTES = 16
# Parquet reads each column from its own place in the file, so each keeps a block in use.
_CACHED_BLOCKS = 64


@dataclass(frozen=True)
class FileHashes:
    whole: str
    """The file's SHA-256."""
    size: int
    blocks: bytes
    """The hashes of its blocks, one after another."""

    @classmethod
    def of(cls, filesystem: fsspec.AbstractFileSystem, path: str) -> "FileHashes":
        whole = hashlib.sha256()
        size = 0
        blocks = []
        with filesystem.open(path, "rb") as file:
            while block := file.read(BLOCK_BYTES):
                whole.update(block)
                size += len(block)
                blocks.append(_block_hash(block))
        return cls(whole.hexdigest(), size, b"".join(blocks))


def _block_hash(block: bytes) -> bytes:
    return hashlib.sha256(block).digest()[:_HASH_BYTES]


class CheckedFiles(fsspec.AbstractFileSystem):
    """Some files of `filesystem`. Reading a byte that differs raises RunError, which names the job's `key`."""

    cachable = False

    def __init__(self, filesystem: fsspec.AbstractFileSystem, hashes: Mapping[str, FileHashes], key: str) -> None:
        super().__init__()
        self._filesystem = filesystem
        self.hashes = hashes
        self._key = key

    def only(self, paths: Iterable[str]) -> "CheckedFiles":
        """Fewer files, which are less to send to a worker."""
        return CheckedFiles(self._filesystem, {path: self.hashes[path] for path in paths}, self._key)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> io.BufferedReader:
        try:
            file = self._filesystem.open(path, "rb")
        except FileNotFoundError:
            raise changed(self._key) from None
        return io.BufferedReader(_CheckedFile(file, self.hashes[path], self._key))


class _CheckedFile(io.RawIOBase):
    def __init__(self, file: BinaryIO, hashes: FileHashes, key: str) -> None:
        self._file = file
        self._hashes = hashes
        self._key = key
        self._position = 0
        self._block = lru_cache(_CACHED_BLOCKS)(self._read_block)

    def _read_block(self, number: int) -> bytes:
        self._file.seek(number * BLOCK_BYTES)
        block = self._file.read(BLOCK_BYTES)
        if _block_hash(block) != self._hashes.blocks[number * _HASH_BYTES : (number + 1) * _HASH_BYTES]:
            raise changed(self._key)
        return block

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._hashes.size:
            return 0
        number, start = divmod(self._position, BLOCK_BYTES)
        data = self._block(number)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._hashes.size}
        self._position = origins[whence] + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._block.cache_clear()
        self._file.close()
        super().close()
