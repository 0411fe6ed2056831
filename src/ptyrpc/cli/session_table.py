"""The table of sessions that `list` prints, and the note that a list covers only one node."""

from collections.abc import Sequence

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.format import Cell, print_table
from ptyrpc.client import Session
from ptyrpc.client.descriptions import colour_of, runtime_of, state_of
from ptyrpc.text import quoted


def print_sessions(
    sessions: Sequence[Session], *, owners: bool = False, principals: bool = False
) -> None:
    """Print a row for each session. `owners` and `principals` each add a column.

    There is also a column for the controller if someone has control of any of the sessions.
    """
    controllers = any(session.controller for session in sessions)
    headings = ["ID", *["PRINCIPAL"] * principals, *["OWNER"] * owners, "STATE"]
    print_table(
        [*headings, *["CONTROLLER"] * controllers, "TIME", "LINES", "TITLE"],
        (_row(session, owners, principals, controllers) for session in sessions),
    )


def _row(session: Session, owners: bool, principals: bool, controllers: bool) -> list[Cell]:
    return [
        session.id,
        *[session.principal] * principals,
        *[session.owner] * owners,
        (state_of(session), colour_of(session)),
        *[session.controller or "-"] * controllers,
        runtime_of(session),
        str(session.total_lines),
        session.title,
    ]


def report_single_node(answered: str, asked_for: str | None) -> None:
    """Say that a list covers only the node that `answered`, unless the user asked for that node.

    A server has a node name when it is one of several behind a proxy.
    """
    if answered and not asked_for:
        print_diagnostic(
            f"this covers only node {quoted(answered)}; if there are others, name one with --node"
        )
