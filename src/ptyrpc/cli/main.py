"""The `ptyrpc` command: its subcommands, and how a failure is shown."""

import sys

import typer

from ptyrpc.cli import operating
from ptyrpc.errors import StartupError
from ptyrpc.text import visible

app = typer.Typer(
    help="Background terminal sessions over gRPC.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(operating.serve)
app.add_typer(operating.token, name="token")
app.add_typer(operating.config, name="config")
app.add_typer(operating.policy, name="policy")


def main() -> None:
    try:
        app(prog_name="ptyrpc")
    except StartupError as error:
        sys.exit(f"ptyrpc: {visible(str(error))}")
