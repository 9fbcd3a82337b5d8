"""`recourse cluster`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from recourse_flows.infra.settings import LOOPBACK

command = Typer(help="Make a cluster's keys, and run its processes over TLS.", no_args_is_help=True)

Keys = Annotated[Path, Option(envvar="RECOURSE_KEYS", metavar="DIR", help="The folder from `recourse cluster keys`.")]
Host = Annotated[str, Option(help="The address to listen on.")]
Port = Annotated[int, Option(min=1, max=65535)]


@command.command()
def keys(
    folder: Path,
    host: Annotated[list[str] | None, Option(help="A name or address of the Prefect server. Can be repeated.")] = None,
) -> None:
    """Make a TLS certificate and passwords. Whoever can read them can run code on the cluster."""
    from recourse_flows.flows.plumbing.terminal import say
    from recourse_flows.infra.keys import VALID_DAYS, make_keys

    make_keys(folder, host or [])
    say(f"Made keys in {folder}, valid for {VALID_DAYS} days.")


@command.command()
def server(
    keys: Keys,
    host: Host = LOOPBACK,
    port: Port = 4200,
    database: Annotated[
        str | None, Option(metavar="USER@HOST:PORT/NAME", help="A PostgreSQL database.", show_default="SQLite")
    ] = None,
) -> None:
    """Run the Prefect server, over HTTPS and behind the password."""
    from recourse_flows.infra.nodes import run_server

    run_server(keys, host, port, database)


@command.command()
def scheduler(keys: Keys, host: Host = LOOPBACK, port: Port = 8786) -> None:
    """Run the Dask scheduler."""
    from recourse_flows.infra.nodes import run_scheduler

    run_scheduler(keys, host, port)


@command.command()
def worker(
    scheduler: Annotated[str, Argument(help="Such as tls://scheduler:8786.")],
    keys: Keys,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="Processes.", show_default="one a core")] = None,
) -> None:
    """Run Dask workers on this machine."""
    from recourse_flows.infra.nodes import run_workers

    run_workers(keys, scheduler, workers)
