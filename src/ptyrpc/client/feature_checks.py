"""Which features a request relies on, and whether a server has them.

A server ignores a field that it does not know, so it would do something else than was asked. The
answer is never cached, because a server can be replaced while a client is connected.
"""

from collections.abc import Iterable, Iterator

from google.protobuf.message import Message

from ptyrpc.client.errors import server_too_old
from ptyrpc.v1.pty_service_pb2 import GetServerInfoResponse

# The request fields that the first release lacks, each with its feature.
_ADDED_FIELDS = {
    "inherited_env": "inherited_env",
    "project": "project",
    "lease": "lease",
    "keep_output": "keep_output",
    "rendered": "rendered",
    "column": "column",
    "stdin": "stdin",
    "close_stdin": "stdin",
    "shell": "shell",
    "command_done": "shell",
    "listening": "listening",
    "sandbox": "sandbox",
    "default_sandbox": "sandbox",
}
# The methods that the first release lacks, each with its feature. They need no check beforehand: an
# older server refuses them by itself, and a server that has them knows all their fields.
ADDED_METHODS = {"Run": "shell", "ListCommands": "shell", "WaitAny": "wait_any", "Reload": "reload"}


def features_of(message: Message) -> Iterator[str]:
    """Yield the feature of each added field that is set in a request or in its `wait`."""
    for field, value in message.ListFields():
        if field.name in _ADDED_FIELDS:
            yield _ADDED_FIELDS[field.name]
        elif field.name == "wait":
            yield from features_of(value)


def require(info: GetServerInfoResponse, names: Iterable[str]) -> None:
    """Raise SERVER_TOO_OLD unless the server that `info` describes has all these features."""
    for name in names:
        if name not in info.features:
            raise server_too_old(name, info.version)
