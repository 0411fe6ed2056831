"""`ptyrpc console` serves the browser console in `ptyrpc.console`."""

import os
from typing import TYPE_CHECKING

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.extra_check import require_extra
from ptyrpc.console.listener import Listener

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient

# A call gives up soon, so that a page can say that the server is away.
_RETRY_SECONDS = 2.0


@click.command()
@click.option(
    "--listen",
    default="127.0.0.1:0",
    metavar="HOST:PORT",
    help="Where to serve the console. Default: a free port on 127.0.0.1.",
)
@opt.flag("--no-open", help="Only print the link, and do not open a browser.")
@opt.target
def console(listen: str, no_open: bool, target: Target) -> None:
    """Watch sessions, take control of them and answer asks, in a browser."""
    require_extra("nicegui", command="console", extra="console")
    listener = Listener.open(listen)
    if not listener.is_loopback:
        print_diagnostic(
            "warning: other machines can reach this console, and its traffic is not encrypted, so "
            "anyone who can read that traffic can use your sessions; an SSH tunnel is safer"
        )

    async def show(client: "AsyncClient") -> None:
        # The console stores nothing. On import, NiceGUI would open ./.nicegui or a Redis server.
        os.environ["NICEGUI_STORAGE_PATH"] = os.devnull
        os.environ.pop("NICEGUI_REDIS_URL", None)
        from ptyrpc.console.app import serve

        await serve(client, listener, open_browser=not no_open)

    with listener.socket:
        target.reach().run(show, auto_acknowledge=False, retry_for=_RETRY_SECONDS)
