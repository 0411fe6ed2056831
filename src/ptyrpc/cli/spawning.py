"""The options that `run` and `spawn` share, and starting the session that they describe."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.holds import new_request_id, reporting_holds
from ptyrpc.client import AsyncClient, ErrorReason, FailedPreconditionError, Mode
from ptyrpc.client.caller import Caller, Inherit
from ptyrpc.client.descriptions import evicted_of
from ptyrpc.v1.pty_service_pb2 import SpawnResponse

_SHELL_SYNTAX = re.compile(r"[\s|&;<>$=]")
_API_HINT = "; no shell is involved, so put arguments in args"


@dataclass(frozen=True)
class NewSession:
    """The session that the options ask for. `fields` are keywords for a client's `spawn`."""

    argv: tuple[str, ...]
    workdir: str
    inherit: Inherit
    pipes: bool
    fields: dict[str, Any]

    async def start(self, client: AsyncClient, **more_fields: Any) -> SpawnResponse:
        """Spawn it with this process's directory, project and environment."""
        caller, request_id = Caller(client.address, self.inherit), new_request_id()
        if self.inherit is Inherit.ALL:
            # An older server may do without the default variables, but not without those asked for.
            await client.require_features("inherited_env")
        features = (await client.server_info()).features
        fields = self.fields | more_fields | caller.spawn_arguments(features, self.workdir)
        if "inherited_env" in fields and (names := caller.environment().unsendable):
            shown = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
            print_diagnostic(f"left out variables that are not UTF-8 or do not fit: {shown}")
        mode = Mode.MODE_PIPES if self.pipes else Mode.MODE_PTY
        try:
            with reporting_holds(client, request_id):
                started = await client.spawn(*self.argv, mode=mode, request_id=request_id, **fields)
        except FailedPreconditionError as error:
            if error.reason == ErrorReason.COMMAND_NOT_FOUND and (hint := self._shell_line_hint()):
                error.message = f"{error.message.removesuffix(_API_HINT)}; {hint}"
            raise
        if evicted := evicted_of(started.evicted):
            print_diagnostic(evicted)
        return started

    def _shell_line_hint(self) -> str:
        """If the program's name looks like a line for a shell, say how to run it as one."""
        if not (self.argv and _SHELL_SYNTAX.search(self.argv[0])):
            return ""
        line = " ".join([self.argv[0], *map(shlex.quote, self.argv[1:])])
        command = click.get_current_context().command_path
        return f"to run it as a shell line, use `{command} -c {shlex.quote(line)}`"


def _new_session(
    command: tuple[str, ...],
    shell_line: str | None,
    workdir: str,
    env: tuple[str, ...],
    inherit_env: bool,
    clean_env: bool,
    labels: tuple[str, ...],
    pipes: bool,
    **fields: Any,
) -> NewSession:
    if shell_line is not None:
        if command:
            raise CommandError("give a command or -c, not both; quote the whole line after -c", 2)
        command = ("sh", "-c", shell_line)
        fields["title"] = fields["title"] or _title_of(shell_line)
    # Only a pipe carries input exactly, so --stdin goes without a terminal.
    pipes = pipes or fields["stdin"]
    fields |= {"env": opt.env_from(env), "labels": opt.labels_from(labels)}
    return NewSession(command, workdir, opt.inherit_from(inherit_env, clean_env), pipes, fields)


def _title_of(shell_line: str) -> str:
    return " ".join(shell_line.split())[: limits.TITLE_CHARACTERS]


# This decorator passes `new`, which is a `NewSession`.
new_session_options = opt.bundle(
    "new",
    _new_session,
    command=click.argument("command", nargs=-1, shell_complete=opt.complete_file),
    shell_line=click.option(
        "-c", "shell_line", metavar="LINE", help="Run a shell line, such as 'a | b', with sh."
    ),
    workdir=opt.workdir,
    env=opt.env,
    inherit_env=opt.inherit_env,
    clean_env=opt.clean_env,
    labels=opt.labels("Give the session a label. Repeatable."),
    title=click.option("--title", default="", help="A short name. Default: the command line."),
    description=click.option(
        "--description", default="", help="What the session is for. Approvers see this."
    ),
    pipes=opt.flag("--pipes", help="Use pipes instead of a terminal, which keeps stderr separate."),
    stdin=opt.flag("--stdin", "-i", help="Give the command a pipe as its stdin. Implies --pipes."),
    sandbox=opt.sandbox,
    timeout=opt.span(
        "--kill-after",
        "--timeout",
        "timeout",
        help="Kill the session after this long, such as 90 or 15m.",
    ),
)
