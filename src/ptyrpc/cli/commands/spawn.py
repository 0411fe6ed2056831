"""`ptyrpc spawn` starts a command in a background session."""

import sys
from typing import Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target


def spawn(
    command: opt.Command,
    workdir: opt.Workdir = "",
    env: opt.Env = None,
    labels: opt.Labels = None,
    title: opt.Title = "",
    description: opt.Description = "",
    pipes: opt.Pipes = False,
    rows: Annotated[int, typer.Option(help="Default: 40.", show_default=False)] = 0,
    columns: Annotated[int, typer.Option(help="Default: 120.", show_default=False)] = 0,
    timeout: opt.SessionTimeout = None,
    notify: Annotated[bool, typer.Option("--notify", help="Leave a notice at its end.")] = False,
    pattern: opt.Pattern = "",
    literals: opt.Literals = None,
    idle: opt.Idle = None,
    input_wanted: opt.InputWanted = False,
    wait: opt.WaitTimeout = None,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Start a command in the background, and print its session's id."""
    variables, tags = opt.env_from(env), opt.labels_from(labels)
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.format import print_json
        from ptyrpc.cli.results import report_wait
        from ptyrpc.client import Mode
        from ptyrpc.client.workdir import resolve_workdir

        until = opt.until(pattern, literals, idle, input_wanted, wait)
        started = client.spawn(
            *command,
            description=description,
            title=title,
            workdir=resolve_workdir(client.address, workdir),
            env=variables,
            mode=Mode.MODE_PIPES if pipes else Mode.MODE_PTY,
            rows=rows,
            columns=columns,
            timeout=timeout,
            notify_on_exit=notify,
            labels=tags,
            wait=until,
        )
        if as_json:
            print_json(started)
        else:
            print(started.session.id, flush=True)
        # The wait's text goes to stderr, so that `id=$(ptyrpc spawn ...)` captures only the id.
        status = report_wait(started.result, until, None if as_json else sys.stderr) if until else 0
    raise typer.Exit(status)
