"""Telling the user, on stderr, that a call of theirs waits for an approver."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.client import AsyncClient, Session
from ptyrpc.client.held import approval_id, describe_held, until_held


def new_request_id() -> str:
    """Return an id for a Spawn or a Write, by which the server will name it if it is held."""
    return secrets.token_hex(16)


@contextmanager
def reporting_holds(
    client: AsyncClient, request_id: str = "", session_id: str = ""
) -> Iterator[None]:
    """Report whenever the block's call is held. The ids are those that `until_held` takes."""

    async def report() -> None:
        reported: set[str] = set()
        while True:
            held = await until_held(client, request_id, session_id, known=reported)
            reported.add(approval_id(held))
            print_diagnostic(describe_held(held, client))

    reporting = asyncio.create_task(report())
    try:
        yield
    finally:
        reporting.cancel()


@contextmanager
def reporting_sandbox_holds(client: AsyncClient, *sessions: Session) -> Iterator[None]:
    """Report each connection of these sessions that waits for approval while the block runs."""
    with ExitStack() as stack:
        for session in sessions:
            if session.sandbox:
                stack.enter_context(reporting_holds(client, session_id=session.id))
        yield
