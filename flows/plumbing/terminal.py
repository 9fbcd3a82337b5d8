"""Printing. Users' text stays text: no markup is read, and no control character reaches the terminal."""

from rich.console import Console

from recourse_core.report.words import printable

notices = Console(markup=False, highlight=False, emoji=False, stderr=True)


def _lines(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))


def say(text: object = "") -> None:
    """To standard output."""
    print(_lines(text), flush=True)


def tell(text: object, style: str | None = None) -> None:
    """To standard error."""
    notices.print(_lines(text), style=style, soft_wrap=True)
