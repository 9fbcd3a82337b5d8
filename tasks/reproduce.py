"""The tasks of the `reproduce` flow."""

from recourse_core.papers import reproduce
from recourse_core.papers.reproduce import Experiment, Reproduction
from recourse_core.runs import Folder
from recourse_flows.tasks.definition import run_task


@run_task("run an experiment", "run experiment {experiment}")
def run_experiment(experiment: Experiment, folder: Folder) -> None:
    """Carries out one of the paper's experiments, and writes its figures."""
    reproduce.run_experiment(experiment, folder)


@run_task("write the report")
def write_report(reproduction: Reproduction, folder: Folder) -> None:
    """Sets each figure beside the published one."""
    reproduce.write_results(reproduction, folder)
