"""One call, with what the interceptors have learnt about it so far."""

import asyncio
import time
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import grpc

from ptyrpc.access.principals import Credentials, Principal
from ptyrpc.errors import Refusal
from ptyrpc.names import Scope
from ptyrpc.output.page import Query
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.protocol import messages
from ptyrpc.sessions.request_ids import Fingerprint, Receipt
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.sessions.waiting import Condition
from ptyrpc.tasks import uninterrupted

Context = grpc.aio.ServicerContext[Any, Any]


@dataclass
class SpawnPlan:
    record: SessionRecord
    env: dict[str, str]
    # The entries of `env` that the caller named, which are the ones that rules check.
    callers_env: dict[str, str]
    # Opened once, so that the directory that is checked is the one that is used.
    workdir: int


class Call:
    # From identity
    scope = Scope("", "")
    principal: Principal
    credentials: Credentials | None = None
    # From retries: the receipt is there if this call repeats one that was carried out.
    fingerprint = Fingerprint()
    receipt: Receipt | None = None
    # From validation, each for the methods that need it
    session: Session | None = None
    plan: SpawnPlan | None = None
    condition: Condition | None = None
    pattern: Pattern | None = None
    input: messages.Write
    query: Query
    signal: int
    # From the servicer
    written: messages.Written | None = None

    request: Any = None
    interruption: Refusal | None = None

    def __init__(self, path: str, context: Context) -> None:
        self.path = path
        self.method = path.rpartition("/")[2]
        self.context = context
        self.began = time.monotonic()
        self.metadata: dict[str, list[str]] = {}
        for key, value in context.invocation_metadata() or ():
            self.metadata.setdefault(key, []).append(str(value))
        # Reservations and locks. They go once the call has acted, and before it waits.
        self.until_acted = ExitStack()
        self.task = asyncio.current_task()

    @property
    def is_ours(self) -> bool:
        """False for health checks and reflection."""
        return self.path.startswith("/ptyrpc.")

    def target(self) -> Session:
        assert self.session, f"{self.method} names no session"
        return self.session

    async def open_stream(self, *headers: tuple[str, str]) -> None:
        """Tell the caller that its stream is open, though there may be nothing to send yet."""
        # If this were interrupted, gRPC would send headers again with the error, and fail.
        await uninterrupted(self.context.send_initial_metadata(headers))

    def interrupt(self, refusal: Refusal) -> None:
        """End the call from outside, with this error."""
        if self.task and not self.interruption:
            self.interruption = refusal
            self.task.cancel()


current_call: ContextVar[Call] = ContextVar("current_call")
