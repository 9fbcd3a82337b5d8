"""The finished runs of `monitor` that are on record."""

from dataclasses import dataclass
from datetime import datetime

from recourse_core.runs import Folder, Run, find_runs


@dataclass(frozen=True)
class Margin:
    """The margin that the latest check worked out for the next advice."""

    value: float
    run: str
    """The check's folder."""


def recorded_checks(history: str) -> list[Run]:
    """The monitor runs at `history`, oldest first. A check before a release is none: its model may never go live."""
    return [run for run in find_runs([history], "monitor") if not run.manifest.get("before_release")]


def latest_margin(history: str, until: datetime | None = None) -> Margin | None:
    """None if `history` is absent or has no update. With `until`, later checks are passed by."""
    checks = recorded_checks(history) if Folder(history).exists("") else []
    if until is not None:
        checks = [run for run in checks if datetime.fromisoformat(run.manifest["date"]) < until]
    if not checks or (value := checks[-1].summary["margin"]) is None:
        return None
    return Margin(value, str(checks[-1]))
