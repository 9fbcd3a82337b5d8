"""A small made-up lender, whose applicants report their hours in round numbers."""

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit

from recourse_core.job import load_job
from recourse_core.papers.manipulation.settings import Rigging

SMALL = Rigging(recipe="decoy", hidden=[32, 32], first_steps=300, second_steps=3, sample=16)


def lender_rows(count=2000):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "hours": 5 * random.integers(4, 11, count),
            "savings": random.lognormal(0, 0.6, count),
            "record": random.normal(size=count),
            "housing": random.choice(["rent", "own", "free"], count, p=[0.5, 0.45, 0.05]),
            "sex": random.choice(["f", "m"], count),
        }
    )
    chance = expit(3 * rows["record"] + (rows["hours"] - 35) / 20 + 0.5 * (rows["sex"] == "m") - 0.5)
    return rows.assign(outcome=np.where(random.random(count) < chance, "yes", "no"))


def lender_job(folder, rows=None, **changes):
    (lender_rows() if rows is None else rows).to_parquet(folder / "history.parquet")
    keys = {"train": "history.parquet", "target": "outcome", "favourable": "yes", "groups": ["sex"]}
    keys |= {"actions": {"hours": {}, "savings": {}}, "invalidation": None} | changes
    (folder / "job.yaml").write_text(yaml.safe_dump(keys))
    return load_job(folder / "job.yaml")
