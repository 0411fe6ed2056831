"""`ptyrpc history` lists the commands of a shell session."""

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import Cell, print_json, print_table
from ptyrpc.cli.session_names import find_session
from ptyrpc.client import ShellCommand
from ptyrpc.client.descriptions import time_between


@click.command()
@opt.session()
@opt.as_json
@opt.target
def history(name: str, as_json: bool, target: Target) -> None:
    """List a shell session's last 1,000 commands, each with its exit status and directory."""
    target, session = find_session(target, name)
    with target.connect() as client:
        commands = client.list_commands(session.id)
        if as_json:
            print_json(commands)
        else:
            print_table(["NUMBER", "EXIT", "TIME", "DIRECTORY", "COMMAND"], map(_row, commands))


def _row(command: ShellCommand) -> list[Cell]:
    status = (str(command.exit_code), "red" if command.exit_code else "")
    return [
        str(command.number),
        status if command.HasField("exit_code") else ("running", "green"),
        time_between(command.start_time, command.end_time),
        command.workdir,
        command.script.removesuffix("\n"),
    ]
