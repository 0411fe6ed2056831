"""`ptyrpc screen` prints what a session's terminal shows."""

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import print_json
from ptyrpc.cli.session_names import find_session
from ptyrpc.client.descriptions import escape_controls


@click.command()
@opt.session()
@opt.as_json
@opt.target
def screen(name: str, as_json: bool, target: Target) -> None:
    """Print what a session's terminal shows."""
    target, session = find_session(target, name)
    with target.connect() as client:
        shown = client.screen(session.id)
        if as_json:
            print_json(shown)
        else:
            print(escape_controls("\n".join(shown.lines)).rstrip("\n"))
