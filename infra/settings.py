"""Where local state is kept, and the settings that every process gets. Light to import."""

import os
from pathlib import Path

LOOPBACK = "127.0.0.1"

NO_ANALYTICS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
# There is one worker process for each core, so threads inside them would only compete.
# LightGBM's classifiers ignore OpenMP's variable, and ask joblib how many cores there are.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)

DASK = {
    # Dask serves these routes without a password, even with no dashboard.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.no-workers-timeout": "10 minutes",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
}


def turn_off_analytics() -> None:
    """Must come before Prefect is imported."""
    os.environ.update(NO_ANALYTICS)


def home() -> Path:
    """The folder with the history of local runs."""
    folder = Path(os.environ.get("RECOURSE_HOME") or "~/.recourse").expanduser().absolute()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder
