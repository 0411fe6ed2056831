"""Receipts for a session's latest writes, so that a repeated request id types nothing twice.

The file is a ring of fixed-size slots, each with a checksum. It holds hashes, and never the input.
"""

import os
import struct
from binascii import crc32
from contextlib import suppress
from typing import NamedTuple

from ptyrpc.limits import REMEMBERED_WRITES
from ptyrpc.protocol.state import RECEIPTS_FILE, read_or_empty

_BODY = struct.Struct("<16s16sQI?Q7x")  # A receipt, followed by its serial number.
_SLOT = struct.Struct(f"<{_BODY.size}sI")

# This stands for the hash of input that may be a password. A caller may choose request ids that can
# be guessed, and the real hash of a single key could then be reversed by trying every key.
NO_DIGEST = bytes(16)


class WriteReceipt(NamedTuple):
    """The hashes that identify a Write call, and the result that it got."""

    request_key: bytes
    request_digest: bytes
    position: int
    written: int
    secret: bool


class ReceiptRing:
    """A keeper's receipts, which it holds both in memory, as `packed`, and on disk."""

    def __init__(self, directory: str) -> None:
        self._path = f"{directory}/{RECEIPTS_FILE}"
        self._descriptor = -1
        self._added = 0
        self.packed = bytearray()

    def add(self, receipt: WriteReceipt) -> None:
        start = self._added % REMEMBERED_WRITES * _SLOT.size
        self._added += 1
        body = _BODY.pack(*receipt, self._added)
        self.packed[start : start + _SLOT.size] = slot = _SLOT.pack(body, crc32(body))
        # A full disk must not stop input. The next server still gets the receipts in Hello.
        with suppress(OSError):
            if self._descriptor < 0:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._descriptor, slot, start)


def unpack_receipts(packed: bytes) -> list[WriteReceipt]:
    """Return a ring's undamaged receipts, oldest first."""
    slots = _SLOT.iter_unpack(packed[: len(packed) - len(packed) % _SLOT.size])
    bodies = [_BODY.unpack(body) for body, checksum in slots if crc32(body) == checksum]
    return [WriteReceipt(*body[:-1]) for body in sorted(bodies, key=lambda body: body[-1])]


def load_receipts(directory: str) -> list[WriteReceipt]:
    size = REMEMBERED_WRITES * _SLOT.size
    return unpack_receipts(read_or_empty(f"{directory}/{RECEIPTS_FILE}", size))
