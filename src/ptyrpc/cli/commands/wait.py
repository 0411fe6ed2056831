"""`ptyrpc wait` waits until a session meets a condition."""

import sys

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import print_json
from ptyrpc.cli.results import report_wait
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import Until


@click.command()
@opt.session("session_id")
@opt.position
@waiting("--timeout")
@opt.as_json
@opt.target
def wait(session_id: str, position: int, until: Until | None, as_json: bool, target: Target) -> int:
    """Wait for a line, a prompt, silence or the end, and print the output up to there."""
    with target.connect() as client:
        result = client.wait(session_id, until, position=position)
        if as_json:
            print_json(result)
        return report_wait(result, until, None if as_json else sys.stdout)
