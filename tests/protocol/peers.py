"""Playing the part of a server or a keeper from another release, with hand-made frames."""

import msgspec


def frame(body):
    return len(body).to_bytes(4, "little") + body


def message(call, tag, **fields):
    return frame(msgspec.msgpack.encode([call, {"type": tag, **fields}]))


def receive(stream):
    """Read one frame from a binary file, and return its call number and its fields."""
    size = int.from_bytes(stream.read(4), "little")
    assert size, "the connection was closed"
    return msgspec.msgpack.decode(stream.read(size))
