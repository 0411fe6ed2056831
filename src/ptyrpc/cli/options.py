"""The options and arguments that several commands take, as decorators.

`ptyrpc serve` imports this module, so it must not import gRPC at the top level.
"""

import functools
import os
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.text import quoted, visible

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from ptyrpc.client.caller import Inherit

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# The settings of a command whose last arguments are another command. Option parsing stops at that
# command's first word, so its own options need no `--` before them.
TAKES_A_COMMAND = {"allow_interspersed_args": False}
PATH = click.Path(path_type=Path)
# These have the shell complete a name, for a value that is passed on as text.
complete_file = PATH.shell_complete
complete_directory = click.Path(file_okay=False).shell_complete


def flag(*names: str, help: str) -> Decorator:  # noqa: A002
    return click.option(*names, is_flag=True, help=help)


def span(*names: str, help: str) -> Decorator:  # noqa: A002
    """Return an option that takes a duration such as 90, 500ms or 1h30m, and gives seconds."""

    def seconds(text: str) -> float:
        from ptyrpc.config.units import parse_seconds

        return parse_seconds(text)

    return click.option(*names, type=seconds, metavar="SPAN", help=help)


def bundle(parameter: str, build: Callable[..., Any], **options: Decorator) -> Decorator:
    """Return a decorator that adds several options, and gives the command one value for them.

    Each keyword is the name under which click passes its option. `build` is called with those
    values, and the command gets its result as `parameter`.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def with_bundle(**values: Any) -> Any:
            built = build(**{name: values.pop(name) for name in options})
            return command(**values, **{parameter: built})

        decorated: Callable[..., Any] = with_bundle
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def _connection_option(name: str, help_text: str) -> Decorator:
    variable = f"PTYRPC_{name.upper()}"
    return click.option(
        f"--{name}", envvar=variable, show_envvar=True, metavar=name.upper(), help=help_text
    )


address = _connection_option("address", "unix:PATH or HOST:PORT. Default: the local server.")
owner = _connection_option("owner", "The name that groups sessions, such as those of one task.")
node = _connection_option("node", "Behind a proxy: the name of the server to reach.")


def _target(address: str | None, owner: str | None, node: str | None) -> Target:
    source = click.get_current_context().get_parameter_source("owner")
    return Target(address, owner, node, only_owner=source is ParameterSource.COMMANDLINE)


# These pass `target`. The second is for commands that concern a whole server, and so no owner.
target = bundle("target", _target, address=address, owner=owner, node=node)
server_target = bundle("target", functools.partial(Target, owner=None), address=address, node=node)

as_json = flag("--json", "as_json", help="Print JSON.")
config_file = click.option(
    "--config",
    "config_file",
    type=PATH,
    help="A TOML file. Default: ptyrpc/config.toml in XDG_CONFIG_HOME.",
)
position = click.option(
    "--position", default=0, metavar="BYTE", help="Start at this byte offset in the output."
)
workdir = click.option(
    "--workdir",
    "-C",
    default="",
    metavar="DIR",
    shell_complete=complete_directory,
    help="Where commands start. Default: this directory, or the project of a remote server.",
)
env = click.option(
    "--env",
    "-e",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Set an environment variable. With only NAME, use your own value. Repeatable.",
)
inherit_env = flag("--inherit-env", help="Pass on all your variables, secrets included.")
clean_env = flag("--clean-env", help="Pass on none of your variables, not even PATH.")
sandbox = click.option(
    "--sandbox",
    default="",
    metavar="PROFILE",
    help="Confine commands: workspace, read-only, none, or a profile from the config.",
)


def labels(help_text: str) -> Decorator:
    return click.option(
        "--label", "-l", "labels", multiple=True, metavar="NAME=VALUE", help=help_text
    )


def session(parameter: str = "name", *, required: bool = True, many: bool = False) -> Decorator:
    """Return the argument that names a session, or several."""
    metavar = ("SESSION" if required else "[SESSION]") + "..." * many
    return click.argument(
        parameter,
        metavar=metavar,
        required=required,
        nargs=-1 if many else 1,
        shell_complete=_complete_session,
    )


def _complete_session(
    ctx: click.Context, _: click.Parameter, incomplete: str
) -> list["CompletionItem[str]"]:
    """Return the ids and titles that start with `incomplete`. This starts no server."""
    from click.shell_completion import CompletionItem

    from ptyrpc.cli.session_names import SessionFinder

    given = ctx.params.get
    only_owner = ctx.get_parameter_source("owner") is ParameterSource.COMMANDLINE
    server = Target(given("address"), given("owner"), given("node"), only_owner=only_owner)
    try:
        with server.reporting_errors():
            reached = replace(server, may_start=False, quiet=True).reach(retry_for=0)
            sessions = SessionFinder(reached).reachable()
    except CommandError:
        return []
    names = {session.id: visible(session.title) for session in sessions}
    # A shell would insert a title as it is, so only those that need no quoting are offered.
    names |= {s.title: s.id for s in sessions if incomplete and shlex.quote(s.title) == s.title}
    return [
        CompletionItem(name, help=about)
        for name, about in names.items()
        if name.startswith(incomplete)
    ]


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
    from ptyrpc.client.caller import Inherit

    return Inherit.ALL if inherit_env else Inherit.NONE if clean_env else Inherit.DEFAULT
