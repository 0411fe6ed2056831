"""`ptyrpc ps` opens the full-screen viewer in `ptyrpc.viewer`, or prints its table."""

import os
import subprocess
import sys
from contextlib import aclosing
from functools import partial

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.extra_check import require_extra
from ptyrpc.cli.format import print_table
from ptyrpc.cli.session_table import report_single_node
from ptyrpc.client import AsyncClient, Session
from ptyrpc.viewer.table import COLUMNS, Clients, may_list, row_of, sessions_shown, why_empty


@click.command()
@opt.address
@click.option("--owner", metavar="OWNER", help="Show only this owner's sessions.")
@opt.node
def ps(address: str | None, owner: str | None, node: str | None) -> int:
    """Show the sessions, their screens and the pending asks, live. In a pipe, print a table."""
    if is_live := os.isatty(0) and os.isatty(1):
        require_extra("textual", command="ps", extra="viewer")

    async def show(client: AsyncClient) -> int:
        return await (_view(client, owner) if is_live else _print(client, owner, node))

    # Do not acknowledge exit notices, because whoever spawned each session still expects them.
    return Target(address, owner, node).run(show, auto_acknowledge=False, retry_for=1)


async def _view(client: AsyncClient, owner: str | None) -> int:
    from ptyrpc.viewer.app import Viewer

    viewer = Viewer(client, owner, partial(_attach, client.address))
    await viewer.run_async()
    return viewer.return_code or 0


def _attach(address: str, session: Session, take_control: bool) -> int:
    """Run `ptyrpc attach`. In this process, its thread would go on taking the viewer's keys."""
    options = [f"--address={address}", f"--owner={session.owner}"]
    options += ["--take-control"] * take_control
    return subprocess.call([sys.executable, "-P", "-m", "ptyrpc", "attach", *options, session.id])


async def _print(client: AsyncClient, owner: str | None, node: str | None) -> int:
    info = await client.server_info()
    sessions = await sessions_shown(client, info, owner)
    async with aclosing(Clients(client)) as clients:
        waiting = await clients.waiting(sessions)
    print_table(COLUMNS, (row_of(session, waiting) for session in sessions))
    if not sessions:
        print_diagnostic(why_empty(info, owner))
    report_single_node(info.node, node)
    return 0 if may_list(info) else 1
