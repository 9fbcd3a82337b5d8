"""Each flow, small and large: as stages in one process, as a command, and as a deployment."""

import os
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.interfaces.stopwatch import STAGES, seconds_by_stage
from benchmarks.processes import task_runs
from benchmarks.scale import RECOURSE
from benchmarks.scale_jobs import adult_job
from recourse_core.advice.intake import take_in
from recourse_core.advice.steps import advise_all
from recourse_core.audit.steps import prepare_audit, run_audit
from recourse_core.compare.comparison import prepare_comparison
from recourse_core.compare.settings import ComparisonSettings
from recourse_core.compare.steps import run_comparison
from recourse_core.job import load_job
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.issued import inspect
from recourse_core.monitor.scoring import parts_of
from recourse_core.monitor.steps import rescore
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.steps import manipulate, take_order
from recourse_core.papers.reproduce import reproduction_of, run_reproduction
from recourse_core.runs import Folder

APPLICANTS = (1_000, 500_000)
DEPLOYMENTS = {"advise": "nightly", "monitor": "daily"}


@dataclass(frozen=True)
class Work:
    flow: str
    size: str
    call: Callable[[Folder], object]
    arguments: list[object]
    parameters: dict[str, Any]


def works(folder: Path) -> Iterator[Work]:
    for rows, people, sample in zip(APPLICANTS, (200, 2_000), (50, 500), strict=True):
        job = load_job(file := adult_job(folder, rows))
        keys = job.model_dump(mode="json")
        run = str(folder / f"advise-{rows:,} applicants")
        model = f"{run}/model.safetensors"

        def monitor(out: Folder, run: str = run, model: str = model) -> None:
            inspection = inspect([run], model, None, None, Watch())
            rescore(inspection, parts_of(inspection), out)

        def compare(out: Folder, job: Any = job, people: int = people) -> None:
            run_comparison(prepare_comparison(job, ComparisonSettings(people=people)), out)

        def examine(out: Folder, job: Any = job, sample: int = sample) -> None:
            run_audit(prepare_audit(job, sample, 7), out)

        size = f"{rows:,} applicants"
        issued = {"runs": [run], "model": model, "job": None, "history": None}
        yield Work("advise", size, lambda out, job=job: advise_all(take_in(job), out), [file], {"job": keys})
        yield Work("monitor", size, monitor, [run, "--model", model], issued)
        settings = {"job": keys, "settings": {"people": people}}
        yield Work("compare", f"{people:,} of {rows:,}", compare, [file, "--people", people], settings)
        size = f"{sample} a group, of {rows:,}"
        yield Work("audit", size, examine, [file, "--sample", sample], {"job": keys, "sample": sample})
    yield Work(
        "manipulate",
        "German credit",
        lambda out: manipulate(take_order("german", "wachter", Rigging()), out),
        ["--dataset", "german"],
        {},
    )
    yield Work(
        "reproduce",
        "robust-recourse, quick",
        lambda out: run_reproduction(reproduction_of("robust-recourse", os.environ.get("RECOURSE_DATA"), 0, True), out),
        ["robust-recourse", "--quick"],
        {"quick": True},
    )


def timed(start_run: Callable[[], object], home: Path) -> str:
    """The seconds in all, and in brackets those before the first task."""
    start = time.time()
    start_run()
    seconds = time.time() - start
    return f"{seconds:.0f} ({min(task.start for task in task_runs(home)) - start:.0f})"


@contextmanager
def serving(folder: Path) -> Iterator[Callable[[Work], None]]:
    command = [RECOURSE, "serve", "--runs", folder / "served", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stdout if "UI is at" in line).split()[-1]
            password = (folder / "home" / "password").read_text()
            os.environ.update(PREFECT_API_URL=f"{address}/api", PREFECT_API_AUTH_STRING=password)
            run_deployment = import_module("prefect.deployments").run_deployment  # it reads those on import
            time.sleep(10)  # for the pool's worker to start

            def deploy(work: Work) -> None:
                name = f"{work.flow}/{DEPLOYMENTS.get(work.flow, 'on-demand')}"
                state = run_deployment(name, parameters=work.parameters, poll_interval=0.5).state
                assert state.is_completed(), state

            yield deploy
        finally:
            server.terminate()


def flows(folder: Path) -> None:
    home = folder / "home"
    every = list(works(folder))
    cells = []
    subprocess.run([RECOURSE, "advise", "--out", folder / "warm"], check=True, capture_output=True)
    for work in every:
        command = [RECOURSE, work.flow, *map(str, work.arguments), "--out", folder / f"{work.flow}-{work.size}"]
        by_command = timed(lambda command=command: subprocess.run(command, check=True, capture_output=True), home)
        stages = seconds_by_stage(lambda work=work: work.call(Folder(folder / uuid.uuid4().hex)))
        cells.append(
            [by_command, f"{stages.total():.1f}", *(f"{stages[each] / stages.total():.0%}" for each in STAGES)]
        )
    heads = ["Flow", "Size", "Deployment", "Command", "One process", *(stage.capitalize() for stage in STAGES)]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    with serving(folder) as deploy:
        for work, others in zip(every, cells, strict=True):
            by_deployment = timed(lambda work=work: deploy(work), home)
            print(f"| {' | '.join([work.flow, work.size, by_deployment, *others])} |", flush=True)
