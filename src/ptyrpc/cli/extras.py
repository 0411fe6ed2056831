"""The commands that need one of the package's extras."""

import os
import secrets
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connecting import Target
from ptyrpc.cli.messages import Failure

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient


def ps(
    address: opt.Address = None,
    owner: Annotated[str | None, typer.Option(help="Show only this owner's sessions.")] = None,
    node: opt.Node = None,
) -> None:
    """A live view of the sessions, their output and the pending asks."""
    _require("textual", command="ps", extra="viewer")
    if not (os.isatty(0) and os.isatty(1)):
        raise Failure("ps needs a terminal; `ptyrpc list` works without one", 2)

    async def view(client: "AsyncClient") -> int:
        from ptyrpc.cli.viewer.app import Viewer

        viewer = Viewer(client, all_owners=owner is None)
        await viewer.run_async()
        return viewer.return_code or 0

    # Whoever spawned a session is still owed its notice.
    raise typer.Exit(Target(address, owner, node).run(view, auto_acknowledge=False, retry_for=1))


def mcp(
    address: opt.Address = None,
    owner: Annotated[
        str | None,
        typer.Option(envvar="PTYRPC_OWNER", help="Use this owner, and keep its sessions after."),
    ] = None,
    node: opt.Node = None,
) -> None:
    """Serve the Model Context Protocol on stdio, so that an agent can use sessions as tools."""
    _require("mcp", command="mcp", extra="mcp")

    async def serve(client: "AsyncClient") -> None:
        from ptyrpc.cli.mcp.server import serve_stdio

        await serve_stdio(client, close_owner=not owner)

    target = Target(address, owner or f"mcp-{secrets.token_hex(6)}", node)
    target.run(serve, auto_acknowledge=False)


def _require(module: str, command: str, extra: str) -> None:
    if not find_spec(module):
        raise Failure(f"{command} needs an extra; install it with: pip install 'ptyrpc[{extra}]'")
