"""Telling the user, on stderr, that a call of theirs waits for an approver."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.client import AsyncClient
from ptyrpc.client.held import describe_held, until_held


def new_request_id() -> str:
    """Return an id for a Spawn or a Write, by which the server will name it if it is held."""
    return secrets.token_hex(16)


@contextmanager
def reporting_holds(
    client: AsyncClient, request_id: str = "", session_id: str = ""
) -> Iterator[None]:
    """Report each ask that the block's call raises. The ids are those that `until_held` takes."""

    async def report() -> None:
        reported: set[str] = set()
        while True:
            held = await until_held(client, request_id, session_id, known=reported)
            reported.add(held.ask_id)
            print_diagnostic(describe_held(held, client))

    reporting = asyncio.create_task(report())
    try:
        yield
    finally:
        reporting.cancel()
