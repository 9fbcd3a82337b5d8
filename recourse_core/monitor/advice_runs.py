"""The finished runs that issued advice."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recourse_core.advice.assignment import MODEL
from recourse_core.data.groups import group_labels
from recourse_core.job.files import CODE_REFERENCE
from recourse_core.runs import Run, hash_model
from recourse_core.runs.hashes import hash_json


@dataclass(frozen=True)
class Issued:
    """A finished advise run."""

    name: str
    run: Run
    model: str
    """The `model_key` of the model that its advice was made for."""

    @classmethod
    def of(cls, name: str, run: Run) -> "Issued":
        hashes = run.manifest["hashes"]
        if "model" not in hashes:
            return cls(name, run, hash_model(f"{run}/{MODEL}"))
        return cls(name, run, model_key(run.manifest["job"]["model"], hashes))

    @property
    def job(self) -> dict[str, Any]:
        return self.run.manifest["job"]

    @property
    def date(self) -> str:
        return self.run.manifest["date"]

    @property
    def id(self) -> str:
        return self.run.manifest["about"]["id"]

    @property
    def has_ids(self) -> bool:
        return self.id != "row"

    @property
    def origin(self) -> str:
        """The run whose row numbers this one uses."""
        return self.run.manifest.get("rows_of", self.name)

    def schema(self, table: str) -> pa.Schema:
        return pq.read_schema(self.run.path(self.run.parts(table)[0]), filesystem=self.run.filesystem)

    def person_keys(self, ids: pd.Series) -> pd.Series:
        """Text that names the same person in every run."""
        keys = group_labels(ids)
        return keys if self.has_ids or pd.api.types.is_string_dtype(ids) else f"{self.origin}/" + keys


def model_key(place: str, hashes: Mapping[str, str]) -> str:
    """Equal for two runs only if they had the same model. A module's file alone says nothing of its weights."""
    if CODE_REFERENCE.fullmatch(place):
        return hash_json([hashes["model"], hashes.get("scores")])
    return hashes["model"]
