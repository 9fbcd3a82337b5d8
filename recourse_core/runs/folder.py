"""A folder of output, on a local disk or at any fsspec URL. Every file in it appears whole or not at all."""

import json
import os
import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from recourse_core.errors import InputError

WORK = ".work"
SCRATCH = f"{WORK}/scratch"
ATTEMPT = f"{WORK}/attempt.json"


class Folder:
    """Files by name, relative to one place. Small to pickle, so tasks can be handed it."""

    def __init__(self, place: str | Path) -> None:
        try:
            # Other processes write here too, so a remembered listing would be wrong.
            self.filesystem, self.root = fsspec.core.url_to_fs(str(place), use_listings_cache=False)
            self._umask = int(os.environ.get("RECOURSE_UMASK", "077"), 8)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot use the folder {place}: {error}") from error
        self.root = self.root.rstrip("/")
        self.is_local = isinstance(self.filesystem, LocalFileSystem)

    def __str__(self) -> str:
        return self.root if self.is_local else self.filesystem.unstrip_protocol(self.root)

    @property
    def name(self) -> str:
        return self.root.rpartition("/")[2]

    def path(self, name: str) -> str:
        """Where `self.filesystem` has the file."""
        return f"{self.root}/{name}".rstrip("/")

    def exists(self, name: str) -> bool:
        return self.filesystem.exists(self.path(name))

    def entries(self) -> list[str]:
        """The names of the files and folders directly inside."""
        paths = self.filesystem.ls(self.root, detail=False) if self.exists("") else []
        return sorted(name for path in paths if (name := path.removeprefix(self.root).strip("/")))

    def sizes(self, under: str = "") -> dict[str, int]:
        """The name and size of every file, or of those in one subfolder."""
        found = self.filesystem.find(self.path(under), detail=True)
        return {path.removeprefix(f"{self.root}/"): found[path]["size"] for path in sorted(found)}

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.rm(self.path(name), recursive=True)

    def read_bytes(self, name: str) -> bytes:
        return self.filesystem.cat_file(self.path(name))

    def write_bytes(self, name: str, data: bytes) -> None:
        if self.is_local:
            self.write_parts(name, [data])
        else:
            self.filesystem.pipe_file(self.path(name), data)  # an object store shows an upload only when it is whole

    def write_parts(self, name: str, parts: Iterable[bytes]) -> None:
        """Writes one file from many pieces, without holding them all."""
        if not self.is_local:
            self._upload(name, parts)
            return
        draft = f"{SCRATCH}/{uuid.uuid4().hex}"
        final = Path(self.path(name))
        self._make_folder(final.parent)
        try:
            with os.fdopen(self.create(draft), "wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            self.remove(draft)
            raise OSError(error.errno, error.strerror, str(final)) from error
        Path(self.path(draft)).replace(final)

    def _upload(self, name: str, parts: Iterable[bytes]) -> None:
        upload = self.filesystem.open(self.path(name), "wb", autocommit=False)
        with ExitStack() as on_error:
            on_error.callback(upload.discard)
            with upload:
                for part in parts:
                    upload.write(part)
            on_error.pop_all()
        upload.commit()

    def create(self, name: str) -> int:
        """A descriptor for writing a local file, which only its owner can read."""
        self._make_folder(Path(self.path(name)).parent)
        return os.open(self.path(name), os.O_WRONLY | os.O_CREAT, 0o666 & ~self._umask)

    def _make_folder(self, folder: Path) -> None:
        # `parents=True` would give the levels above the default permissions.
        for level in reversed([level for level in (folder, *folder.parents) if not level.is_dir()]):
            level.mkdir(0o777 & ~self._umask, exist_ok=True)

    def write_text(self, name: str, text: str) -> None:
        self.write_bytes(name, text.encode())

    def read_json(self, name: str) -> Any:
        return json.loads(self.read_bytes(name))

    def write_json(self, name: str, value: Any) -> None:
        """Strict JSON: NumPy values become plain ones, and NaN and infinities become null."""
        plain = json.loads(json.dumps(value, default=lambda each: each.tolist()), parse_constant=lambda _: None)
        self.write_text(name, json.dumps(plain, indent=2, ensure_ascii=False) + "\n")

    def write_table(self, table: str, rows: pd.DataFrame | pa.Table, part: int = 0) -> None:
        """One part of the Parquet folder `table`. All parts should have the same types."""
        self.write_bytes(part_name(table, part), parquet_bytes(rows))

    def parts(self, table: str) -> list[str]:
        """The files of a Parquet folder, in the order of its rows."""
        return [name for name in self.sizes(table) if name.endswith(".parquet")]

    def read_table(self, name: str, columns: Sequence[str] | None = None, filters: Any = None) -> pd.DataFrame:
        """A Parquet folder, or one of its `parts`. `filters` are those of `pandas.read_parquet`."""
        return pq.read_table(self.path(name), filesystem=self.filesystem, columns=columns, filters=filters).to_pandas()


def part_name(table: str, part: int) -> str:
    return f"{table}/part-{part:06d}.parquet"


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """The frame without its index, in a form that pandas can read back."""
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    notes = table.schema.pandas_metadata
    for note, field in zip(notes["columns"], table.schema, strict=True):
        if pa.types.is_nested(field.type):
            note["numpy_type"] = "object"  # pandas cannot parse its own name for a nested Arrow type
    return table.replace_schema_metadata({"pandas": json.dumps(notes)})


def parquet_bytes(rows: pd.DataFrame | pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(to_arrow(rows) if isinstance(rows, pd.DataFrame) else rows, sink)
    return sink.getvalue().to_pybytes()
