"""What a flow asks of its Dask workers before and after its tasks."""

import asyncio
import socket
from importlib.metadata import version
from urllib.parse import urlsplit

from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from recourse_core.runs import WORK, Folder

# A limit for a server that is down. One that is up answers at once.
_WAIT_SECONDS = 10


def obstacle(folder: Folder, api_url: str, driver_version: str) -> str | None:
    """What keeps this worker from taking part in the run, if anything."""
    if (own := version("recourse-flows")) != driver_version:
        return f"the Dask workers have recourse-flows {own}, and this machine has {driver_version}"
    if not folder.exists(WORK):
        return f"the Dask workers cannot see {folder}: use a folder that they share, or a URL such as s3://"
    api = urlsplit(api_url)
    if api.hostname in ("127.0.0.1", "localhost"):
        try:
            socket.create_connection((api.hostname, api.port or 80), _WAIT_SECONDS).close()
        except OSError:
            return f"the Dask workers cannot reach {api_url}: set PREFECT_API_URL to a Prefect server that they can"
    return None


def send_pending() -> None:
    """Sends the task states and logs that this process still holds. The next ones get a new connection."""
    EventsWorker.drain_all(timeout=_WAIT_SECONDS, at_exit=False)
    APILogWorker.drain_all(timeout=_WAIT_SECONDS, at_exit=False)


async def send_pending_from_worker() -> None:
    await asyncio.to_thread(send_pending)
