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
from recourse_core.monitor.losses import Batch
from recourse_core.runs import Run, hash_model
from recourse_core.runs.hashes import hash_json


@dataclass(frozen=True)
class Issued:
    """A finished advise run."""

    name: str
    run: Run
    model: str
    """The `model_key` of the model that its advice was made for."""
    origin: str
    """The name of the run whose row numbers this one uses."""

    def batch(self, is_judged: bool) -> Batch:
        evidence = self.run.manifest["about"].get("evidence")
        refused = self.run.summary["refused"]
        return Batch(self.name, self.date, self.job["invalidation"], self.job["margin"], refused, evidence, is_judged)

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

    def schema(self, table: str) -> pa.Schema:
        return pq.read_schema(self.run.path(self.run.parts(table)[0]), filesystem=self.run.filesystem)

    def person_keys(self, ids: pd.Series) -> pd.Series:
        """Text that names the same person in every run."""
        keys = group_labels(ids)
        return keys if self.has_ids or pd.api.types.is_string_dtype(ids) else f"{self.origin}/" + keys


def issued_by(runs: Mapping[str, Run]) -> list[Issued]:
    """These runs by their names, oldest first. Runs on the very same applicants share their row numbers."""
    first_on_table: dict[object, str] = {}
    issued = []
    for name, run in sorted(runs.items(), key=lambda item: item[1].manifest["date"]):
        job = run.manifest["job"]
        hashes = run.manifest["hashes"]
        model = model_key(job["model"], hashes) if "model" in hashes else hash_model(f"{run}/{MODEL}")
        # Without `applicants`, they are the rows of `train` that the seed holds out.
        table = hashes.get("applicants") or (hashes["train"], job["seed"])
        origin = run.manifest.get("rows_of") or first_on_table.setdefault(table, name)
        issued.append(Issued(name, run, model, origin))
    return issued


def model_key(place: str, hashes: Mapping[str, str]) -> str:
    """Equal for two runs only if they had the same model. A module's file alone says nothing of its weights."""
    if CODE_REFERENCE.fullmatch(place):
        return hash_json([hashes["model"], hashes.get("scores")])
    return hashes["model"]
