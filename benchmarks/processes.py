"""Running a command, and following the time and memory of all its processes. Linux only."""

import re
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Measure:
    began: float
    seconds: float
    peak_mb: dict[str, float]
    """The largest resident size of any one process, by role."""
    cpu_seconds: Counter[str]


@dataclass(frozen=True)
class TaskRun:
    name: str
    start: float
    end: float


def roles(driver: psutil.Process) -> dict[psutil.Process, str]:
    """The command's processes. The cluster's supervisor forks the scheduler first, and then the workers."""
    found = {driver: "driver"}
    for child in driver.children():
        is_server = any(word.endswith("infra.server") for word in child.cmdline())
        found[child] = "server" if is_server else "supervisor"
        for place, fork in enumerate(sorted(child.children(), key=lambda each: (each.create_time(), each.pid))):
            found[fork] = "workers" if place else "scheduler"
    return found


def measure(*command: object, every: float = 0.5) -> Measure:
    """Looks at the processes `every` so many seconds. Peaks are the kernel's own, so none falls between two looks."""
    began = time.time()
    seen = {}
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log)
        status = None
        while status is None:
            with suppress(OSError, TypeError, psutil.Error):  # a process may end at any moment
                for each, role in roles(process).items():
                    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{each.pid}/status").read_text())[1]) * 1024
                    seen[each] = role, peak / 1e6, sum(each.cpu_times()[:2])
            with suppress(psutil.TimeoutExpired):
                status = process.wait(every)
        seconds = time.time() - began
        log.seek(0)
        assert status == 0, log.read().decode()
    peaks = {}
    cpu = Counter()
    for role, peak, used in seen.values():
        peaks[role] = max(peaks.get(role, 0), peak)
        cpu[role] += used
    return Measure(began, seconds, peaks, cpu)


def task_runs(home: Path) -> list[TaskRun]:
    """The tasks of the latest flow run, as Prefect recorded them."""
    latest = "SELECT id FROM flow_run WHERE start_time IS NOT NULL ORDER BY start_time DESC LIMIT 1"
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        rows = database.execute(f"SELECT name, start_time, end_time FROM task_run WHERE flow_run_id = ({latest})")
        return [TaskRun(name, _seconds(start), _seconds(end)) for name, start, end in rows]


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()
