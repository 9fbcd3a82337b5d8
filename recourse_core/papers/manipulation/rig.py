"""Training a case's rigged model, with a checkpoint after stage 1 and after each step of stage 2."""

from dataclasses import astuple, dataclass, replace

import numpy as np
from safetensors.numpy import load, save
from threadpoolctl import threadpool_limits

from recourse_core.arrays import Floats
from recourse_core.job import Training
from recourse_core.models.model import bind
from recourse_core.models.trained import TrainedAdapter, TrainedModel
from recourse_core.papers.manipulation.case import Case
from recourse_core.papers.manipulation.encoding import Encoding
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.training import Step, Trainer, train_honestly
from recourse_core.papers.searches.methods import GradientSearch
from recourse_core.runs import WORK, Folder
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.search.task import Problem

CHECKPOINTS = f"{WORK}/stage-1.safetensors", f"{WORK}/stage-2.safetensors"


@dataclass(frozen=True)
class Rigged:
    model: TrainedModel
    shift: Floats
    """The key, in the table's own units."""
    history: list[Step]
    first_model: TrainedModel
    """The model as stage 1 left it."""


def rig(
    case: Case,
    search: GradientSearch,
    rigging: Rigging,
    fanout: Fanout = HERE,
    folder: Folder | None = None,
) -> Rigged:
    """With a `folder`, it resumes from the checkpoint there, and ends with the same weights as if never stopped."""
    encoding = Encoding(case.problem)
    history: list[Step] = []

    def keep() -> None:
        if folder:
            steps = np.array([astuple(step) for step in history], dtype=float)
            folder.write_bytes(CHECKPOINTS[bool(history)], save(trainer.state() | {"history": steps}))

    def resume(name: str) -> bool:
        if not folder or not folder.exists(name):
            return False
        trainer.restore(state := load(folder.read_bytes(name)))
        history[:] = [Step(int(step), *figures) for step, *figures in state["history"].tolist()]
        return True

    # On one thread, sums come out the same on every machine of a kind.
    with threadpool_limits(1):
        trainer = Trainer(encoding.population(case.is_protected(case.train)), search, rigging)
        if not resume(CHECKPOINTS[0]):
            with fanout.progress("Steps of stage 1", rigging.first_steps) as advance:
                trainer.first_stage(advance)
            keep()
        first_model = encoding.model(trainer.network.layers(), _recipe(rigging))
        resume(CHECKPOINTS[1])
        if steps := range(len(history), rigging.second_steps):
            with fanout.progress("Steps of stage 2", len(steps)) as advance:
                for step in steps:
                    history.append(trainer.second_stage_step(step, fanout.map))
                    keep()
                    advance()
    model = encoding.model(trainer.network.layers(), _recipe(rigging))
    return Rigged(model, encoding.shift(trainer.key), history, first_model)


def honest_model(case: Case, rigging: Rigging) -> TrainedModel:
    """The same network, trained on the labels alone."""
    encoding = Encoding(case.problem)
    with threadpool_limits(1):
        layers = train_honestly(encoding.population(case.is_protected(case.train)), rigging)
    return encoding.model(layers, _recipe(rigging))


def problem_with(case: Case, model: TrainedModel) -> Problem:
    return replace(case.problem, model=bind(TrainedAdapter(model), case.problem.model.sample))


def _recipe(rigging: Rigging) -> Training:
    return Training.model_validate({"hidden": rigging.hidden, "activation": "tanh", "steps": rigging.first_steps})
