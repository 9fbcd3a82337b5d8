"""The SQLite database in which the local Prefect server keeps the history of runs. Light to import."""

import asyncio
import fcntl
import sqlite3
import threading
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from recourse_flows.infra.settings import home

# Prefect's migrations take seconds to make an empty database. scripts/empty_history.py writes down their result.
EMPTY_HISTORY = Path(__file__).with_name("empty_history.sql")
_UNFINISHED = "unfinished"

upgrading = threading.Lock()
"""Held during a migration, which would spoil the file if it were cut short."""


def heading(prefect_version: str) -> str:
    """The first line of `EMPTY_HISTORY`."""
    return f"-- The empty database of Prefect {prefect_version}, from scripts/empty_history.py.\n"


def migrate() -> None:
    """Runs Prefect's own migrations on the database that its settings name."""
    from prefect.server.database import provide_database_interface

    with upgrading:
        asyncio.run(provide_database_interface().create_db())


def bring_up_to_date() -> None:
    """Makes the database, or upgrades it to this Prefect. That is done once, and by one process at a time."""
    prefect = version("prefect")
    with (home() / "prefect.version").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        last = stamp.read().split()[-1:]
        is_new = last == [_UNFINISHED] or not (home() / "prefect.db").exists()
        if last == [prefect] and not is_new:
            return
        script = EMPTY_HISTORY.read_text()
        if is_new:
            print(_UNFINISHED, file=stamp, flush=True)  # bad input can end the command, and this process, at any moment
            for ending in ("", "-wal", "-shm"):
                (home() / f"prefect.db{ending}").unlink(missing_ok=True)
            with closing(sqlite3.connect(home() / "prefect.db")) as database:
                database.executescript(script)
        if not (is_new and script.startswith(heading(prefect))):
            migrate()
        print(prefect, file=stamp)
