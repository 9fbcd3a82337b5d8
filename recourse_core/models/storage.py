"""The product's own objects as safetensors: arrays, and a JSON note of how they fit together. No code is stored.

Dataclasses, named tuples and pydantic models of this package are stored field by field, so a new one needs no
registering. Caches are left out: those in a `cached_property`, and fields with `init=False`.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping
from enum import Enum
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import safetensors.numpy
from pydantic import BaseModel

from recourse_core.errors import InputError

FORMAT = 2
_NOTE = "structure"
_PACKAGE = "recourse_core."
_PLAIN = (type(None), bool, int, float, str)


def to_bytes(thing: Any, stand_in: Callable[[Any], Any] | None = None) -> bytes:
    """`stand_in` is asked about every object, and gives what to store in its place, or None to store it as it is."""
    writer = _Writer(stand_in)
    note = json.dumps({"format": FORMAT, "content": writer.flat(thing)}).encode()
    return safetensors.numpy.save(writer.arrays | {_NOTE: np.frombuffer(note, dtype=np.uint8)})


def from_bytes(
    data: bytes, classes: Mapping[str, type] | None = None, restore: Callable[[Any], Any] | None = None
) -> Any:
    """What `to_bytes` was given.

    Only `classes` are built, or by default the data classes of this package. `restore` undoes `stand_in`.
    """
    arrays = safetensors.numpy.load(data)
    if _NOTE not in arrays:
        raise InputError("it holds bare weights, not a model that recourse wrote; load those through `module:function`")
    note = json.loads(arrays[_NOTE].tobytes())
    if note["format"] > FORMAT:
        raise InputError("a newer release of recourse wrote it")
    return _Reader(arrays, classes, restore).built(note["content"])


def is_own_data(kind: type) -> bool:
    """Whether objects of this class are stored field by field."""
    is_data = dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel | Enum) or hasattr(kind, "_asdict")
    return is_data and kind.__module__.startswith(_PACKAGE)


class _Writer:
    def __init__(self, stand_in: Callable[[Any], Any] | None) -> None:
        self.stand_in = stand_in
        self.arrays: dict[str, Any] = {}
        # Each object is stored once, so that those which were one are one again. Holding it keeps its id from reuse.
        self.seen: dict[int, tuple[int, Any]] = {}

    def flat(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in _PLAIN:
            return value
        if type(value) is tuple:
            return [self.flat(each) for each in value]
        if type(value) is list:
            return {"list": self.flat(tuple(value))}
        if type(value) is dict:
            return {"pairs": self.flat(tuple(value.items()))}
        if type(value) is frozenset:
            return {"set": self.flat(tuple(sorted(value, key=repr)))}
        if id(value) in self.seen:
            return {"same": self.seen[id(value)][0]}
        number = len(self.seen)
        self.seen[id(value)] = number, value
        return {"number": number} | self._object(value)

    def _object(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            key = str(len(self.arrays))
            self.arrays[key] = np.asarray(value, order="C")
            return {"array": key}
        if isinstance(value, pd.DataFrame):
            columns = tuple((name, _column_parts(column)) for name, column in value.items())
            return {"columns": self.flat(columns), "rows": len(value)}
        if self.stand_in is not None and (substitute := self.stand_in(value)) is not None:
            return {"stand_in": self.flat(substitute)}
        kind = type(value)
        if not is_own_data(kind):
            raise TypeError(f"a {kind.__module__}.{kind.__qualname__} cannot be stored as arrays")
        fields = {name: self.flat(each) for name, each in _fields(value).items()}
        return {"class": kind.__name__, "module": kind.__module__, "fields": fields}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, Enum):
        return {"value": value.value}
    if isinstance(value, BaseModel):
        return {name: getattr(value, name) for name in type(value).model_fields}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return value._asdict()


class _Reader:
    def __init__(
        self, arrays: Mapping[str, Any], classes: Mapping[str, type] | None, restore: Callable[[Any], Any] | None
    ) -> None:
        self.arrays = arrays
        self.classes = classes
        self.restore = restore
        self.seen: dict[int, Any] = {}

    def built(self, value: Any) -> Any:
        found = self._built(value)
        if isinstance(value, dict) and "number" in value:
            self.seen[value["number"]] = found
        return found

    def _built(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(map(self.built, value))
            case {"list": members}:
                return list(self.built(members))
            case {"pairs": pairs}:
                return dict(self.built(pairs))
            case {"set": members}:
                return frozenset(self.built(members))
            case {"same": number}:
                return self.seen[number]
            case {"array": key}:
                return np.array(self.arrays[key])
            case {"columns": columns, "rows": rows}:
                return pd.DataFrame({name: _column(parts) for name, parts in self.built(columns)}, pd.RangeIndex(rows))
            case {"stand_in": substitute} if self.restore is not None:
                return self.restore(self.built(substitute))
            case {"class": name, "fields": fields}:
                keys = {field: self.built(each) for field, each in fields.items()}
                if self.classes is not None:
                    return self.classes[name](**keys)
                kind = _own_class(value["module"], name)
                # Settings were validated when they were given, and may since have had their defaults filled in.
                return kind.model_construct(**keys) if issubclass(kind, BaseModel) else kind(**keys)
        return value


def _own_class(module: str, name: str) -> type:
    kind = getattr(import_module(module), name) if module.startswith(_PACKAGE) else None
    if not (isinstance(kind, type) and is_own_data(kind)):
        raise InputError(f"it names {module}.{name}, which is no data of recourse's own")
    return kind


def _column_parts(column: pd.Series) -> dict[str, Any]:
    """Arrow keeps most of pandas' types, but neither unused categories nor a column of mixed Python values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = _column_parts(pd.Series(column.cat.categories))
        return {"categories": categories, "codes": column.cat.codes.to_numpy(), "ordered": column.cat.ordered}
    if column.dtype == object and all(type(cell) in _PLAIN for cell in column):
        return {"cells": column.tolist()}
    table = pa.Table.from_pandas(column.to_frame("cells"), preserve_index=False)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return {"arrow": np.frombuffer(sink.getvalue(), dtype=np.uint8), "is_object": column.dtype == object}


def _column(parts: dict[str, Any]) -> pd.Series:
    if "categories" in parts:
        return pd.Series(pd.Categorical.from_codes(parts["codes"], _column(parts["categories"]), parts["ordered"]))
    if "cells" in parts:
        return pd.Series(parts["cells"], dtype=object)
    column = pa.ipc.open_stream(parts["arrow"].tobytes()).read_pandas()["cells"]
    return column.astype(object) if parts["is_object"] else column
