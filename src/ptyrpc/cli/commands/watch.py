"""`ptyrpc watch` streams a session's raw output, or the owner's exit notices."""

import sys

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import print_json
from ptyrpc.cli.results import exit_status, report_leftovers
from ptyrpc.cli.session_names import find_session
from ptyrpc.cli.session_table import report_single_node
from ptyrpc.cli.terminal.output_forwarder import OutputForwarder
from ptyrpc.client import Client
from ptyrpc.client.descriptions import state_of
from ptyrpc.text import visible


@click.command()
@opt.session(required=False)
@opt.flag("--notices", help="Print a line whenever one of the owner's --notify sessions ends.")
@opt.span(
    "--lease", help="With --notices: end the owner's sessions this long after this command stops."
)
@opt.position
@opt.flag("--from-now", help="Skip earlier output.")
@opt.flag("--timed", help="With --json: add the time of each output event, and resize events.")
@opt.as_json
@opt.target
def watch(
    name: str | None,
    notices: bool,
    lease: float | None,
    position: int,
    from_now: bool,
    timed: bool,
    as_json: bool,
    target: Target,
) -> int:
    """Stream a session's raw output until it ends, and exit with its exit status.

    With --json, each event is printed as one line.
    """
    if bool(name) == notices:
        raise CommandError("give either a session or --notices", 2)
    if lease is not None and not notices:
        raise CommandError("--lease goes with --notices", 2)
    if timed and (notices or not as_json):
        raise CommandError("--timed needs a session and --json", 2)
    if not name:
        with target.connect() as client:
            report_single_node(client.node, target.node)
            _print_notices(client, lease, as_json)
        return 0
    target, session = find_session(target, name)
    with target.connect() as client:
        with OutputForwarder() as output_forwarder:
            for event in client.watch(
                session.id, position=position, from_now=from_now, timed=timed
            ):
                (print_json if as_json else output_forwarder.show)(event)
        if not as_json:
            report_leftovers(event.exit.session)
    return exit_status(event.exit.session)


def _print_notices(client: Client, lease: float | None, as_json: bool) -> None:
    for notice in client.notices(lease=lease):
        if as_json:
            print_json(notice)
        else:
            session = notice.session
            last_line = f": {notice.last_line}" if notice.last_line else ""
            print(visible(f"{session.id} ({session.title}) {state_of(session)}{last_line}"))
            sys.stdout.flush()
