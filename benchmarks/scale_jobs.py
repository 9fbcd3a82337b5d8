"""The jobs that benchmarks/scale.py runs. Each function writes a job and its tables, and gives the job's file."""

from collections.abc import Callable
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV

from recourse_core.data.tables import BUILT_IN, read_table

GROUP_ROWS = 1_000_000
SLEEPING_MODEL = """
import time

def score(people):
    time.sleep({seconds} * people["slow"].sum())
    return 0.1 + 0.8 * (people["income"] >= 1_000).to_numpy()
"""


def _write(folder: Path, name: str, rows: int, draw: Callable[[int], pd.DataFrame], job: dict) -> Path:
    place = folder / f"{name}-{rows}.parquet"
    schema = pa.Schema.from_pandas(draw(1).assign(id=0), preserve_index=False)
    with pq.ParquetWriter(place, schema) as writer:
        for first in range(0, rows, GROUP_ROWS):
            people = draw(min(GROUP_ROWS, rows - first))
            writer.write_table(pa.Table.from_pandas(people.assign(id=first + np.arange(len(people))), schema))
    place.with_suffix(".yaml").write_text(yaml.safe_dump(job | {"applicants": str(place), "id": "id"}, sort_keys=False))
    return place.with_suffix(".yaml")


def adult_job(folder: Path, rows: int, actions: list[str] | None = None) -> Path:
    """The Adult example, for people drawn from Adult with their age and hours shaken."""
    adult = read_table("builtin:adult").drop(columns="income")
    random = np.random.default_rng(0)

    def draw(count: int) -> pd.DataFrame:
        people = adult.iloc[random.integers(len(adult), size=count)]
        shaken = {
            name: (people[name] + random.integers(-3, 4, count)).clip(adult[name].min(), adult[name].max())
            for name in ("age", "hours_per_week")
        }
        return people.assign(**{name: column.to_numpy() for name, column in shaken.items()})

    job = yaml.safe_load((BUILT_IN / "adult.yaml").read_text())
    job["actions"] = {name: job["actions"][name] for name in actions or job["actions"]}
    return _write(folder, "adult", rows, draw, job)


def _borrowers(count: int, random: np.random.Generator) -> pd.DataFrame:
    income = random.lognormal(10.6, 0.4, count).round(-2)
    debt = (income * random.beta(2, 5, count)).round(-2)
    return pd.DataFrame(
        {
            "age": random.integers(21, 70, count),
            "income": income,
            "debt": debt,
            "dti": (debt / income).round(3),
            "savings": np.where(random.random(count) < 0.1, np.nan, random.gamma(1.2, 4_000, count).round(-2)),
            "years_in_job": random.poisson(4, count),
            "late_payments": random.poisson(0.6, count),
            "inquiries": random.poisson(1.5, count),
            "open_accounts": random.poisson(5, count),
            "region": random.integers(4, size=count),
        }
    )


def booster_job(folder: Path, rows: int) -> Path:
    """A calibrated LightGBM of 50 trees on made-up borrowers, with a ratio rule and the default promise."""
    random = np.random.default_rng(0)
    train = _borrowers(10_000, random)
    odds = 3.4 - 7 * train["dti"] + 0.2 * train["years_in_job"] + train["savings"].fillna(2_000) / 8_000
    odds -= 0.7 * train["late_payments"] + 0.25 * train["inquiries"]
    repaid = random.logistic(size=len(train)) < odds
    booster = LGBMClassifier(n_estimators=50, num_leaves=15, learning_rate=0.1, n_jobs=1, verbose=-1)
    model = CalibratedClassifierCV(booster, method="isotonic", cv=3, ensemble=False)
    joblib.dump(model.fit(train.drop(columns="region"), repaid), folder / "booster.joblib")
    train.assign(repaid=repaid).to_parquet(folder / "borrowers.parquet")
    job = {
        "train": "borrowers.parquet",
        "target": "repaid",
        "favourable": True,
        "model": "booster.joblib",
        "actions": {
            "income": {"direction": "up", "max_change": "0.25 * income", "weight": 2},
            "debt": {"direction": "down"},
            "savings": {"direction": "up", "max_change": 8_000},
            "inquiries": {"direction": "down"},
        },
        "rules": {"derived": {"dti": "debt / income"}},
        "groups": ["region"],
    }
    return _write(folder, "booster", rows, lambda count: _borrowers(count, random), job)


def sleeping_job(folder: Path, rows: int, seconds_a_row: float) -> Path:
    """A model that accepts every applicant, and sleeps for each. It does not sleep for the training rows."""
    (folder / "sleeping.py").write_text(SLEEPING_MODEL.format(seconds=seconds_a_row))
    pd.DataFrame({"income": np.arange(500, 1_500), "slow": 0}).to_parquet(folder / "incomes.parquet")
    job = {
        "train": "incomes.parquet",
        "model": "sleeping.py:score",
        "invalidation": None,
        "actions": {"income": {"direction": "up"}},
    }
    return _write(folder, "sleeping", rows, lambda count: pd.DataFrame({"income": [1_200] * count, "slow": 1}), job)
