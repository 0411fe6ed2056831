"""`ptyrpc list` lists sessions."""

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import print_json
from ptyrpc.cli.session_table import print_sessions, report_single_node
from ptyrpc.client import Status
from ptyrpc.client.observing import only_observes, owned_by

_STATUSES = ("running", "killing", "killed", "exited", "lost")


@click.command("list")
@click.option(
    "--status",
    "statuses",
    type=click.Choice(_STATUSES),
    multiple=True,
    help="Only sessions in this state. Repeatable.",
)
@opt.labels("Only sessions with this label. Repeatable.")
@opt.flag("--all-owners", "-a", help="List the sessions of every owner.")
@opt.flag("--quiet", "-q", help="Print only ids.")
@opt.as_json
@opt.target
def list_sessions(
    statuses: tuple[str, ...],
    labels: tuple[str, ...],
    all_owners: bool,
    quiet: bool,
    as_json: bool,
    target: Target,
) -> None:
    """List your owner's sessions, oldest first. An observer gets everyone's."""
    tags = opt.labels_from(labels)
    server = target.reach()
    observes, owner = only_observes(server.roles), None
    if observes and not all_owners:
        all_owners, owner = True, (target.owner or "").strip() if target.only_owner else None
    # `--quiet` does not show how a session ended, so it must not acknowledge exit notices.
    with server.connect(auto_acknowledge=not quiet) as client:
        wanted = [Status.Value(f"STATUS_{name.upper()}") for name in statuses]
        sessions = owned_by(client.list(statuses=wanted, labels=tags, all_owners=all_owners), owner)
        if as_json:
            print_json(sessions)
        elif quiet:
            print("".join(f"{session.id}\n" for session in sessions), end="")
        else:
            several = len({session.principal for session in sessions}) > 1
            print_sessions(sessions, owners=all_owners, principals=several or observes)
        report_single_node(client.node, target.node)
