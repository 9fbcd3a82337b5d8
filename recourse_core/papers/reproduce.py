"""The steps of reproducing a paper. flows/reproduce.py runs the same steps as tasks."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from recourse_core.data.datasets import SOURCES
from recourse_core.errors import InputError
from recourse_core.job.files import suggestion
from recourse_core.runs import Folder, deliver, is_delivered, notes_of

# Each package has the modules `reproduce` and `reproduce_report`. Only the one that is asked for is imported.
PAPERS = {
    "robust-recourse": "recourse_core.papers.robust_recourse",
    "manipulation": "recourse_core.papers.manipulation",
}


class Experiment(Protocol):
    """As text it is its name, which no other experiment of the paper has."""

    def records(self) -> Any:
        """Carries it out, and gives its figures as JSON."""


@dataclass(frozen=True)
class Reproduction:
    """A reproduction that has passed its checks."""

    paper: str
    seed: int
    quick: bool
    experiments: Sequence[Experiment]
    missing: list[str]
    """How to get each data set that is not at hand."""
    identity: dict[str, Any]

    @property
    def report(self) -> ModuleType:
        return import_module(f"{PAPERS[self.paper]}.reproduce_report")

    def due(self, folder: Folder) -> list[Experiment]:
        """Those that no earlier attempt finished."""
        return [each for each in self.experiments if not is_delivered(folder, str(each))]


def reproduction_of(paper: str, data: str | None, seed: int, quick: bool) -> Reproduction:
    """`quick` makes every experiment small, to show that everything runs."""
    if paper not in PAPERS:
        raise InputError(f"there is no paper {paper!r}{suggestion(paper, list(PAPERS))}; choose {' or '.join(PAPERS)}")
    if not 0 <= seed < 2**31 - 1:
        raise InputError(f"seed: {seed} is not between 0 and {2**31 - 2}")
    if data and not Path(data).is_dir():
        raise InputError(f"data: {data} is not a folder")
    experiments, missing = import_module(f"{PAPERS[paper]}.reproduce").plan_experiments(data, seed, quick)
    files = [path for name in SOURCES if data and (path := Path(data, name)).is_file()]
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    identity = {"paper": paper, "seed": seed, "quick": quick, "hashes": hashes}
    return Reproduction(paper, seed, quick, experiments, missing, identity)


def run_experiment(experiment: Experiment, folder: Folder) -> None:
    deliver(folder, str(experiment), {}, experiment.records())


def write_results(reproduction: Reproduction, folder: Folder) -> dict[str, Any]:
    """Writes the paper's tables, the summary and the report, and gives the summary."""
    records = [notes_of(folder, str(each)) for each in reproduction.experiments]
    about = {"seed": reproduction.seed, "quick": reproduction.quick, "missing": reproduction.missing}
    return import_module(f"{PAPERS[reproduction.paper]}.reproduce").write_results(records, about, folder)


def run_reproduction(reproduction: Reproduction, folder: Folder) -> dict[str, Any]:
    for experiment in reproduction.due(folder):
        run_experiment(experiment, folder)
    return write_results(reproduction, folder)
