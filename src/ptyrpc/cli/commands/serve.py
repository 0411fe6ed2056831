"""`ptyrpc serve` runs the server."""

import os
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.server_start import ON_DEMAND_OPTION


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
    # A client command passes its directory here when it starts the local server.
    started_from: Annotated[str | None, typer.Option(ON_DEMAND_OPTION, hidden=True)] = None,
) -> None:
    """Run the server. SIGHUP reloads rules and principals, SIGUSR1 drains, SIGTERM stops."""
    from ptyrpc.server.entry import serve as run_server
    from ptyrpc.server.settings import Settings

    on_demand = started_from is not None
    # The current directory becomes the default project. A local server does not stay in it, as that
    # would keep its file system from being unmounted.
    with chdir(_existing(started_from)) if started_from else nullcontext():
        settings = Settings(config_file, listen or (), state_dir, node, insecure, on_demand)
    run_server(settings)


def _existing(directory: str) -> str:
    """Return `directory` if it can be entered, or else the home directory."""
    choices = (directory, os.path.expanduser("~"))
    return next((path for path in choices if os.access(f"{path}/.", os.X_OK)), "/")
