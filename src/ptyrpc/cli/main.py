"""The entry point of `ptyrpc`, which parses the command line and reports a command's errors."""

import gc
import io
import os
import signal
import sys
from typing import Any

import click

from ptyrpc import __version__
from ptyrpc.cli import completion
from ptyrpc.cli.command_table import SECTIONS, LazyCommands
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.errors import StartupError


class _RootGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands from their table, so that none of them has to be imported."""
        for heading, entries in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(", ".join(entry.names), entry.summary) for entry in entries])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # This imports the command. What it loads is never freed, so the collector need not look at
        # it now, later or at exit. That is a large part of a short command's time.
        gc.disable()
        try:
            return super().resolve_command(ctx, args)
        finally:
            gc.freeze()
            gc.enable()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would print an empty line, and exit with 1.
            return 128 + signal.SIGINT


@click.group(
    cls=_RootGroup,
    commands=LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=(
        "A SESSION is an id, the start of one, or a title. "
        "Run `ptyrpc help COMMAND` to see a command's options."
    ),
)
@click.version_option(__version__, message="ptyrpc %(version)s", help="Show the version.")
@completion.install_option
@completion.show_option
def app() -> None:
    """Run commands in background terminal sessions, and read or control them later."""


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
    if completion.REQUEST_VARIABLE in os.environ:
        from ptyrpc.cli.legacy_completion import answer_legacy_request

        answer_legacy_request(app)
    try:
        sys.exit(app(prog_name="ptyrpc", standalone_mode=False))
    except (CommandError, StartupError) as error:
        print_diagnostic(str(error))
        sys.exit(error.status if isinstance(error, CommandError) else 1)
    except ModuleNotFoundError as error:  # A client-only install lacks the server's packages.
        print_diagnostic(f"this needs the Python module {error.name}, which is not installed")
        sys.exit(1)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message = error.format_message()
        print_diagnostic(message if "?" in message[-2:] else f"{message.rstrip('.')}; see --help")
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(1)
