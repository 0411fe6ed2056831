"""`ptyrpc run` runs a command in the foreground."""

from typing import TYPE_CHECKING

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient


def run(
    command: opt.Command,
    workdir: opt.Workdir = "",
    env: opt.Env = None,
    inherit_env: opt.InheritEnv = False,
    clean_env: opt.CleanEnv = False,
    labels: opt.Labels = None,
    title: opt.Title = "",
    description: opt.Description = "",
    pipes: opt.Pipes = False,
    timeout: opt.SessionTimeout = None,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Run a command in the foreground: stream its output, pass on input, and exit as it does."""
    variables, tags = opt.env_from(env), opt.labels_from(labels)
    inherit = opt.inherit_from(inherit_env, clean_env)

    async def in_foreground(client: "AsyncClient") -> int:
        from ptyrpc.cli.spawning import start_session
        from ptyrpc.cli.terminal.foreground import run_to_end
        from ptyrpc.cli.terminal.tty import window_size

        rows, columns = (0, 0) if pipes else window_size()
        spawning = start_session(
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
            labels=tags,
        )
        return await run_to_end(client, spawning)

    raise typer.Exit(Target(address, owner, node).run(in_foreground))
