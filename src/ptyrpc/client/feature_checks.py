"""Which features a request relies on, and whether a server has them.

A server ignores a field that it does not know, so it would not do what was asked. The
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
    "control_token": "control",
    "control_released": "control",
    "timed": "timed",
}
# The methods that the first release lacks, each with its feature. They need no check beforehand: an
# older server refuses them by itself.
ADDED_METHODS = {"Run": "shell", "ListCommands": "shell", "WaitAny": "wait_any", "Reload": "reload"}
# The features that came after those methods. A server that has the methods has all the others.
_LATER_FEATURES = ("control", "timed")


def features_of(message: Message) -> Iterator[str]:
    """Yield the feature of each added field that is set in a request or in its `wait`."""
    for field, value in message.ListFields():
        if field.name in _ADDED_FIELDS:
            yield _ADDED_FIELDS[field.name]
        elif field.name == "wait":
            yield from features_of(value)


def features_to_check(method: str, request: Message) -> list[str]:
    """Return the features that a server must be asked about before it is sent this request."""
    names = features_of(request)
    return [name for name in names if method not in ADDED_METHODS or name in _LATER_FEATURES]


def require(info: GetServerInfoResponse, names: Iterable[str]) -> None:
    """Raise SERVER_TOO_OLD unless the server that `info` describes has all these features."""
    for name in names:
        if name not in info.features:
            raise server_too_old(name, info.version)
