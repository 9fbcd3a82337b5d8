"""A small bank whose model is a bar on income, so that the right answers can be counted by hand."""

from pathlib import Path

import numpy as np
import pandas as pd

from recourse_core.advice.intake import take_in
from recourse_core.advice.steps import advise_all
from recourse_core.job import Job
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.fresh import fresh_job
from recourse_core.monitor.issued import FRESH, inspect
from recourse_core.monitor.scoring import parts_of
from recourse_core.monitor.steps import rescore
from recourse_core.runs import Folder, claim

SOUTH = "<b>south</b> [red]=1+1"
MODEL = """
import numpy as np

def score(people):
    bar = np.where(people["region"] == "north", {north}, {south})
    return 1 / (1 + np.exp((bar - people["income"] - people["savings"]).to_numpy(float) / 5_000))
"""


def people(first: int = 0, count: int = 40) -> pd.DataFrame:
    """One in four lives in the south. Incomes rise from 30,000 in steps of 1,000, so the first 20 are refused."""
    places = np.arange(count)
    region = np.where(places % 4 == 0, SOUTH, "north")
    return pd.DataFrame({"client": places + first, "income": 30_000 + 1_000 * places, "savings": 0, "region": region})


class Bank:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        train = people().assign(savings=lambda rows: rows["client"] * 1_000, repaid=lambda rows: rows["income"] > 5e4)
        train.to_parquet(folder / "train.parquet")

    def model(self, north: int, south: int | None = None) -> str:
        file = self.folder / f"bar_{north}_{south}.py"
        file.write_text(MODEL.format(north=north, south=south or north))
        return f"{file}:score"

    def job(self, applicants: pd.DataFrame | None = None, name: str = "today", **changes: object) -> Job:
        """With tau, advice reaches an income of 52,100, or 2,100 above another bar."""
        (people() if applicants is None else applicants).to_parquet(self.folder / f"{name}.parquet")
        keys = {
            "train": f"{self.folder}/train.parquet",
            "applicants": f"{self.folder}/{name}.parquet",
            "id": "client",
            "target": "repaid",
            "favourable": True,
            "model": self.model(50_000),
            "columns": ["income", "savings", "region"],
            "actions": {"income": {"direction": "up", "step": 100}},
            "groups": ["region"],
            "tau": 0.1,
        }
        return Job.model_validate(keys | changes)

    def advise(self, name: str, applicants: pd.DataFrame | None = None, **changes: object) -> Path:
        return advise(self.job(applicants, name, **changes), self.folder / "runs" / name)

    def monitor(self, name: str, model: str, job: Job | None = None, before_release: bool = False) -> dict:
        """The flow's steps, in this process."""
        history = self.folder / "checks"
        history.mkdir(exist_ok=True)
        inspection = inspect([f"{self.folder}/runs"], model, job, str(history), Watch(), before_release=before_release)
        with claim(history / name, "monitor", inspection.identity) as claimed:
            parts = parts_of(inspection)
            summary = rescore(inspection, parts, claimed.folder)
            if fresh := fresh_job(inspection, parts, claimed.folder, summary["margin"]):
                advise(fresh.job, history / name / FRESH, fresh.notes)
            claimed.finish({})
        return Folder(history / name).read_json("summary.json") | {"already_alarmed": inspection.already_alarmed}

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "checks" / name)


def advise(job: Job, out: Path, notes: dict | None = None, shard_rows: int = 7) -> Path:
    """The advise flow's steps, in this process."""
    intake = take_in(job, shard_rows)
    with claim(out, "advise", intake.identity) as claimed:
        claimed.finish({"about": advise_all(intake, claimed.folder)} | (notes or {}))
    return out
