"""How a stage spreads its work."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

Map = Callable[..., list[Any]]


class Fanout:
    """Runs every call here, and shows nothing. The flows pass a subclass that runs them on Dask."""

    @property
    def size(self) -> int:
        """How many calls can run at a time."""
        return 1

    def map(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        """The builtin `map`, run at once. For short calls, as in an inner loop."""
        return list(map(function, *iterables))

    def tasks(self, label: str, name: Callable[..., str] | None = None) -> Map:
        """A `map` for calls that take seconds, and are worth showing one by one.

        `name` gives a call's name from its arguments, and must put no applicant's data in it.
        """
        return self.map

    def share(self, value: Any) -> Any:
        """Sends a large value once. As an argument of either map, the handle arrives as the value."""
        return value

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """Gives a function to call after each of `total` steps."""
        yield lambda: None

    def log(self, message: str) -> None:
        """Notes something for whoever watches the run."""


HERE = Fanout()
