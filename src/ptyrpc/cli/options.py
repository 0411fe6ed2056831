"""The options and arguments that several commands take."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ptyrpc.cli.connection import Target, configure_grpc
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.config.units import parse_seconds
from ptyrpc.text import quoted, visible

if TYPE_CHECKING:
    from ptyrpc.client import Until
    from ptyrpc.client.caller import Inherit


def span_option(help_text: str, *names: str, panel: str | None = None) -> Any:
    """Return an option that takes a duration such as 90, 500ms or 1h30m, and gives seconds."""

    def parse(text: str) -> float:
        try:
            return parse_seconds(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(*names, parser=parse, metavar="SPAN", help=help_text, rich_help_panel=panel)


def _connection_option(name: str, help_text: str) -> Any:
    return typer.Option(
        envvar=f"PTYRPC_{name}", metavar=name, help=help_text, rich_help_panel="Connection"
    )


def complete_session(ctx: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    """Return shell completions for a session id, as (id, title) pairs. It starts no server."""
    given = ctx.params.get
    target = Target(given("address"), given("owner"), given("node"), may_start=False, quiet=True)
    try:
        with target.connect(retry_for=0, auto_acknowledge=False) as client:
            return [(s.id, visible(s.title)) for s in client.list() if s.id.startswith(incomplete)]
    except CommandError:
        return []


Address = Annotated[
    str | None,
    _connection_option("ADDRESS", "unix:PATH or HOST:PORT. Default: a local server, on demand."),
]
Owner = Annotated[str | None, _connection_option("OWNER", "The scope that sessions belong to.")]
Node = Annotated[str | None, _connection_option("NODE", "The node to ask a proxy for.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="A TOML file. Default: ptyrpc/config.toml in XDG_CONFIG_HOME."),
]

SessionId = Annotated[str, typer.Argument(metavar="ID", autocompletion=complete_session)]
SessionIds = Annotated[list[str], typer.Argument(metavar="ID", autocompletion=complete_session)]
Position = Annotated[int, typer.Option(help="The byte of the output to start at.")]

Command = Annotated[list[str], typer.Argument(metavar="COMMAND", help="No shell is involved.")]
Workdir = Annotated[
    str, typer.Option("--workdir", "-C", metavar="DIR", help="Default: here, on a local server.")
]
Env = Annotated[
    list[str] | None,
    typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="NAME alone passes yours on."),
]
InheritEnv = Annotated[
    bool, typer.Option("--inherit-env", help="Pass on all your variables, secrets included.")
]
CleanEnv = Annotated[
    bool, typer.Option("--clean-env", help="Pass on none of your variables, not even PATH.")
]
Labels = Annotated[list[str] | None, typer.Option("--label", "-l", metavar="NAME=VALUE")]
Title = Annotated[str, typer.Option(help="A short name. Default: the command line.")]
Description = Annotated[str, typer.Option(help="What it is for, shown to approvers.")]
Pipes = Annotated[
    bool, typer.Option("--pipes", help="No terminal and no input; stderr is kept apart.")
]
SessionTimeout = Annotated[float | None, span_option("End it after this long, such as 90 or 15m.")]

_WAITING = "Waiting"
Pattern = Annotated[
    str, typer.Option(metavar="RE2", help="Until a line matches.", rich_help_panel=_WAITING)
]
Literals = Annotated[
    list[str] | None,
    typer.Option(
        "--literal", metavar="TEXT", help="Until a line holds this.", rich_help_panel=_WAITING
    ),
]
Idle = Annotated[float | None, span_option("Until it is quiet this long.", panel=_WAITING)]
InputWanted = Annotated[
    bool, typer.Option("--input-wanted", help="Until it waits for input.", rich_help_panel=_WAITING)
]
Rendered = Annotated[
    bool,
    typer.Option(
        "--rendered", help="Print the text as a terminal would show it.", rich_help_panel=_WAITING
    ),
]
WaitTimeout = Annotated[float | None, span_option("For at most this long: 30s.", panel=_WAITING)]


def until(
    pattern: str,
    literals: list[str] | None,
    idle: float | None,
    input_wanted: bool,
    timeout: float | None,
    rendered: bool,
) -> "Until | None":
    """Return the wait condition that the waiting options describe, or None if none was given."""
    from ptyrpc.client import Until

    wanted = Until(
        pattern=pattern,
        literals=literals or (),
        idle=idle,
        input_wanted=input_wanted,
        timeout=timeout,
        rendered=rendered,
    )
    return None if wanted == Until() else wanted


def labels_from(entries: Iterable[str] | None) -> dict[str, str]:
    """Parse the NAME=VALUE entries of `--label`."""
    labels = {}
    for entry in entries or ():
        name, equals, value = entry.partition("=")
        if not (name and equals):
            raise CommandError(f"--label {quoted(entry)} is not NAME=VALUE", 2)
        labels[name] = value
    return labels


def env_from(entries: Iterable[str] | None) -> dict[str, str]:
    """Parse the entries of `--env`. A NAME with no value takes it from this process."""
    env = {}
    for entry in entries or ():
        name, equals, value = entry.partition("=")
        if not equals and name not in os.environ:
            raise CommandError(f"--env {quoted(name)} has no value and is not set here", 2)
        env[name] = value if equals else os.environ[name]
    return env


def inherit_from(inherit_env: bool, clean_env: bool) -> "Inherit":
    """Return what `--inherit-env` and `--clean-env` ask for."""
    if inherit_env and clean_env:
        raise CommandError("give --inherit-env or --clean-env, not both", 2)
    configure_grpc()
    from ptyrpc.client.caller import Inherit

    return Inherit.ALL if inherit_env else Inherit.NONE if clean_env else Inherit.DEFAULT
