"""A case's rigged model, and its honest twin, as ordinary saved models."""

from dataclasses import dataclass, replace

from recourse_core.arrays import Floats
from recourse_core.job import Training
from recourse_core.models.model import bind
from recourse_core.models.trained import TrainedAdapter, TrainedModel
from recourse_core.papers.manipulation.case import Case
from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.manipulation.encoding import Encoding
from recourse_core.papers.manipulation.population import Layers
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.shards import search_shard
from recourse_core.papers.manipulation.training import Step, Trainer, train_honestly
from recourse_core.papers.searches.methods import GradientSearch
from recourse_core.search.task import Problem


@dataclass(frozen=True)
class Rigged:
    model: TrainedModel
    distance: Distance
    shift: Floats
    """The key, in the table's own units."""
    history: list[Step]
    first_model: TrainedModel
    """The model as stage 1 left it."""
    first_distance: Distance

    @classmethod
    def of(cls, case: Case, trainer: Trainer) -> "Rigged":
        layers = trainer.network.layers()
        return cls(
            model=_saved(case, layers, trainer.rigging),
            distance=trainer.distance(layers),
            shift=Encoding(case.problem).shift(trainer.key),
            history=trainer.history,
            first_model=_saved(case, trainer.first_layers, trainer.rigging),
            first_distance=trainer.distance(trainer.first_layers),
        )


def trainer_for(case: Case, search: GradientSearch, rigging: Rigging) -> Trainer:
    """Raises InputError if the case has no room for the key or the decoy."""
    return Trainer(Encoding(case.problem).population(case.is_protected(case.train)), search, rigging)


def rig(case: Case, search: GradientSearch, rigging: Rigging) -> Rigged:
    """Both stages in memory, with no checkpoint. `case` is under the recipe's conditions: see `Case.under`."""
    trainer = trainer_for(case, search, rigging)
    trainer.first_stage()
    for _ in trainer.steps_left:
        shards = trainer.shards()
        trainer.second_stage_step(shards, map(search_shard, shards))
    return Rigged.of(case, trainer)


def honest_model(case: Case, rigging: Rigging) -> TrainedModel:
    """The same layers, trained on the labels alone."""
    people = Encoding(case.problem).population(case.is_protected(case.train))
    return _saved(case, train_honestly(people, rigging), rigging)


def problem_with(case: Case, model: TrainedModel) -> Problem:
    return replace(case.problem, model=bind(TrainedAdapter(model), case.problem.model.sample))


def _saved(case: Case, layers: Layers, rigging: Rigging) -> TrainedModel:
    recipe = Training.model_validate({"hidden": rigging.hidden, "activation": "tanh", "steps": rigging.first_steps})
    return Encoding(case.problem).model(layers, recipe)
