"""Starting a session for `run` and `spawn`."""

from collections.abc import Sequence
from typing import Any

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.holds import new_request_id, reporting_holds
from ptyrpc.client import AsyncClient, Mode
from ptyrpc.client.caller import Caller, Inherit
from ptyrpc.client.descriptions import evicted_of
from ptyrpc.v1.pty_service_pb2 import SpawnResponse


async def start_session(
    client: AsyncClient,
    command: Sequence[str],
    *,
    workdir: str,
    inherit: Inherit,
    pipes: bool,
    **fields: Any,
) -> SpawnResponse:
    """Spawn `command` with this process's directory, project and environment.

    `fields` are further keywords for `client.spawn`.
    """
    caller, request_id = Caller(client.address, inherit), new_request_id()
    if inherit is Inherit.ALL:
        # An older server may do without the default variables, but not without those asked for.
        await client.require_features("inherited_env")
    fields |= caller.spawn_arguments((await client.server_info()).features, workdir)
    if "inherited_env" in fields and (names := caller.environment().unsendable):
        shown = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
        print_diagnostic(f"left out variables that are not UTF-8 or do not fit: {shown}")
    mode = Mode.MODE_PIPES if pipes else Mode.MODE_PTY
    with reporting_holds(client, request_id):
        started = await client.spawn(*command, mode=mode, request_id=request_id, **fields)
    if evicted := evicted_of(started.evicted):
        print_diagnostic(evicted)
    return started
