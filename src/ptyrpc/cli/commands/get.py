"""`ptyrpc get` prints all that is known of one session."""

import shlex
from collections.abc import Iterator

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import local_time, print_fields, print_json
from ptyrpc.cli.session_names import find_session
from ptyrpc.client import Mode, Session
from ptyrpc.client.descriptions import counted, runtime_of, state_of


@click.command()
@opt.session()
@opt.as_json
@opt.target
def get(name: str, as_json: bool, target: Target) -> None:
    """Print a session's command, state, owner, sandbox and other details."""
    target, found = find_session(target, name)
    with target.connect() as client:
        session = client.get(found.id)
        if as_json:
            print_json(session)
        else:
            print_fields(_fields(session))


def _fields(session: Session) -> Iterator[tuple[str, object]]:
    command_line = shlex.join([session.command, *session.args])
    yield "id", session.id
    yield "title", session.title
    yield "state", state_of(session)
    yield "controller", session.controller
    yield "command", command_line
    yield "description", "" if session.description == command_line else session.description
    yield "workdir", session.workdir
    yield "principal", session.principal
    yield "owner", session.owner
    yield "labels", ", ".join(f"{key}={value}" for key, value in sorted(session.labels.items()))
    yield "pid", session.pid
    if session.mode == Mode.MODE_PIPES:
        yield "mode", "pipes, with stdin" if session.stdin else "pipes"
    else:
        yield "mode", f"terminal, {session.size.rows} rows by {session.size.columns} columns"
    yield "shell", "yes, so it takes `ptyrpc exec`" if session.shell else ""
    yield "sandbox", session.sandbox
    yield "sandbox gaps", ", ".join(session.sandbox_gaps)
    for refused in session.refused_connections:
        yield "refused", f"{refused.destination}: {refused.cause}"
    yield "started", local_time(session.create_time)
    yield "ended", local_time(session.end_time)
    yield "time", runtime_of(session)
    if session.HasField("timeout"):
        yield "kill after", session.timeout.ToJsonString()
    yield "exit notice", "yes" if session.notify_on_exit else ""
    yield (
        "output",
        f"{counted(session.total_lines, 'line')}, {counted(session.total_bytes, 'byte')}",
    )
    yield "dropped", counted(session.first_position, "byte") if session.first_position else ""
    yield (
        "unsaved",
        counted(session.exit.unsaved_bytes, "byte") if session.exit.unsaved_bytes else "",
    )
    yield "leftovers", ", ".join(session.exit.leftovers)
    yield "survivors", ", ".join(map(str, session.exit.survivors))
