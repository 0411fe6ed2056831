"""`ptyrpc screen` prints what a session's terminal shows."""

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target


def screen(
    session_id: opt.SessionId,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Print what a session's terminal shows."""
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.format import print_json
        from ptyrpc.client.descriptions import escape_controls

        shown = client.screen(session_id)
        if as_json:
            print_json(shown)
        else:
            print(escape_controls("\n".join(shown.lines)).rstrip("\n"))
