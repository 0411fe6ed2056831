"""A session's last writes by request id, so that a retry types nothing.

The file is a ring of fixed slots. It holds hashes, and never input.
"""

import os
import struct
from contextlib import suppress
from typing import NamedTuple

from ptyrpc.keeper.state import RECEIPTS_FILE
from ptyrpc.limits import REMEMBERED_WRITES

_SLOT = struct.Struct("<16s16sQI?Q11x")


class WriteReceipt(NamedTuple):
    request_key: bytes
    request_digest: bytes
    position: int
    written: int
    secret: bool


class ReceiptRing:
    def __init__(self, directory: str) -> None:
        self._path = f"{directory}/{RECEIPTS_FILE}"
        self._descriptor = -1
        self._added = 0
        self.packed = bytearray()

    def add(self, receipt: WriteReceipt) -> None:
        start = self._added % REMEMBERED_WRITES * _SLOT.size
        self._added += 1
        self.packed[start : start + _SLOT.size] = slot = _SLOT.pack(*receipt, self._added)
        # A full disk must not stop input. The next server then learns the ring from Hello.
        with suppress(OSError):
            if self._descriptor < 0:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._descriptor, slot, start)


def unpack_receipts(packed: bytes) -> list[WriteReceipt]:
    """A ring's receipts, oldest first."""
    slots = _SLOT.iter_unpack(packed[: len(packed) - len(packed) % _SLOT.size])
    return [WriteReceipt(*slot[:-1]) for slot in sorted(slots, key=lambda s: s[-1]) if slot[-1]]


def load_receipts(directory: str) -> list[WriteReceipt]:
    try:
        with open(f"{directory}/{RECEIPTS_FILE}", "rb") as file:
            return unpack_receipts(file.read(REMEMBERED_WRITES * _SLOT.size))
    except FileNotFoundError:
        return []
