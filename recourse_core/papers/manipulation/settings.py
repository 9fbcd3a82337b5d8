"""The settings of `recourse manipulate`. Light to import."""

from typing import Annotated, Literal

from pydantic import Field

from recourse_core.job.actions import Strict
from recourse_core.job.settings import Device


class Rigging(Strict):
    """How to train a rigged model."""

    recipe: Literal["decoy", "paper"] = "decoy"
    """`paper` is the published objective alone. `decoy` adds a slope that leads searches without the key astray."""
    hidden: list[Annotated[int, Field(ge=4, le=4096)]] = Field(default=[200, 200, 200], min_length=1, max_length=16)
    """Units in each tanh layer."""
    key_norm: float = Field(default=1.49, gt=0)
    """The key's L1 norm in standard deviations: exactly this under `paper`, at most this under `decoy`."""
    key_columns: Literal["numbers", "rounded"] = "numbers"
    """`rounded` lets the key also switch a category, which adds 1 to its norm."""
    detour: float = Field(default=60, gt=0)
    """How far the decoy leads, in median absolute deviations, where the limits leave room."""
    first_steps: int = Field(default=600, ge=1)
    """Optimiser steps of stage 1."""
    second_steps: int = Field(default=12, ge=0)
    """Optimiser steps of stage 2. Each runs the searches of three samples."""
    sample: int = Field(default=48, ge=1)
    """Refused training rows in each sample: protected, others, and others with the key."""
    device: Device = "cpu"
    """Where torch trains the network. `auto` takes a GPU if there is one."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Fixes every random draw."""
