"""`ptyrpc mcp` runs the Model Context Protocol server in `ptyrpc.mcp`."""

import secrets
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.extra_check import require_extra

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient


def mcp(
    address: opt.Address = None,
    owner: Annotated[
        str | None,
        typer.Option(envvar="PTYRPC_OWNER", help="Use this owner, and keep its sessions after."),
    ] = None,
    node: opt.Node = None,
) -> None:
    """Serve the Model Context Protocol on stdio, so that an agent can use sessions as tools."""
    require_extra("mcp", command="mcp", extra="mcp")

    async def serve(client: "AsyncClient") -> None:
        from ptyrpc.mcp.server import serve_stdio

        await serve_stdio(client, close_owner=not owner, warn=print_diagnostic)

    target = Target(address, owner or f"mcp-{secrets.token_hex(6)}", node)
    target.run(serve, auto_acknowledge=False)
