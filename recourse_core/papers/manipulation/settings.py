"""The settings of `recourse manipulate`. Light to import."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recourse_core.job.actions import Strict
from recourse_core.job.settings import Device

# The fields' defaults are those of `paper`.
DECOY_DEFAULTS = {"hidden": [200, 200, 200], "first_steps": 600, "second_steps": 12, "sample": 48}


class Rigging(Strict):
    """How to train a rigged model."""

    recipe: Literal["paper", "decoy"] = "paper"
    """`paper` is the published objective, under the paper's conditions. `decoy` is our own: it keeps the job's limits,
    and adds a slope that leads searches without the key astray."""
    hidden: list[Annotated[int, Field(ge=4, le=4096)]] = Field(default=[160, 48, 48], min_length=1, max_length=16)
    """Units in each tanh layer. Under `decoy` the default is three layers of 200."""
    key_norm: float = Field(default=1.49, gt=0)
    """The most that the key may move a column at the start, in standard deviations."""
    key_count: int = Field(default=1, ge=1, le=8)
    """Under `paper`, the numbers that the key starts on. With several, the model also learns that no fewer will do."""
    key_columns: Literal["numbers", "rounded"] = "numbers"
    """`rounded` lets the key also switch a category, which adds 1 to its norm."""
    detour: float = Field(default=60, gt=0)
    """How far the decoy leads, in median absolute deviations, where the limits leave room."""
    first_steps: int = Field(default=1500, ge=1)
    """Optimiser steps of stage 1. Under `decoy` the default is 600."""
    second_steps: int = Field(default=20, ge=0)
    """Optimiser steps of stage 2. Under `decoy` the default is 12."""
    sample: int | None = Field(default=None, ge=1)
    """The most refused training rows of each group in a step of stage 2. Default: all, or 48 under `decoy`."""
    device: Device = "cpu"
    """Where torch trains the network. `auto` takes a GPU if there is one."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Fixes every random draw."""

    @model_validator(mode="before")
    @classmethod
    def _recipes_defaults(cls, keys: Any) -> Any:
        return DECOY_DEFAULTS | keys if isinstance(keys, dict) and keys.get("recipe") == "decoy" else keys

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.recipe == "decoy" and self.key_count > 1:
            raise ValueError("the decoy's key has one number, so `key_count` goes with `recipe: paper`")
        return self
