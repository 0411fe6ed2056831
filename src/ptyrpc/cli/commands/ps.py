"""`ptyrpc ps` opens the full-screen viewer in `ptyrpc.viewer`."""

import os
from typing import TYPE_CHECKING

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.extra_check import require_extra

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient


@click.command()
@opt.address
@click.option("--owner", metavar="OWNER", help="Show only this owner's sessions.")
@opt.node
def ps(address: str | None, owner: str | None, node: str | None) -> int:
    """A live view of the sessions, their output and the pending asks."""
    require_extra("textual", command="ps", extra="viewer")
    if not (os.isatty(0) and os.isatty(1)):
        raise CommandError("ps needs a terminal; `ptyrpc list` works without one", 2)

    async def view(client: "AsyncClient") -> int:
        from ptyrpc.viewer.app import Viewer

        viewer = Viewer(client, all_owners=owner is None)
        await viewer.run_async()
        return viewer.return_code or 0

    # Do not acknowledge exit notices, because whoever spawned each session still expects them.
    return Target(address, owner, node).run(view, auto_acknowledge=False, retry_for=1)
