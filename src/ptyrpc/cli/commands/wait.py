"""`ptyrpc wait` waits until a session meets a condition."""

import sys

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target


def wait(
    session_id: opt.SessionId,
    position: opt.Position = 0,
    pattern: opt.Pattern = "",
    literals: opt.Literals = None,
    idle: opt.Idle = None,
    input_wanted: opt.InputWanted = False,
    timeout: opt.WaitTimeout = None,
    rendered: opt.Rendered = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Wait for a line, a prompt, silence or the end, and print the output up to there."""
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.format import print_json
        from ptyrpc.cli.results import report_wait

        until = opt.until(pattern, literals, idle, input_wanted, timeout, rendered)
        result = client.wait(session_id, until, position=position)
        if as_json:
            print_json(result)
        status = report_wait(result, until, None if as_json else sys.stdout)
    raise typer.Exit(status)
