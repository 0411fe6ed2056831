"""What a server and a keeper say to each other.

A frame is a length and a MessagePack pair of call number and message; number 0 is not part
of a call. A new server meets old keepers, so messages only gain fields, with defaults, and
`Hello.version` says which messages a keeper knows.
"""

import struct
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from ptyrpc.errors import Reason
from ptyrpc.output.log.format import Extent
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import WriteReceipt
from ptyrpc.protocol.state import Cause, Screen, State

VERSION = 1


class Start(Struct, tag=True):
    """A new keeper's first message. Answered by Hello or Failed."""

    directory: str
    argv: list[str]
    env: dict[str, str]
    pipes: bool
    rows: int
    columns: int
    timeout: float | None
    orphan_timeout: float
    segment_bytes: int


class Replay(Struct, tag=True):
    """In place of Start: rebuild an ended session's screen, answer with Shown, and leave."""

    directory: str
    segment_bytes: int
    extent: Extent
    rows: int
    columns: int


class Write(Struct, tag=True):
    text: bytes
    keys: list[bytes] = []
    # The same keys for a program in application cursor mode, if they differ there.
    application_keys: list[bytes] = []
    paste: bool = False
    request_key: bytes = b""
    request_digest: bytes = b""

    def typed(self) -> bytes:
        """The input as rules see it, whatever modes the program has set."""
        return self.text + b"".join(self.keys)

    def receipt(self, written: "Written") -> WriteReceipt:
        return WriteReceipt(
            self.request_key, self.request_digest, written.position, written.count, written.secret
        )


class Probe(Struct, tag=True):
    """Is the terminal at a password prompt and, with `deep`, is a program blocked on it?"""

    deep: bool


class Resize(Struct, tag=True):
    rows: int
    columns: int


class Signal(Struct, tag=True):
    number: int


class Show(Struct, tag=True):
    pass


class Rest(Struct, tag=True):
    """Hold a flood back for a moment. There is no answer."""

    seconds: float


class End(Struct, tag=True):
    cause: Cause


Request = Start | Replay | Write | Probe | Resize | Signal | Show | Rest | End


class Hello(Struct, tag=True):
    """The first message on every connection: all that a server needs to take over."""

    version: int
    state: State
    extent: Extent
    line: InputLine
    receipts: bytes


class Grew(Struct, tag=True):
    extent: Extent


class Changed(Struct, tag=True):
    state: State


class Written(Struct, tag=True):
    position: int
    count: int
    secret: bool
    line: InputLine


class Probed(Struct, tag=True):
    secret: bool
    input_wanted: bool = False


class Shown(Struct, tag=True):
    screen: Screen


class Done(Struct, tag=True):
    pass


class Failed(Struct, tag=True):
    reason: str
    message: str
    # For Start: the command had not begun, so it is safe to try again.
    untried: bool = False


Report = Hello | Grew | Changed | Written | Probed | Shown | Done | Failed

ENDED = Failed(Reason.NOT_RUNNING, "the session's command has ended; spawn another")

REQUESTS = msgspec.msgpack.Decoder(tuple[int, Request])
REPORTS = msgspec.msgpack.Decoder(tuple[int, Report])

_LENGTH = struct.Struct("<I")
_encode = msgspec.msgpack.Encoder().encode


def frame(call: int, message: Request | Report) -> bytes:
    body = _encode((call, message))
    return _LENGTH.pack(len(body)) + body


def take_frames(buffer: bytearray) -> Iterator[bytearray]:
    """Remove each whole frame from the front of `buffer`, and yield its body."""
    while len(buffer) >= _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
        if len(buffer) < end:
            return
        body = buffer[_LENGTH.size : end]
        del buffer[:end]
        yield body
