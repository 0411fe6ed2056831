"""Parsers that several methods share."""

from dataclasses import dataclass
from typing import Any, Protocol

from ptyrpc.server.requests import fields
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.sessions.session import Session


@dataclass
class SessionRequest:
    """A request about one session."""

    session: Session


class _HasId(Protocol):
    id: str


class _HasPageToken(Protocol):
    page_token: str


async def parse_session_id(message: _HasId, resolver: Resolver) -> SessionRequest:
    return SessionRequest(resolver.session(message.id))


async def parse_page_start(message: _HasPageToken, resolver: Resolver) -> int:
    """Return the creation time, in nanoseconds, from which a page of a list starts."""
    return fields.page_start(message.page_token)


async def parse_nothing(message: object, resolver: Resolver) -> None:
    """For a message that has no fields."""


async def pass_through(message: Any, resolver: Resolver) -> Any:
    """For gRPC's standard services, which read their own messages."""
    return message
