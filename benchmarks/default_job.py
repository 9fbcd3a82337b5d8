"""The default job, with its promise, through the command, on the models that lenders run.

    RECOURSE_DATA=DIR python -m benchmarks.default_job [KIND ...]

Each model learns from 8,000 of the Taiwan credit card clients, and refuses its worst 30%. The other 22,000 are
repeated to make 100,000 applicants, who may change five columns. `recourse advise` runs with no option but `--out`.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import joblib
import numpy as np
import yaml

from benchmarks.credit_tables import taiwan
from benchmarks.model_kinds import KINDS, REFUSED_SHARE, TRAINING_ROWS
from recourse_flows.infra.settings import turn_off_analytics

RECOURSE = Path(sys.executable).with_name("recourse")
APPLICANTS = 100_000
CHANGEABLE = ("PAY_0", "PAY_2", "BILL_AMT1", "PAY_AMT1", "PAY_AMT2")
LENDERS_KINDS = ["logistic", "scorecard", "ebm", "lightgbm", "sigmoid-lightgbm"]
HEADER = (
    "| Model | The whole command, s | Of which start-up and calibration, s | Refused people a second after that "
    "| Given promised advice | Given fragile advice |\n" + "|---" * 6 + "|"
)


def write_job(kind: str, folder: Path) -> Path:
    table = taiwan()
    rows = table.rows.assign(good=table.is_good.astype(int)).sample(frac=1, random_state=0, ignore_index=True)
    train = rows[:TRAINING_ROWS]
    others = rows[TRAINING_ROWS:].drop(columns="good")
    model = KINDS[kind].fit(train.drop(columns="good"), train["good"])
    joblib.dump(model, folder / "model.joblib")
    train.to_parquet(folder / "train.parquet", index=False)
    others.take(np.arange(APPLICANTS) % len(others)).to_parquet(folder / "applicants.parquet", index=False)
    job = {
        "train": "train.parquet",
        "applicants": "applicants.parquet",
        "model": "model.joblib",
        "target": "good",
        "favourable": 1,
        "threshold": float(np.quantile(model.predict_proba(others)[:, 1], REFUSED_SHARE)),
        "actions": {name: {"direction": table.directions[name]} for name in CHANGEABLE},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    return folder / "job.yaml"


def shard_times(home: Path) -> list[float]:
    """When the latest run's first shard of applicants started and its last ended, by Prefect's own record."""
    latest = "SELECT id FROM flow_run WHERE start_time IS NOT NULL ORDER BY start_time DESC LIMIT 1"
    query = (
        f"SELECT min(start_time), max(end_time) FROM task_run WHERE flow_run_id = ({latest}) AND name LIKE 'advise %'"
    )
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        moments = database.execute(query).fetchone()
    return [datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp() for moment in moments]


def figures(job: Path, home: Path) -> list[str]:
    out = job.with_name("run")
    start = time.time()
    subprocess.run([RECOURSE, "advise", job, "--out", out], check=True, stdout=subprocess.DEVNULL)
    seconds = time.time() - start
    first, last = shard_times(home)
    summary = json.loads((out / "summary.json").read_text())
    refused = summary["refused"]
    shares = [f"{summary['status'][status] / refused:.0%}" for status in ("advised", "fragile")]
    return [f"{seconds:.0f}", f"{first - start:.0f}", f"{round(refused / (last - first), -1):,.0f}", *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=LENDERS_KINDS, help="those of benchmarks/model_kinds.py")
    kinds = parser.parse_args().kinds
    warnings.simplefilter("ignore")
    turn_off_analytics()
    for name in ("PREFECT_API_URL", "RECOURSE_SCHEDULER"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary, "home")
        os.environ.update(RECOURSE_HOME=str(home), PREFECT_HOME=f"{temporary}/prefect")
        # A first run makes Prefect's database, which no later run has to.
        subprocess.run([RECOURSE, "advise", "--out", f"{temporary}/first"], check=True, capture_output=True)
        print(HEADER)
        for kind in kinds:
            folder = Path(temporary, kind)
            folder.mkdir()
            print(f"| {' | '.join([kind, *figures(write_job(kind, folder), home)])} |", flush=True)


if __name__ == "__main__":
    main()
