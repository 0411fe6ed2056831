"""`ptyrpc serve` runs the server."""

from pathlib import Path
from typing import Annotated

import typer

from ptyrpc.cli import options as opt


def serve(
    listen: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="unix:PATH or HOST:PORT. Repeatable."),
    ] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Where sessions are kept.")] = None,
    config_file: opt.ConfigFile = None,
    node: Annotated[str | None, typer.Option(help="This node's name, for routing.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow TCP with no principals: anyone may call.")
    ] = False,
) -> None:
    """Run the server. SIGHUP reloads rules and principals, SIGUSR1 drains, SIGTERM stops."""
    from ptyrpc.server.entry import serve as run_server
    from ptyrpc.server.settings import Settings

    run_server(Settings(config_file, listen or (), state_dir, node, insecure))
