"""A team's own Prefect flow: train a model, advise each branch's applicants, and check the advice.

Run it as `python nightly.py FOLDER`. It makes up its data there.
"""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from prefect import flow, task
from prefect.task_runners import ThreadPoolTaskRunner
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from recourse_core.job import Job
from recourse_flows.tasks.adviser import advise_table, check_plans, fit_adviser

COLUMNS = ["income", "debt", "years_in_job"]
BRANCHES = ["north", "south", "west"]


@flow(task_runner=ThreadPoolTaskRunner(max_workers=3), log_prints=True)
def nightly(folder: Path) -> int:
    job = train(folder)
    adviser = fit_adviser(job, folder / "adviser")
    tables = [folder / f"{branch}.csv" for branch in BRANCHES]
    places = [folder / "advice" / branch for branch in BRANCHES]
    advice = advise_table.map(adviser, tables, places)
    checks = [
        check_plans.submit(adviser, f"{place}/counterfactuals", place, before=f"{place}/applicants", wait_for=[branch])
        for place, branch in zip(places, advice, strict=True)
    ]
    count = sum(approve.map(checks).result())
    print(f"The model accepts all {count} pieces of advice.")
    return count


@task
def train(folder: Path) -> Job:
    """The team's own training. It gives the job that describes the new model."""
    history = pd.read_csv(folder / "history.csv")
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(history[COLUMNS], history["repaid"])
    joblib.dump(model, folder / "model.joblib")
    return Job(
        train=str(folder / "history.csv"),
        applicants=str(folder / "north.csv"),
        model=str(folder / "model.joblib"),
        target="repaid",
        favourable=True,
        id="application",
        invalidation=0.1,
        actions={"income": {"direction": "up", "step": 500}, "debt": {"direction": "down", "step": 100}},
    )


@task
def approve(place: str) -> int:
    """The team's own gate, before anything is sent: everyone who follows their advice must be accepted."""
    checks = pd.read_parquet(f"{place}/checks")
    if not checks["accepted"].all():
        raise ValueError(f"the model refuses some of the advice in {place}")
    return len(checks)


def make_up_data(folder: Path) -> None:
    draw = np.random.default_rng(0)

    def people(count: int) -> pd.DataFrame:
        income = draw.integers(40, 160, count) * 500
        debt = draw.integers(0, 300, count) * 100
        return pd.DataFrame({"income": income, "debt": debt, "years_in_job": draw.integers(0, 20, count)})

    folder.mkdir(parents=True, exist_ok=True)
    history = people(2_000)
    means = history["income"] - history["debt"] + 800 * history["years_in_job"]
    history.assign(repaid=means + draw.normal(0, 8_000, len(history)) > 38_000).to_csv(
        folder / "history.csv", index=False
    )
    for branch in BRANCHES:
        ids = [f"{branch}-{number}" for number in range(200)]
        people(len(ids)).assign(application=ids).to_csv(folder / f"{branch}.csv", index=False)


if __name__ == "__main__":
    place = Path(sys.argv[1]).absolute()
    make_up_data(place)
    nightly(place)
