"""`ptyrpc spawn` starts a command in a background session."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient


def spawn(
    command: opt.Command,
    workdir: opt.Workdir = "",
    env: opt.Env = None,
    inherit_env: opt.InheritEnv = False,
    clean_env: opt.CleanEnv = False,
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
    rendered: opt.Rendered = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Start a command in the background, and print its session's id."""
    variables, tags = opt.env_from(env), opt.labels_from(labels)
    inherit = opt.inherit_from(inherit_env, clean_env)

    async def in_background(client: "AsyncClient") -> int:
        from ptyrpc.cli.format import print_json
        from ptyrpc.cli.results import report_wait
        from ptyrpc.cli.spawning import start_session

        until = opt.until(pattern, literals, idle, input_wanted, wait, rendered)
        started = await start_session(
            client,
            command,
            workdir=workdir,
            inherit=inherit,
            pipes=pipes,
            description=description,
            title=title,
            env=variables,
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
        return report_wait(started.result, until, None if as_json else sys.stderr) if until else 0

    raise typer.Exit(Target(address, owner, node).run(in_background))
