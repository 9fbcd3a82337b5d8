"""A small job whose model can be made to stall or to crash at one applicant, so that tests need not race with it."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from tests.support.services import until

ROWS = 240
SHARD_ROWS = 40
TRIPWIRE_ROW = 170
SHARDS = ROWS // SHARD_ROWS
TRIPWIRE_SHARD = "advise shard 4 (rows 160 to 199)"
TABLES = ("advice", "counterfactuals", "applicants")

MODEL = """
import os, time
from pathlib import Path
import numpy as np

TRAP = Path(__file__).with_name("trap")
WEIGHTS = Path(__file__).with_name("weights")
BAR = int(WEIGHTS.read_text()) if WEIGHTS.exists() else 50_000

def fit(rows, seed):
    bar = 2 * rows["income"].mean() - 50_000
    return lambda people: 1 / (1 + np.exp((bar - people["income"] + people["debt"]).to_numpy(float) / 5_000))

def score(people):
    if (people["tripwire"] == 1).any() and TRAP.exists():
        if TRAP.read_text() == "crash":
            os._exit(1)
        if TRAP.read_text() == "raise":
            raise MemoryError("no room for secret-170")
        TRAP.with_name("caught").write_text(str(os.getpid()))
        while TRAP.exists():
            time.sleep(0.05)
    return 1 / (1 + np.exp((BAR - people["income"] + people["debt"]).to_numpy(float) / 5_000))
"""


def people(rows: int, seed: int) -> pd.DataFrame:
    draw = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": draw.integers(200, 800, rows) * 100,
            "debt": draw.integers(0, 50, rows) * 100,
            "tripwire": 0,
            "region": draw.choice(["north", "<b>south</b> | [x](y)"], rows),
        }
    )


@dataclass(frozen=True)
class Lender:
    folder: Path

    @classmethod
    def write(cls, folder: Path, **changes: object) -> "Lender":
        folder.mkdir(exist_ok=True)
        train = people(400, 0)
        train.assign(repaid=train["income"] - train["debt"] > 50_000).to_csv(folder / "train.csv", index=False)
        applicants = people(ROWS, 1).assign(customer=[f"secret-{row}" for row in range(ROWS)])
        applicants.loc[TRIPWIRE_ROW, "tripwire"] = 1
        applicants.loc[SHARD_ROWS : 2 * SHARD_ROWS, "income"] = 79_000  # a shard in which nobody gets advice
        applicants.loc[5, "region"] = "secret-hamlet"
        applicants.to_parquet(folder / "applicants.parquet", row_group_size=64)
        (folder / "model.py").write_text(MODEL)
        job = {
            "train": "train.csv",
            "applicants": "applicants.parquet",
            "id": "customer",
            "target": "repaid",
            "favourable": True,
            "model": "model.py:score",
            "refit": "model.py:fit",
            "invalidation": 0.25,
            "refits": 3,
            "columns": ["income", "debt", "tripwire"],
            "actions": {"income": {"direction": "up", "step": 500}},
            "groups": ["region"],
        }
        (folder / "job.yaml").write_text(yaml.safe_dump(job | changes))
        return cls(folder)

    def advise(self, out: object, *options: object) -> list[object]:
        """The command's arguments."""
        return ["advise", self.folder / "job.yaml", "--out", out, "--shard-rows", SHARD_ROWS, *options]

    def set_trap(self, kind: str) -> None:
        (self.folder / "caught").unlink(missing_ok=True)
        (self.folder / "trap").write_text(kind)

    def caught(self, command: subprocess.Popen[str]) -> int:
        """Waits for a worker to stall, and gives its process id."""
        file = self.folder / "caught"
        until(lambda: (file.exists() and file.read_text()) or command.poll() is not None, "a worker to stall")
        assert command.poll() is None, command.communicate()
        return int(file.read_text())

    def release(self) -> None:
        (self.folder / "trap").unlink(missing_ok=True)


def assert_same_rows(out: os.PathLike | str, expected: os.PathLike | str, **options: object) -> None:
    for table in TABLES:
        found = pd.read_parquet(f"{out}/{table}", **options)
        pd.testing.assert_frame_equal(found, pd.read_parquet(f"{expected}/{table}"), check_exact=True)
