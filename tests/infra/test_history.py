import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).parents[2]


def layout(database):
    """Tables with their columns and foreign keys, and indexes. Migrations write constraints in no fixed order."""
    with closing(database):
        names = database.execute("SELECT type, name FROM sqlite_master WHERE sql NOT NULL ORDER BY name").fetchall()
        details = ("table_info", "index_xinfo")
        found = {
            name: [database.execute(f"PRAGMA {each}('{name}')").fetchall() for each in details] for _, name in names
        }
        keys = {
            name: sorted(row[2:] for row in database.execute(f"PRAGMA foreign_key_list('{name}')")) for name in found
        }
        return found, keys, database.execute("SELECT * FROM alembic_version").fetchall()


def test_a_new_history_is_what_prefects_migrations_make(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "empty_history.py", tmp_path / "migrated.sql"], check=True)
    migrated = sqlite3.connect(":memory:")
    migrated.executescript((tmp_path / "migrated.sql").read_text())
    settings = {
        "RECOURSE_HOME": str(tmp_path),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{tmp_path}/prefect.db",
    }
    code = "from recourse_flows.infra.history import bring_up_to_date; bring_up_to_date()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
    assert layout(sqlite3.connect(tmp_path / "prefect.db")) == layout(migrated)
