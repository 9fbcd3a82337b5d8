"""The `recourse` command. Every module in commands/ is one of its subcommands."""

import pkgutil
import signal
import sys
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from recourse_core.errors import InputError, RunError
from recourse_flows.flows import commands
from recourse_flows.infra.signals import ignore_repeated_ctrl_c

BAD_INPUT = 2
FAILED = 1


class _PlainHelp(TyperCommand):
    def get_params(self, ctx: Any) -> Any:
        return _without_types_for_flags(super().get_params(ctx))


class _PlainGroupHelp(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return _without_types_for_flags(super().get_params(ctx))


def _without_types_for_flags(parameters: list[Any]) -> list[Any]:
    """Typer would show `<bool>` beside each flag, as if it took a value."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


def application() -> typer.Typer:
    # Typer's own tracebacks would print local variables, and with them applicants' data.
    app = typer.Typer(
        help="Least-cost advice for people a classifier turns down, with a promise about retraining.",
        cls=_PlainGroupHelp,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            for subcommand in command.registered_commands:
                subcommand.cls = _PlainHelp
            app.add_typer(command, name=module.name, cls=_PlainGroupHelp)
        else:
            app.command(module.name, cls=_PlainHelp)(command)
    return app


def _leave(number: int, _: FrameType | None) -> NoReturn:
    # An exception, unlike the signal's default, lets servers stop and states be recorded.
    sys.exit(128 + number)


def _fail(error: Exception, status: int) -> NoReturn:
    from recourse_flows.flows.plumbing.terminal import tell

    tell(f"error: {error}", style="red")
    # Tidying up after Ctrl-C can fail too, and the run was still stopped by the user.
    cause: BaseException | None = error
    while cause and not isinstance(cause, KeyboardInterrupt):
        cause = cause.__context__
    sys.exit(128 + signal.SIGINT if cause else status)


def main() -> None:
    ignore_repeated_ctrl_c()
    signal.signal(signal.SIGTERM, _leave)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _leave)
    try:
        application()(prog_name="recourse")
    except InputError as error:
        _fail(error, BAD_INPUT)
    except (RunError, OSError) as error:
        _fail(error, FAILED)
