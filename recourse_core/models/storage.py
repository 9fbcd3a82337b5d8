"""The product's own models as safetensors: arrays, and a JSON note of how they fit together. No code is stored."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from recourse_core.errors import InputError

FORMAT = 1
_NOTE = "structure"


def to_bytes(thing: Any) -> bytes:
    arrays: dict[str, Any] = {}

    def flat(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = np.ascontiguousarray(value)
            return {"array": key}
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        elif isinstance(value, BaseModel) or hasattr(value, "_asdict"):
            fields = dict(value) if isinstance(value, BaseModel) else value._asdict()
        elif isinstance(value, dict):
            return {"pairs": flat(list(value.items()))}
        elif isinstance(value, frozenset):
            return {"set": sorted(value)}
        elif isinstance(value, list | tuple):
            return [flat(each) for each in value]
        else:
            return value.item() if isinstance(value, np.generic) else value
        return {"class": type(value).__name__, "fields": {name: flat(each) for name, each in fields.items()}}

    note = json.dumps({"format": FORMAT, "content": flat(thing)}).encode()
    return safetensors.numpy.save(arrays | {_NOTE: np.frombuffer(note, dtype=np.uint8)})


def from_bytes(data: bytes, classes: Mapping[str, type]) -> Any:
    """What `to_bytes` was given, with sequences as tuples. Only `classes` are built."""
    arrays = safetensors.numpy.load(data)
    if _NOTE not in arrays:
        raise InputError("it holds bare weights, not a model that recourse wrote; load those through `module:function`")
    note = json.loads(arrays[_NOTE].tobytes())
    if note["format"] > FORMAT:
        raise InputError("a newer release of recourse wrote it")

    def built(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(built, value))
            case {"array": key}:
                return np.array(arrays[key])
            case {"pairs": pairs}:
                return dict(built(pairs))
            case {"set": members}:
                return frozenset(members)
            case {"class": name, "fields": fields}:
                return classes[name](**{field: built(each) for field, each in fields.items()})
        return value

    return built(note["content"])
