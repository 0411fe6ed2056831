"""`ptyrpc status` describes a server, without starting one."""

from dataclasses import replace
from typing import Any

import click

from ptyrpc import __version__
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import print_fields, print_json
from ptyrpc.cli.session_names import is_running
from ptyrpc.cli.session_table import report_single_node
from ptyrpc.client import Client, PermissionDeniedError
from ptyrpc.client.caller import command_for


@click.command()
@opt.as_json
@opt.server_target
def status(as_json: bool, target: Target) -> None:
    """Describe the server, and count its sessions and pending asks. Exits with 1 if it is down."""
    with replace(target, may_start=False).connect(auto_acknowledge=False) as client:
        facts = _facts(client)
        if as_json:
            print_json(facts)
        else:
            _print(facts)
        report_single_node(client.node, target.node)


def _facts(client: Client) -> dict[str, Any]:
    """Return the document that `--json` prints. The counts cover what the caller may see."""
    info = client.server_info()
    try:
        sessions = client.list(all_owners=True)
    except PermissionDeniedError:  # A caller that lacks the role `user` has no sessions.
        sessions = []
    try:
        pending_asks = len(client.list_asks())
    except PermissionDeniedError:
        pending_asks = info.usage.pending_asks
    return {
        "address": client.address,
        "node": info.node,
        "pid": info.pid,
        "version": info.version,
        "project": info.project,
        "draining": info.draining,
        "principal": info.principal,
        "roles": list(info.roles),
        "sessions": len(sessions),
        "running_sessions": sum(map(is_running, sessions)),
        "pending_asks": pending_asks,
        "features": list(info.features),
    }


def _print(facts: dict[str, Any]) -> None:
    running, asks = facts["running_sessions"], facts["pending_asks"]
    client_version = f" (this command is {__version__})" * (facts["version"] != __version__)
    approve = command_for(
        facts["address"], "approve", *["--node", facts["node"]] * bool(facts["node"])
    )
    print_fields(
        [
            ("address", facts["address"]),
            ("node", facts["node"]),
            ("state", "draining" if facts["draining"] else "serving"),
            ("pid", facts["pid"] or ""),
            ("version", facts["version"] + client_version),
            ("project", facts["project"]),
            ("principal", f"{facts['principal']} ({', '.join(facts['roles'])})"),
            ("sessions", f"{running} running, {facts['sessions'] - running} ended"),
            ("pending asks", f"{asks}; answer with `{approve}`" if asks else 0),
        ]
    )
