"""Writes down the empty database that Prefect's migrations make, as infra/empty_history.sql or as the file given.

Run it with the oldest Prefect that pyproject.toml allows. A newer Prefect upgrades that database when it first starts.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from recourse_flows.infra.history import EMPTY_HISTORY, heading, migrate
from recourse_flows.infra.settings import turn_off_analytics

with tempfile.TemporaryDirectory() as folder:
    turn_off_analytics()
    os.environ.update(
        PREFECT_HOME=folder, PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{folder}/prefect.db"
    )
    migrate()
    with closing(sqlite3.connect(f"{folder}/prefect.db")) as database:
        statements = [" ".join(statement.split()) for statement in database.iterdump()]
out = Path(sys.argv[1]) if sys.argv[1:] else EMPTY_HISTORY
out.write_text(heading(version("prefect")) + "\n".join(statements) + "\n")
