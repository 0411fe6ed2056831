"""The entry point of `ptyrpc`, which registers the subcommands and reports their errors.

Every run imports this module and all of `commands`, so none of them may import gRPC or another slow
package at the top level.
"""

import io
import os
import sys

import typer

from ptyrpc import __version__
from ptyrpc.cli.commands.approvals import approvals
from ptyrpc.cli.commands.approve import approve
from ptyrpc.cli.commands.attach import attach
from ptyrpc.cli.commands.config import config
from ptyrpc.cli.commands.drain import drain
from ptyrpc.cli.commands.kill import kill
from ptyrpc.cli.commands.list import list_sessions
from ptyrpc.cli.commands.mcp import mcp
from ptyrpc.cli.commands.policy import policy
from ptyrpc.cli.commands.ps import ps
from ptyrpc.cli.commands.read import read
from ptyrpc.cli.commands.restart import restart
from ptyrpc.cli.commands.run import run
from ptyrpc.cli.commands.screen import screen
from ptyrpc.cli.commands.serve import serve
from ptyrpc.cli.commands.spawn import spawn
from ptyrpc.cli.commands.stop import stop
from ptyrpc.cli.commands.token import token
from ptyrpc.cli.commands.wait import wait
from ptyrpc.cli.commands.watch import watch
from ptyrpc.cli.commands.write import write
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.errors import StartupError

app = typer.Typer(
    help="Background terminal sessions over gRPC.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
# Option parsing stops at the first word of the command to run, so that command's own options need
# no `--` before them.
_TAKES_A_COMMAND = {"allow_interspersed_args": False}
_SESSIONS, _SERVER = "Sessions", "Server"

app.command(rich_help_panel=_SESSIONS, context_settings=_TAKES_A_COMMAND)(run)
app.command(rich_help_panel=_SESSIONS, context_settings=_TAKES_A_COMMAND)(spawn)
app.command(rich_help_panel=_SESSIONS)(write)
app.command(rich_help_panel=_SESSIONS)(read)
app.command(rich_help_panel=_SESSIONS)(wait)
app.command(rich_help_panel=_SESSIONS)(watch)
app.command(rich_help_panel=_SESSIONS)(screen)
app.command("list", rich_help_panel=_SESSIONS)(list_sessions)
app.command(rich_help_panel=_SESSIONS)(kill)
app.command(rich_help_panel=_SESSIONS)(attach)
app.command(rich_help_panel=_SESSIONS)(ps)
app.command(rich_help_panel=_SESSIONS)(mcp)
app.command(rich_help_panel=_SERVER)(serve)
app.command(rich_help_panel=_SERVER)(stop)
app.command(rich_help_panel=_SERVER)(restart)
app.command(rich_help_panel=_SERVER)(drain)
app.command(rich_help_panel=_SERVER)(approve)
app.add_typer(approvals, name="approvals", rich_help_panel=_SERVER)
app.add_typer(token, name="token", rich_help_panel=_SERVER)
app.add_typer(config, name="config", rich_help_panel=_SERVER)
app.add_typer(policy, name="policy", rich_help_panel=_SERVER)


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
    """Open /dev/null on any of stdin, stdout and stderr that is closed, as after `<&-` or `>&-`.

    Otherwise the next socket that this process opens would take that descriptor's place.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def main() -> None:
    _fill_closed_descriptors()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="ptyrpc", standalone_mode=False))
    except (CommandError, StartupError) as error:
        print_diagnostic(str(error))
        sys.exit(error.status if isinstance(error, CommandError) else 1)
    except typer.TyperException as error:
        # The message is empty if typer has already printed the help instead.
        if message := error.format_message():
            print_diagnostic(f"{message.rstrip('.')}; see --help")
        sys.exit(error.exit_code)
    except typer.Abort:
        sys.exit(1)
