"""`ptyrpc attach` connects the user's terminal to a session."""

import os
import re

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.session_names import SessionFinder
from ptyrpc.cli.terminal.attachment import Access, attach_to
from ptyrpc.text import quoted

_CONTROL_KEY = re.compile(r"(?:c-|ctrl[-+]|\^)([@a-z\\\]^_])", re.IGNORECASE | re.ASCII)


@click.command()
@opt.session(required=False)
@opt.flag("--take-control", help="Be the only one who can type or resize, until you detach.")
@opt.flag("--read-only", help="Only watch. Send no keys, and leave the session's size alone.")
@click.option(
    "--detach-key",
    default="C-]",
    metavar="KEY",
    help="The control key that detaches. Default: C-].",
)
@opt.target
def attach(
    name: str | None, take_control: bool, read_only: bool, detach_key: str, target: Target
) -> int:
    """Connect your terminal to a session. Detaching leaves the session running.

    If only one session with a terminal is running, you can leave out SESSION.
    """
    if take_control and read_only:
        raise CommandError("give --take-control or --read-only, not both", 2)
    if not (key := _CONTROL_KEY.fullmatch(detach_key)):
        raise CommandError(f"--detach-key {quoted(detach_key)} is not a control key such as C-q", 2)
    if not (os.isatty(0) and os.isatty(1)):
        raise CommandError("attach needs a terminal; `watch` and `write` work without one", 2)
    finder = SessionFinder(target)
    with finder.target.reporting_errors():
        found = finder.only_terminal() if name is None else finder.find(name, prefer_running=True)
    if finder.is_here(found.session):
        raise CommandError(f"this is running inside {found.session.id}, so it cannot attach to it")
    if take_control:
        access = Access.CONTROL
    elif read_only or not finder.may_change(found.session):
        access = Access.READ_ONLY
    else:
        access = Access.SHARED
    # Do not acknowledge the exit notice, because whoever spawned the session still expects it.
    return found.target.run(
        lambda client: attach_to(client, found.session, access, key[1].upper()),
        auto_acknowledge=False,
    )
