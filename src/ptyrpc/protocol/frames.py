"""How messages are framed on the socket between a server and a keeper.

A frame is a 32-bit length followed by a MessagePack pair: a call number and a message. An answer
carries the call number of its request. A message that is not part of a call has the number 0.
"""

import struct
from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec

from ptyrpc.protocol.messages import Report, Request

M = TypeVar("M")

NO_CALL = 0

_LENGTH = struct.Struct("<I")
_encode = msgspec.msgpack.Encoder().encode
_REQUESTS = msgspec.msgpack.Decoder(tuple[int, Request])
_REPORTS = msgspec.msgpack.Decoder(tuple[int, Report])
_ANY_MESSAGE = msgspec.msgpack.Decoder(tuple[int, msgspec.Raw])
_UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def encode_frame(message: Request | Report, call: int = NO_CALL) -> bytes:
    body = _encode((call, message))
    return _LENGTH.pack(len(body)) + body


class FrameReader(Generic[M]):
    """Collects the bytes that arrive on one connection, and yields the messages in them."""

    def __init__(self, decoder: "msgspec.msgpack.Decoder[tuple[int, M]]") -> None:
        self._decoder = decoder
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def __iter__(self) -> Iterator[tuple[int, M | None]]:
        """Take each whole frame, and yield its call number and message.

        The message is None if this release does not know it, or if it is malformed.
        """
        buffer = self._buffer
        while len(buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
            if len(buffer) < end:
                return
            body = buffer[_LENGTH.size : end]
            del buffer[:end]
            yield self._decode(body)

    def _decode(self, body: bytearray) -> tuple[int, M | None]:
        try:
            return self._decoder.decode(body)
        except _UNDECODABLE:
            return _call_number(body), None


def request_reader() -> FrameReader[Request]:
    return FrameReader(_REQUESTS)


def report_reader() -> FrameReader[Report]:
    return FrameReader(_REPORTS)


def _call_number(body: bytearray) -> int:
    try:
        return _ANY_MESSAGE.decode(body)[0]
    except _UNDECODABLE:
        return NO_CALL
