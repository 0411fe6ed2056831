"""Checking that a server knows the fields that a request relies on.

A server ignores a field that it does not know, so it would do something else than was asked. The
answer is never cached, because a server can be replaced while a client is connected.
"""

from collections.abc import Iterator, Sequence

from google.protobuf.message import Message

from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.errors import server_too_old
from ptyrpc.client.steps import Steps, retried, server_info
from ptyrpc.v1 import pty_service_pb2 as pb2

# The request fields that the first release lacks. Each one's feature has the same name.
_ADDED_FIELDS = frozenset(
    ["inherited_env", "project", "lease", "keep_output", "rendered", "column"]
)


def require_features_of(client: BaseClient, request: Message, routing_id: str = "") -> Steps[None]:
    """Require the features that `request` uses. If it uses none, the server is not asked."""
    if names := list(_features_of(request)):
        yield from require(client, names, routing_id)


def require(client: BaseClient, names: Sequence[str], routing_id: str = "") -> Steps[None]:
    """Raise SERVER_TOO_OLD unless the node of `routing_id`, or the client's own, has `names`."""
    if routing_id:
        info = yield from retried(client, "GetServerInfo", pb2.GetServerInfoRequest(), routing_id)
    else:
        info = yield from server_info(client)
    for name in names:
        if name not in info.features:
            raise server_too_old(name, info.version)


def _features_of(message: Message) -> Iterator[str]:
    for field, value in message.ListFields():
        if field.name in _ADDED_FIELDS:
            yield field.name
        elif field.name == "wait":
            yield from _features_of(value)
