"""Splitting a run's work: into numbered parts, each of which is a task, and into the short calls of an inner loop."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Numbered(Generic[Item]):
    """One of several parts. As text it reads "3 of 7", which can name a task without showing what the part holds."""

    item: Item
    number: int
    """Counted from 0."""
    count: int

    def __str__(self) -> str:
        return f"{self.number + 1} of {self.count}"


def numbered(items: Sequence[Item]) -> list[Numbered[Item]]:
    return [Numbered(item, number, len(items)) for number, item in enumerate(items)]


class Fanout:
    """Runs every call here, and shows nothing. The flows pass a subclass that runs them on Dask."""

    @property
    def size(self) -> int:
        """How many calls can run at a time."""
        return 1

    def map(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        """The builtin `map`, run at once. For calls that are too short to be tasks."""
        return list(map(function, *iterables))

    def progress(self, label: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        """Gives a function to call after each of `total` steps."""
        return nullcontext(lambda: None)

    def log(self, message: str) -> None:
        """Notes something for whoever watches the run."""


HERE = Fanout()
