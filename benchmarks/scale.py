"""What `recourse advise` costs around the search. Linux only; run it on a quiet machine.

python benchmarks/scale.py rows      time and memory at one and ten million applicants, and one worker against two
python benchmarks/scale.py tasks     the CPU time that one more Prefect task costs each process
python benchmarks/scale.py start     the Adult example, beside an empty flow on Prefect's temporary server
"""

import argparse
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from recourse_core.data.tables import BUILT_IN, read_table
from recourse_flows.infra.settings import turn_off_analytics

RECOURSE = str(Path(sys.executable).with_name("recourse"))
EMPTY_FLOW = """
from prefect import flow, task
from prefect_dask import DaskTaskRunner

@task
def nothing(number): ...

local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}

@flow(task_runner=DaskTaskRunner(cluster_kwargs=local))
def empty():
    nothing.map(range(8)).result()

if __name__ == "__main__":
    empty()
"""


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mb: dict[str, float]
    cpu_seconds: Counter[str]


def role(process: psutil.Process, root: int) -> str:
    command = " ".join(process.cmdline())
    named = {"infra.server": "server", "infra.workers": "scheduler", "forkserver": "workers"}
    return "driver" if process.pid == root else next((name for key, name in named.items() if key in command), "other")


def measure(*command: object) -> Measure:
    """Runs a command, and follows all its processes. Peaks are the kernel's own, so none falls between samples."""
    start = time.perf_counter()
    seen = {}
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=(log := tempfile.TemporaryFile()))  # noqa: SIM115
    while True:
        with suppress(psutil.Error):
            for each in (process, *process.children(recursive=True)):
                with suppress(OSError, TypeError, psutil.Error):
                    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{each.pid}/status").read_text())[1]) * 1024
                    seen[each] = role(each, process.pid), peak / 1e6, sum(each.cpu_times()[:2])
        with suppress(psutil.TimeoutExpired):
            status = process.wait(0.25)
            break
    seconds = time.perf_counter() - start
    peaks = {}
    cpu = Counter()
    for each in seen:
        with suppress(psutil.Error):
            each.kill()  # Prefect's temporary servers can outlive their flow
    log.seek(0)
    assert status == 0, log.read().decode()
    for name, peak, used in seen.values():
        peaks[name] = max(peaks.get(name, 0), peak)
        cpu[name] = cpu[name] + used
    return Measure(seconds, peaks, cpu)


def write_job(folder: Path, rows: int, actions: list[str] | None = None) -> Path:
    """The Adult example, for people drawn from Adult with their age and hours shaken, in row groups of a million."""
    adult = read_table("builtin:adult").drop(columns="income")
    draw = np.random.default_rng(0)
    place = folder / f"{rows}.parquet"
    schema = pa.Schema.from_pandas(adult.assign(id=0), preserve_index=False)
    with pq.ParquetWriter(place, schema) as writer:
        for first in range(0, rows, 1_000_000):
            people = adult.iloc[draw.integers(len(adult), size=min(1_000_000, rows - first))]
            shaken = {
                name: (people[name] + draw.integers(-3, 4, len(people))).clip(adult[name].min(), adult[name].max())
                for name in ("age", "hours_per_week")
            }
            people = people.assign(**{name: column.to_numpy() for name, column in shaken.items()})
            writer.write_table(pa.Table.from_pandas(people.assign(id=first + np.arange(len(people))), schema))
    job = yaml.safe_load((BUILT_IN / "adult.yaml").read_text()) | {"applicants": str(place), "id": "id"}
    job["actions"] = {name: job["actions"][name] for name in actions or job["actions"]}
    place.with_suffix(".yaml").write_text(yaml.safe_dump(job, sort_keys=False))
    return place.with_suffix(".yaml")


