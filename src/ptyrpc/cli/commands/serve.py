"""`ptyrpc serve` runs the server."""

import os
from contextlib import chdir, nullcontext
from pathlib import Path

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.server_start import ON_DEMAND_OPTION


@click.command()
@click.option(
    "--listen",
    multiple=True,
    metavar="ADDRESS",
    help="Listen on unix:PATH or HOST:PORT. Repeatable.",
)
@click.option(
    "--state-dir", type=opt.PATH, help="The directory that holds the sessions and their output."
)
@opt.config_file
@click.option(
    "--node", metavar="NODE", help="This server's name, which a proxy uses to route calls to it."
)
@opt.flag(
    "--insecure",
    help="Allow TCP with no principals, so that anyone who can connect can run commands.",
)
@click.option(
    ON_DEMAND_OPTION,
    "started_from",
    hidden=True,
    help="The directory of the client command that starts this server.",
)
def serve(
    listen: tuple[str, ...],
    state_dir: Path | None,
    config_file: Path | None,
    node: str | None,
    insecure: bool,
    started_from: str | None,
) -> None:
    """Run the server.

    SIGHUP reloads rules, principals and sandbox profiles. SIGUSR1 drains, and SIGTERM stops.
    SIGUSR2 stops and leaves the sessions for the next server.
    """
    from ptyrpc.server.entry import serve as run_server
    from ptyrpc.server.settings import Settings

    on_demand = started_from is not None
    # The current directory becomes the default project. A local server does not stay in it, as that
    # would keep its file system from being unmounted.
    with chdir(_existing(started_from)) if started_from else nullcontext():
        settings = Settings(config_file, listen, state_dir, node, insecure, on_demand)
    run_server(settings)


def _existing(directory: str) -> str:
    """Return `directory` if it can be entered, or else the home directory."""
    choices = (directory, os.path.expanduser("~"))
    return next((path for path in choices if os.access(f"{path}/.", os.X_OK)), "/")
