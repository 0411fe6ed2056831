"""The `ptyrpc` command: its subcommands, and how a failure is shown.

Every run imports the modules named here, so they leave gRPC and the rest to their functions.
"""

import io
import os
import sys

import typer

from ptyrpc import __version__
from ptyrpc.cli import approving, controlling, extras, interactive, operating, reading, stopping
from ptyrpc.cli.messages import Failure, say
from ptyrpc.errors import StartupError

app = typer.Typer(
    help="Background terminal sessions over gRPC.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
# Options end where the command begins, so that its own need no `--` before them.
_TAKES_A_COMMAND = {"allow_interspersed_args": False}
_SESSIONS, _SERVER = "Sessions", "Server"

app.command(rich_help_panel=_SESSIONS, context_settings=_TAKES_A_COMMAND)(interactive.run)
app.command(rich_help_panel=_SESSIONS, context_settings=_TAKES_A_COMMAND)(controlling.spawn)
app.command(rich_help_panel=_SESSIONS)(controlling.write)
app.command(rich_help_panel=_SESSIONS)(reading.read)
app.command(rich_help_panel=_SESSIONS)(reading.wait)
app.command(rich_help_panel=_SESSIONS)(reading.watch)
app.command(rich_help_panel=_SESSIONS)(reading.screen)
app.command("list", rich_help_panel=_SESSIONS)(reading.list_sessions)
app.command(rich_help_panel=_SESSIONS)(controlling.kill)
app.command(rich_help_panel=_SESSIONS)(interactive.attach)
app.command(rich_help_panel=_SESSIONS)(extras.ps)
app.command(rich_help_panel=_SESSIONS)(extras.mcp)
app.command(rich_help_panel=_SERVER)(operating.serve)
app.command(rich_help_panel=_SERVER)(stopping.stop)
app.command(rich_help_panel=_SERVER)(stopping.drain)
app.command(rich_help_panel=_SERVER)(approving.approve)
app.add_typer(approving.approvals, name="approvals", rich_help_panel=_SERVER)
app.add_typer(operating.token, name="token", rich_help_panel=_SERVER)
app.add_typer(operating.config, name="config", rich_help_panel=_SERVER)
app.add_typer(operating.policy, name="policy", rich_help_panel=_SERVER)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ptyrpc {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def _fill_closed_descriptors() -> None:
    """After `<&-` or `>&-`, a socket of ours would take the place of stdin or stdout."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def main() -> None:
    _fill_closed_descriptors()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="ptyrpc", standalone_mode=False))
    except (Failure, StartupError) as error:
        say(str(error))
        sys.exit(error.status if isinstance(error, Failure) else 1)
    except typer.TyperException as error:
        if message := error.format_message():  # Empty where help has been shown instead.
            say(f"{message.rstrip('.')}; see --help")
        sys.exit(error.exit_code)
    except typer.Abort:
        sys.exit(1)
