"""`ptyrpc watch` streams a session's raw output, or the owner's exit notices."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.text import visible

if TYPE_CHECKING:
    from ptyrpc.client import Client


def watch(
    session_id: Annotated[
        str | None, typer.Argument(metavar="ID", autocompletion=opt.complete_session)
    ] = None,
    notices: Annotated[
        bool, typer.Option("--notices", help="Follow the owner's exit notices instead.")
    ] = False,
    lease: Annotated[
        float | None,
        opt.span_option("With --notices: end the owner's sessions this long after it stops."),
    ] = None,
    position: opt.Position = 0,
    from_now: Annotated[bool, typer.Option("--from-now", help="Skip earlier output.")] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Stream a session's raw output to its end, and exit as it did. JSON is an event a line."""
    if bool(session_id) == notices:
        raise CommandError("give either a session's id or --notices", 2)
    if lease is not None and not notices:
        raise CommandError("--lease goes with --notices", 2)
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.format import print_json
        from ptyrpc.cli.results import exit_status, report_leftovers
        from ptyrpc.cli.terminal.output_forwarder import OutputForwarder

        if not session_id:
            _print_notices(client, lease, as_json)
            return
        with OutputForwarder() as output_forwarder:
            for event in client.watch(session_id, position=position, from_now=from_now):
                (print_json if as_json else output_forwarder.show)(event)
        if not as_json:
            report_leftovers(event.exit.session)
    raise typer.Exit(exit_status(event.exit.session))


def _print_notices(client: "Client", lease: float | None, as_json: bool) -> None:
    from ptyrpc.cli.format import print_json
    from ptyrpc.client.descriptions import state_of

    for notice in client.notices(lease=lease):
        if as_json:
            print_json(notice)
        else:
            session = notice.session
            last_line = f": {notice.last_line}" if notice.last_line else ""
            print(visible(f"{session.id} ({session.title}) {state_of(session)}{last_line}"))
            sys.stdout.flush()
