"""The Prefect server's process."""

import gc
import os
import socket
import sys
import time
from typing import TYPE_CHECKING, Any

from recourse_flows.infra.children import end_session, when_parent_leaves
from recourse_flows.infra.history import bring_up_to_date, upgrading
from recourse_flows.infra.settings import home, turn_off_analytics

if TYPE_CHECKING:
    import uvicorn


def web_server(with_ui: bool, **options: Any) -> "uvicorn.Server":
    """Prefect's API, configured by its environment variables. `options` are uvicorn's."""
    turn_off_analytics()
    os.environ.update(PREFECT_UI_API_URL="/api", PREFECT_UI_STATIC_DIRECTORY=str(home() / "ui"))
    import uvicorn
    from prefect.server.api.server import create_app

    from recourse_flows.infra.busy_database import RepeatWhenBusy

    app = RepeatWhenBusy(create_app(ephemeral=not with_ui))
    settings = uvicorn.Config(app, log_config=None, log_level="warning", timeout_graceful_shutdown=2, **options)
    return uvicorn.Server(settings)


def _main(listener: int, with_ui: int) -> None:
    server = None

    def stop() -> None:
        upgrading.acquire()
        if server and server.started:
            server.should_exit = True  # lets it store the events that it holds
            time.sleep(10)

    when_parent_leaves(stop)
    os.umask(0o077)
    gc.disable()  # start-up only makes objects that stay
    server = web_server(bool(with_ui))
    bring_up_to_date()
    gc.freeze()
    gc.enable()
    server.run([socket.socket(fileno=listener)])
    end_session()


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
