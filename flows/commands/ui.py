"""`recourse ui`."""

from typing import Annotated

from typer import Option


def command(port: Annotated[int, Option(min=0, max=65535, help="The port, on loopback only.")] = 4200) -> None:
    """Show the history of local runs in the Prefect UI, until Ctrl-C."""
    from recourse_flows.flows.plumbing.terminal import say
    from recourse_flows.infra.local_server import local_server

    with local_server(port, with_ui=True) as server:
        server.wait_until_ready()
        say(server.directions)
        server.watch()
