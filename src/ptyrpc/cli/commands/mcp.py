"""`ptyrpc mcp` runs the Model Context Protocol server in `ptyrpc.mcp`."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.extra_check import require_extra

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient

T = TypeVar("T")


@click.command()
@opt.workdir
@opt.env
@opt.inherit_env
@opt.clean_env
@click.option(
    "--sandbox",
    metavar="PROFILE",
    help="Confine the agent's commands. Any other profile then needs approval.",
)
@opt.address
@click.option(
    "--owner",
    envvar="PTYRPC_OWNER",
    metavar="OWNER",
    help="Use this owner, and leave its sessions running when the agent exits.",
)
@opt.node
def mcp(
    workdir: str,
    env: tuple[str, ...],
    inherit_env: bool,
    clean_env: bool,
    sandbox: str | None,
    address: str | None,
    owner: str | None,
    node: str | None,
) -> None:
    """Serve the Model Context Protocol on stdio, so that an agent can use sessions as tools."""
    require_extra("mcp", command="mcp", extra="mcp")
    if sandbox == "":  # An unset variable in a host's config must not turn the sandbox off.
        raise CommandError("--sandbox needs a profile's name, such as workspace", 2)
    variables, inherit = opt.env_from(env), opt.inherit_from(inherit_env, clean_env)

    async def serve(client: "AsyncClient") -> None:
        from ptyrpc.addresses import unix_path
        from ptyrpc.cli.local_server import ensure, find
        from ptyrpc.client.caller import Caller
        from ptyrpc.mcp.backend import Backend, LocalServer
        from ptyrpc.mcp.server import serve_stdio

        if workdir and unix_path(client.address) and not Path(workdir).is_dir():
            raise CommandError(f"--workdir: {workdir} is not a directory", 2)
        local = None if address else LocalServer(_for_mcp(find), _for_mcp(ensure))
        if sandbox:
            await client.require_features("sandbox")
        caller = Caller(client.address, inherit, workdir)
        backend = Backend(caller, node, local, variables, sandbox or "")
        await serve_stdio(backend, client.owner, temporary=not owner, warn=print_diagnostic)

    Target(address, owner or f"mcp-{secrets.token_hex(6)}", node).run(serve)


def _for_mcp(function: Callable[[], T]) -> Callable[[], T]:
    """Convert a function's `CommandError`, which ends a command, into one that fails a call."""

    def call() -> T:
        try:
            return function()
        except CommandError as error:
            raise ConnectionError(str(error)) from None

    return call
