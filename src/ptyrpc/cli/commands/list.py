"""`ptyrpc list` lists sessions."""

from enum import StrEnum
from typing import Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target

StatusName = StrEnum("StatusName", ["running", "killing", "killed", "exited", "lost"])


def list_sessions(
    statuses: Annotated[list[StatusName] | None, typer.Option("--status")] = None,
    labels: opt.Labels = None,
    all_owners: Annotated[bool, typer.Option("--all-owners", "-a")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only ids.")] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """List sessions, oldest first."""
    tags = opt.labels_from(labels)
    # `--quiet` does not show how a session ended, so it must not acknowledge exit notices.
    with Target(address, owner, node).connect(auto_acknowledge=not quiet) as client:
        from ptyrpc.cli.format import print_json, print_table
        from ptyrpc.client import Status
        from ptyrpc.client.descriptions import colour_of, runtime_of, state_of

        wanted = [Status.Value(f"STATUS_{name.upper()}") for name in statuses or ()]
        sessions = client.list(statuses=wanted, labels=tags, all_owners=all_owners)
        if as_json:
            print_json(sessions)
        elif quiet:
            print("".join(f"{session.id}\n" for session in sessions), end="")
        else:
            print_table(
                ["ID", *["OWNER"] * all_owners, "STATE", "TIME", "LINES", "TITLE"],
                (
                    [
                        session.id,
                        *[session.owner] * all_owners,
                        (state_of(session), colour_of(session)),
                        runtime_of(session),
                        str(session.total_lines),
                        session.title,
                    ]
                    for session in sessions
                ),
            )