def task_times(home: Path) -> list[tuple[str, float, float]]:
    """The name, start and end of the latest flow run's tasks."""
    latest = "SELECT id FROM flow_run ORDER BY created DESC LIMIT 1"
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        rows = database.execute(f"SELECT name, start_time, end_time FROM task_run WHERE flow_run_id = ({latest})")
        return [(name, *(datetime.fromisoformat(each).timestamp() for each in times)) for name, *times in rows]


def rows(folder: Path, small: int, large: int, actions: list[str] | None) -> None:
    jobs = {count: write_job(folder, count, actions) for count in (small, large)}
    results = {}
    # This makes Prefect's database, and compiles the kernels.
    measure(RECOURSE, "advise", write_job(folder, 1_000, actions), "--out", folder / "warm")
    print("applicants  workers  seconds  rows/s in shards  outside tasks  peak MB by process")
    for count, workers in ((small, 1), (small, 2), (large, 2)):
        out = folder / f"run-{count}-{workers}"
        run = measure(RECOURSE, "advise", jobs[count], "--out", out, "--workers", workers)
        assert json.loads((out / "summary.json").read_text())["applicants"] == count
        tasks = task_times(folder / "home")
        shards = [times for name, *times in tasks if name.startswith("advise ")]
        rate = count / (max(end for _, end in shards) - min(start for start, _ in shards))
        outside = 1 - sum(end - start for _, start, end in tasks) / (workers * run.seconds)
        results[count, workers] = run.seconds, max(run.peak_mb.values()), rate
        peaks = ", ".join(f"{name} {peak:.0f}" for name, peak in run.peak_mb.items() if name != "other")
        print(f"{count:>10,}  {workers:>7}  {run.seconds:7.1f}  {rate:16,.0f}  {outside:13.1%}  {peaks}", flush=True)
    (seconds, memory, _), (_, _, speed_up) = (
        np.divide(results[a], results[b]) for a, b in (((large, 2), (small, 2)), ((small, 2), (small, 1)))
    )
    print(f"{large / small:g} times the rows take {seconds:.1f} times as long, and {memory:.2f} times the peak memory")
    print(f"two workers have {speed_up:.2f} times one worker's rate in the shards")


def tasks(folder: Path, few: int = 4, many: int = 104) -> None:
    job = write_job(folder, count := few * many * 5, ["capital_gain"])
    measure(RECOURSE, "advise", job, "--out", folder / "warm")
    less, more = (
        measure(RECOURSE, "advise", job, "--out", folder / str(shards), "--workers", 2, "--shard-rows", count // shards)
        for shards in (few, many)
    )
    for name in ("driver", "scheduler", "server", "workers"):
        print(f"{name:<10}{1000 * (more.cpu_seconds[name] - less.cpu_seconds[name]) / (many - few):5.0f} ms a shard")


def start(folder: Path) -> None:
    (folder / "empty.py").write_text(EMPTY_FLOW)
    os.environ.update(PREFECT_HOME=str(folder / "prefect"), NUMBA_CACHE_DIR=str(folder / "kernels"))
    for turn in ("first run", "second run"):
        ours = measure(RECOURSE, "advise", "--out", folder / turn, "--workers", 2).seconds
        empty = measure(sys.executable, folder / "empty.py").seconds
        print(f"{turn}: the Adult example {ours:.1f} s, eight empty tasks {empty:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["rows", "tasks", "start"])
    parser.add_argument("--small", type=int, default=1_000_000)
    parser.add_argument("--large", type=int, default=10_000_000)
    parser.add_argument("--actions", nargs="+", help="the example's actions to keep; by default all")
    options = parser.parse_args()
    turn_off_analytics()
    for name in ("PREFECT_API_URL", "RECOURSE_SCHEDULER"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["RECOURSE_HOME"] = str(folder / "home")
        if options.what == "rows":
            rows(folder, options.small, options.large, options.actions)
        else:
            {"tasks": tasks, "start": start}[options.what](folder)


if __name__ == "__main__":
    main()
