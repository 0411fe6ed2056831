"""The options that `run` and `spawn` share, and starting the session that they describe."""

from dataclasses import dataclass
from typing import Any

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.holds import new_request_id, reporting_holds
from ptyrpc.client import AsyncClient, Mode
from ptyrpc.client.caller import Caller, Inherit
from ptyrpc.client.descriptions import evicted_of
from ptyrpc.v1.pty_service_pb2 import SpawnResponse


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
        with reporting_holds(client, request_id):
            started = await client.spawn(*self.argv, mode=mode, request_id=request_id, **fields)
        if evicted := evicted_of(started.evicted):
            print_diagnostic(evicted)
        return started


def _new_session(
    command: tuple[str, ...],
    workdir: str,
    env: tuple[str, ...],
    inherit_env: bool,
    clean_env: bool,
    labels: tuple[str, ...],
    pipes: bool,
    **fields: Any,
) -> NewSession:
    fields |= {"env": opt.env_from(env), "labels": opt.labels_from(labels)}
    return NewSession(command, workdir, opt.inherit_from(inherit_env, clean_env), pipes, fields)


# This decorator passes `new`, which is a `NewSession`.
new_session_options = opt.bundle(
    "new",
    _new_session,
    command=click.argument("command", nargs=-1, required=True),
    workdir=opt.workdir,
    env=opt.env,
    inherit_env=opt.inherit_env,
    clean_env=opt.clean_env,
    labels=opt.labels("Give the session a label. Repeatable."),
    title=click.option("--title", default="", help="A short name. Default: the command line."),
    description=click.option(
        "--description", default="", help="What it is for, which approvers see."
    ),
    pipes=opt.flag("--pipes", help="Use no terminal, so that stderr is kept apart."),
    timeout=opt.span(
        "--kill-after", "--timeout", "timeout", help="End it after this long, such as 90 or 15m."
    ),
)
