"""The part of a job that says what may change."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Level = bool | int | float | str
LIMITS = ("min", "max", "max_change", "min_change")
NUMBER_KEYS = "min, max, min_change, precision, step and formulas"


def _number_or_formula(limit: object) -> object:
    """YAML reads 1e5 as text. Settling the kind here also gives a wrong limit one message, not one for each kind."""
    try:
        number = float(limit)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        if isinstance(limit, str):
            return limit
        raise ValueError("it should be a number or a formula") from None
    if not math.isfinite(number):
        raise ValueError("it should be a finite number")
    return number


Limit = Annotated[float | str, BeforeValidator(_number_or_formula)]


class Strict(BaseModel):
    """Unknown keys are errors, and docstrings become the help of Prefect's form."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


class Action(Strict):
    """How one column may change."""

    direction: Literal["up", "down", "any"] = "any"
    """The direction in which a number, or a category with an `order`, may move."""
    min: Limit | None = None
    """The lowest value to advise, as a number or a formula on the person's columns. Default: the lowest in `train`."""
    max: Limit | None = None
    """The highest value to advise, as a number or a formula. Default: the highest in `train`."""
    max_change: Limit | None = None
    """The largest change to ask for: a number in the column's unit, a formula such as `0.3 * debt`, or a count of
    levels for a category with an `order`."""
    min_change: Limit | None = None
    """The smallest change to a number that is worth asking for, as a number or a formula."""
    precision: float | None = Field(None, ge=0)
    """Advised values are multiples of this, and 0 allows any value. Default: the precision of the column's values in
    `train`."""
    step: float | None = Field(None, gt=0)
    """Changes are multiples of this, counted from the person's own value. Use it in place of `precision`."""
    order: list[Level] | None = Field(None, min_length=2)
    """The levels of an ordered category, lowest first. Someone whose level is not listed keeps it."""
    values: list[Level] | None = Field(None, min_length=1)
    """The levels of an unordered category that advice may switch to. Default: all those in `train`."""
    weight: float = Field(1, gt=0)
    """A multiplier on the cost of changing this column."""

    def formulas(self) -> dict[str, str]:
        """The limits that are formulas, by key."""
        return {key: limit for key in LIMITS if isinstance(limit := getattr(self, key), str)}

    def number(self, key: str) -> float | None:
        """A limit, unless it is a formula or is not given."""
        limit = getattr(self, key)
        return None if isinstance(limit, str) else limit

    @property
    def has_number_keys(self) -> bool:
        """Whether it has a key that only a number can take."""
        keys = (self.min, self.max, self.min_change, self.precision, self.step)
        return any(key is not None for key in keys) or bool(self.formulas())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for low, high in (("min", "max"), ("min_change", "max_change")):
            least = self.number(low)
            most = self.number(high)
            if least is not None and most is not None and least > most:
                raise ValueError(f"{low} {least:g} is above {high} {most:g}")
        for key in ("min_change", "max_change"):
            if (size := self.number(key)) is not None and size <= 0:
                raise ValueError(f"{key} should be greater than 0")
        if self.step is not None and self.precision is not None:
            raise ValueError("give `precision` or `step`, not both")
        if self.order and self.values:
            raise ValueError("give `order` or `values`, not both")
        levels = self.order or self.values or []
        if len(set(levels)) < len(levels):
            raise ValueError("a level is listed twice")
        if levels and self.has_number_keys:
            raise ValueError(f"{NUMBER_KEYS} are for numbers, and do not go with `order` or `values`")
        return self


class Link(Strict):
    """A change that drags another column along."""

    column: str
    """The column that advice changes."""
    moves: str
    """The column that moves with it."""
    by: float = 1
    """How far `moves` moves when `column` moves by one unit, or by one level of its `order`."""


class Rules(Strict):
    """Rules across columns."""

    derived: dict[str, str] = {}
    """Columns that are computed from others, such as `dti: debt / income`."""
    linked: list[Link] = []
    """Pairs of columns in which a change to one also moves the other."""
    require: list[str] = []
    """Conditions that advice must not break, such as `late_90 <= late_30` or `if line == "none" then support == "no
    line"`. Unlike `policy`, they refuse nobody."""
    one_hot: dict[str, list[str]] = {}
    """Groups of 0/1 columns that together encode one category. To let it change, name the group under `actions`."""
    max_changes: int | None = Field(None, ge=1)
    """The most columns that one piece of advice may ask to change."""


class Comparison(Strict):
    """An answer to "which of these two columns is harder to change?"."""

    harder: str
    """The column that was judged harder to change."""
    easier: str
    """The column that was judged easier to change."""
    count: int = Field(1, ge=1)
    """The number of people who gave this answer."""
