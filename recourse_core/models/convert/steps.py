"""Following a pipeline's transformers in order, each by the file of its library."""

from importlib import import_module
from typing import Any

from recourse_core.models.structure import Stage
from recourse_core.models.wrappers import library_of, steps_of, unknown_wrapper

# Each has `stage_after(step, stage)`, which gives None for a step that it does not know. And each has
# `coded_columns(step)`: the positions of the inputs that are categories, or None for an imputer, which hands them on.
_FILES = {
    "sklearn": "sklearn_steps",
    "category_encoders": "category_encoders_steps",
    "feature_engine": "feature_engine_steps",
    "optbinning": "optbinning_models",
}


def stage_after(transformer: Any, stage: Stage) -> Stage:
    """What a fitted transformer, or a pipeline of them, makes of the features of `stage`."""
    stage = doubting_wrappers(transformer, stage)
    for step in steps_of(transformer):
        if isinstance(step, str):  # "passthrough"
            continue
        file = _file_of(step)
        known = None if file is None or stage.doubt else file.stage_after(step, stage)
        stage = known or stage.then(step.transform).doubted(f"its step {type(step).__name__} is not a known transform")
    return stage


def doubting_wrappers(model: Any, stage: Stage) -> Stage:
    wrapper = unknown_wrapper(model)
    return stage if wrapper is None else stage.doubted(f"{type(wrapper).__name__} is not a known wrapper")


def coded_in(steps: list[Any]) -> list[int]:
    """The positions of the columns that the first of these steps takes as categories, imputers aside."""
    for step in steps:
        file = _file_of(step)
        if (positions := [] if file is None else file.coded_columns(step)) is not None:
            return positions
    return []


def _file_of(step: Any) -> Any:
    name = _FILES.get(library_of(step))
    return None if name is None else import_module(f"recourse_core.models.convert.{name}")
