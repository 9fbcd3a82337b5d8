"""The part of a job that says what may change."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Level = bool | int | float | str


class Strict(BaseModel):
    """Unknown keys are errors, and docstrings become the help of Prefect's form."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


class Action(Strict):
    """How one column may change."""

    direction: Literal["up", "down", "any"] = "any"
    """Which way a number, or a level of `order`, may move."""
    min: float | None = None
    """The lowest value to advise. Default: the lowest in `train`."""
    max: float | None = None
    """The highest value to advise. Default: the highest in `train`."""
    step: float | None = Field(None, gt=0)
    """Moves are multiples of this, from the person's own value. Default: 1 for whole numbers, else any move."""
    max_change: float | None = Field(None, gt=0)
    """The largest move: in the column's unit, or in levels of `order`."""
    order: list[Level] | None = Field(None, min_length=2)
    """The levels of an ordered category, lowest first. Someone at another level keeps it."""
    values: list[Level] | None = Field(None, min_length=1)
    """The levels that advice may switch to. Default for a category: all in `train`."""
    weight: float = Field(1, gt=0)
    """Multiplies the cost of changing this column."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} is above max {self.max:g}")
        if self.order and self.values:
            raise ValueError("give `order` or `values`, not both")
        levels = self.order or self.values or []
        if len(set(levels)) < len(levels):
            raise ValueError("a level is listed twice")
        if levels and (self.min, self.max, self.step) != (None, None, None):
            raise ValueError("min, max and step are for numbers, and do not go with `order` or `values`")
        return self


class Link(Strict):
    """A change that drags another column along."""

    column: str
    """The column that advice changes."""
    moves: str
    """The column that follows."""
    by: float = 1
    """How far it follows for each unit, or each level of `order`."""


class Rules(Strict):
    """Rules across columns."""

    derived: dict[str, str] = {}
    """Columns computed from others, such as `dti: debt / income`."""
    linked: list[Link] = []
    """Changes that drag another column along."""
    require: list[str] = []
    """Inequalities that advice keeps, such as `late_90 <= late_30`."""
    one_hot: dict[str, list[str]] = {}
    """Groups of 0/1 columns that are one category. Name the group under `actions` to let it change."""
    max_changes: int | None = Field(None, ge=1)
    """The most columns that one piece of advice may ask to change."""


class Comparison(Strict):
    """An answer to "which of these two columns is harder to change?"."""

    harder: str
    """The column judged harder."""
    easier: str
    """The column judged easier."""
    count: int = Field(1, ge=1)
    """How many people answered so."""
