"""Which files make up a table."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import fsspec

from recourse_core.errors import InputError

BUILT_IN = Path(__file__).parent / "builtin"
FORMATS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "text": (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".data", ".asc"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
# Such a log says which files still count. The others hold removed rows, or rows of a write that failed.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "_spark_metadata": "Spark streaming"}
_NO_PARTS = ("*.md", "*.pdf", "*.log", "*.crc", "*.ini", "*.yaml", "*.yml", "readme*", "*manifest*", "thumbs.db")


@dataclass(frozen=True)
class Source:
    """The files that make up a table, in the order of its rows."""

    filesystem: fsspec.AbstractFileSystem
    root: str
    files: list[str]
    format: str


def locate(place: str | Path) -> Source:
    """The files at `place` as they are now. A file that may hold rows is never left out in silence."""
    if (place := str(place)).startswith("builtin:"):
        if place not in ("builtin:adult", "builtin:german"):
            raise InputError("the built-in tables are builtin:adult and builtin:german")
        place = str(BUILT_IN / f"{place.removeprefix('builtin:')}.parquet")
    # fsspec would keep listings and sizes for as long as a worker lives. The option travels with the filesystem.
    filesystem, root = fsspec.core.url_to_fs(place, use_listings_cache=False)
    if not filesystem.exists(root):
        raise InputError("there is no such file or folder")
    files = [root] if filesystem.isfile(root) else _parts(filesystem, root)
    formats = {file: _format(filesystem, file) for file in files}
    if not formats:
        raise InputError("the folder holds no table")
    if odd := [file for file in files if formats[file] != formats[files[0]]]:
        raise InputError(f"the folder mixes kinds of file, such as {files[0]} and {odd[0]}")
    return Source(filesystem, root, files, formats[files[0]])


def _parts(filesystem: fsspec.AbstractFileSystem, root: str) -> list[str]:
    top = root.rstrip("/")
    while "=" in top.rpartition("/")[2]:  # one partition of a table, whose log lies higher up
        top = top.rpartition("/")[0]
    for log, kind in _LOGS.items():
        if filesystem.exists(f"{top}/{log}"):
            raise InputError(
                f"{top}/{log} makes it a {kind} table, whose files may hold removed rows: export it as Parquet"
            )
    parts = []
    for file, details in sorted(filesystem.find(root, detail=True).items()):
        path = PurePosixPath(file).relative_to(root)
        is_hidden = any(name.startswith(("_", ".", "~$")) and "=" not in name for name in path.parts)
        is_note = details["size"] == 0 or any(map(PurePosixPath(path.name.lower()).match, _NO_PARTS))
        if not is_hidden and (_format_by_name(file) or not is_note):
            parts.append(file)
    return parts


def _format(filesystem: fsspec.AbstractFileSystem, file: str) -> str:
    if format := _format_by_name(file):
        return format
    if filesystem.head(file, 4) == b"PAR1":  # Hive and Athena give their parts no suffix
        return "parquet"
    raise InputError(
        f"{file} is no table that can be read: a name ends in one of {', '.join(sum(FORMATS.values(), ()))}"
    )


def _format_by_name(file: str) -> str | None:
    name = PurePosixPath(file.partition("?")[0].lower())
    if fsspec.utils.infer_compression(name.name):
        return "text" if PurePosixPath(name.stem).suffix in FORMATS["text"] else None
    return next((format for format, suffixes in FORMATS.items() if name.suffix in suffixes), None)
