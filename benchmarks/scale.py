"""What `recourse advise` costs around the search. Linux only; run it on a quiet machine.

python -m benchmarks.scale rows      time and memory at one and ten million applicants, and one worker against two
python -m benchmarks.scale workers   how busy 32 workers are kept, with a model that only sleeps
python -m benchmarks.scale start     the time to the first task, in a first run and in later ones
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.processes import Measure, TaskRun, measure, task_runs
from benchmarks.scale_jobs import adult_job, booster_job, sleeping_job
from recourse_flows.infra.settings import home, turn_off_analytics

RECOURSE = str(Path(sys.executable).with_name("recourse"))
JOBS = {"booster": booster_job, "adult": adult_job}
ROLES = ("driver", "server", "scheduler", "workers")
# A shard of a model that is only called scores each applicant twice.
SCORINGS = 2


def advise(job: Path, *options: object, every: float = 0.5) -> tuple[Measure, list[TaskRun], dict]:
    out = Path(tempfile.mkdtemp(dir=job.parent)) / "run"
    run = measure(RECOURSE, "advise", job, "--out", out, *options, every=every)
    return run, task_runs(home()), json.loads((out / "summary.json").read_text())


def shards_among(tasks: list[TaskRun]) -> tuple[list[TaskRun], float]:
    """The shards' tasks, and the seconds from the start of the first to the end of the last."""
    shards = [task for task in tasks if task.name.startswith("advise ")]
    return shards, max(task.end for task in shards) - min(task.start for task in shards)


def rows(folder: Path, options: argparse.Namespace) -> None:
    small = options.small
    large = options.large
    jobs = {count: JOBS[options.job](folder, count) for count in (small, large)}
    seconds = {}
    memory = {}
    rates = {}
    print("applicants  workers  refused  seconds  before shards  rows/s in shards  peak MB by process")
    for count, workers in dict.fromkeys([(small, 1), (small, 2), (large, 2)]):
        run, tasks, summary = advise(jobs[count], "--workers", workers)
        assert summary["applicants"] == count
        shards, span = shards_among(tasks)
        seconds[count, workers] = run.seconds
        memory[count, workers] = max(run.peak_mb.values())
        rates[count, workers] = count / span
        refused = 1 - summary["status"]["approved"] / count
        before = min(task.start for task in shards) - run.began
        peaks = ", ".join(f"{role} {run.peak_mb[role]:.0f}" for role in ROLES)
        figures = f"{refused:7.1%}  {run.seconds:7.1f}  {before:13.1f}  {count / span:16,.0f}"
        print(f"{count:>10,}  {workers:>7}  {figures}  {peaks}", flush=True)
    longer = seconds[large, 2] / seconds[small, 2]
    larger = memory[large, 2] / memory[small, 2]
    print(f"{large / small:g} times the rows take {longer:.1f} times as long, and {larger:.2f} times the peak memory")
    print(f"two workers have {rates[small, 2] / rates[small, 1]:.2f} times one worker's rate in the shards")


def workers(folder: Path, options: argparse.Namespace, shard_rows: int = 250) -> None:
    """A run with one shard a worker is the baseline, which leaves start-up out of the cost of a shard."""
    count = options.workers
    runs = {}
    for rounds, seconds in ((1, 1), (options.rounds, options.shard_seconds)):
        job = sleeping_job(folder, count * rounds * shard_rows, seconds / (SCORINGS * shard_rows))
        runs[rounds], tasks, _ = advise(job, "--workers", count, "--shard-rows", shard_rows, every=1)
    run = runs[options.rounds]
    shards, span = shards_among(tasks)
    assert min(task.end - task.start for task in shards) >= options.shard_seconds
    in_tasks = sum(task.end - task.start for task in shards) / (count * span)
    in_model = len(shards) * options.shard_seconds / (count * span)
    before = min(task.start for task in shards) - run.began
    print(f"{len(shards)} shards of {options.shard_seconds:g} s on {count} workers took {span:.1f} s")
    print(f"the command took {run.seconds:.1f} s, of which {before:.1f} s came before the first shard")
    print(f"the workers were in a task for {in_tasks:.1%} of the shards' time, and in the model for {in_model:.1%}")
    for role in ROLES:
        extra = run.cpu_seconds[role] - runs[1].cpu_seconds[role]
        print(
            f"{role:<10}{1000 * extra / (len(shards) - count):5.0f} ms of CPU a shard, peak {run.peak_mb[role]:.0f} MB"
        )


def start(folder: Path, options: argparse.Namespace) -> None:
    """The first run has a new home folder and an empty kernel cache, so it has only what the install brought."""
    job = JOBS[options.job](folder, 200)
    os.environ.update(NUMBA_CACHE_DIR=str(folder / "kernels"), MPLCONFIGDIR=str(folder / "matplotlib"))
    totals = []
    for turn in ("first run", "second run", "third run"):
        run, tasks, _ = advise(job, "--workers", 2, every=0.1)
        totals.append(run.seconds)
        first = min(task.start for task in tasks) - run.began
        print(f"{turn}: first task after {first:.1f} s, finished after {run.seconds:.1f} s", flush=True)
    compiled = len(list((folder / "kernels").rglob("*.nbc")))
    print(f"the first run took {totals[0] / np.mean(totals[1:]):.2f} times as long, and compiled {compiled} kernels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["rows", "workers", "start"])
    parser.add_argument("--job", choices=JOBS, default="booster", help="for rows and start")
    parser.add_argument("--small", type=int, default=1_000_000, help="for rows")
    parser.add_argument("--large", type=int, default=10_000_000, help="for rows")
    parser.add_argument("--workers", type=int, default=32, help="for workers")
    parser.add_argument("--rounds", type=int, default=10, help="for workers: shards for each worker, two or more")
    parser.add_argument("--shard-seconds", type=float, default=10, help="for workers: the model's sleep in one shard")
    options = parser.parse_args()
    turn_off_analytics()
    for name in ("PREFECT_API_URL", "RECOURSE_SCHEDULER"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["RECOURSE_HOME"] = str(folder / "home")
        {"rows": rows, "workers": workers, "start": start}[options.what](folder, options)


if __name__ == "__main__":
    main()
