"""`ptyrpc rm` removes sessions and their output."""

import click
import grpc

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.killing import kill_selected, select_named
from ptyrpc.cli.session_names import Found, SessionFinder, is_running
from ptyrpc.client import FailedPreconditionError

_STILL_RUNNING = FailedPreconditionError(
    grpc.StatusCode.FAILED_PRECONDITION, "it is still running; `rm -f` ends it and removes it"
)


@click.command()
@opt.session("names", many=True)
@opt.flag("--force", "-f", help="If a session is running, end it first.")
@opt.as_json
@opt.target
def rm(names: tuple[str, ...], force: bool, as_json: bool, target: Target) -> int:
    """Remove ended sessions and their output."""
    finder = SessionFinder(target)
    with finder.target.reporting_errors():
        selection = select_named(finder, names, prefer_running=False)
        for name, found in selection.items():
            if isinstance(found, Found) and is_running(found.session) and not force:
                selection[name] = _STILL_RUNNING
        return kill_selected(selection, cleanup=True, as_json=as_json, word="removed")
