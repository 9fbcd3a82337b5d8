"""The part of a job that says how the model will be retrained."""

from typing import Self

from pydantic import Field, model_validator

from recourse_core.job.actions import Strict


class Retraining(Strict):
    """The rows that the next model will learn from."""

    keep: float = Field(0, ge=0, le=1)
    """The share of today's training rows that the next model is also trained on."""
    new: float = Field(1, ge=0, le=100)
    """The number of new rows that the next model is trained on, as a share of today's training rows."""

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if self.keep + self.new == 0:
            raise ValueError("with `keep` and `new` both 0, the next model has no rows to learn from")
        return self
