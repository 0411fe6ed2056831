"""Remembering what each request id did, so that a retry does nothing twice."""

import hashlib
from collections import deque
from typing import NamedTuple

from ptyrpc.errors import Reason, Refusal
from ptyrpc.limits import REMEMBERED_WRITES
from ptyrpc.names import Scope
from ptyrpc.protocol.receipts import NO_DIGEST, WriteReceipt
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.tasks import Notifier


class Fingerprint(NamedTuple):
    """Hashes of a request: `key` is of its id, and `digest` of its content.

    `context` is of the caller's environment and project. It is apart from `digest` because servers
    of the first release ignore those fields, and their stored digests must still match.

    The content may be a password, so its hashes are salted with the id.
    """

    key: bytes = b""
    digest: bytes = b""
    context: bytes = b""

    @classmethod
    def of(cls, scope: Scope, request_id: str, content: bytes, context: bytes) -> "Fingerprint":
        name = f"{scope.principal}\0{scope.owner}\0{request_id}".encode()
        salt = b"%d\0%b" % (len(name), name)
        return cls(_hash(b"key\0" + name), _hash(salt + content), _hash(salt + context))


class Receipt(NamedTuple):
    """What a request did: it spawned the session or, if `write` is set, wrote to it."""

    digest: bytes
    session_id: str
    write: WriteReceipt | None = None
    # This is empty for a write, and for a spawn by a server that did not store it.
    context: bytes = b""

    def is_for(self, request: Fingerprint) -> bool:
        return self.digest in (NO_DIGEST, request.digest) and self.context in (b"", request.context)


class RequestIds:
    """The request ids that have been carried out or are in progress, across all sessions."""

    def __init__(self) -> None:
        self._receipts: dict[bytes, Receipt] = {}
        self._writes: dict[str, deque[bytes]] = {}
        self._in_flight: dict[bytes, Notifier] = {}

    async def claim(self, request: Fingerprint) -> Receipt | None:
        """Wait for any call in progress with this request id, and return its receipt.

        None means that the request has not been carried out. The caller then holds the id, and
        must call `release` when it has acted or failed.
        """
        while earlier := self._in_flight.get(request.key):
            await earlier.wait()
        receipt = self.find(request)
        if receipt is None:
            self._in_flight[request.key] = Notifier()
        return receipt

    def find(self, request: Fingerprint) -> Receipt | None:
        receipt = self._receipts.get(request.key)
        if receipt and not receipt.is_for(request):
            raise Refusal(
                Reason.REQUEST_ID_REUSED,
                "this request_id was already used for a different request; use a new one",
            )
        return receipt

    def release(self, request: Fingerprint) -> None:
        self._in_flight.pop(request.key).notify()

    def add_spawn(self, record: SessionRecord) -> None:
        if record.request_key:
            self._receipts[record.request_key] = Receipt(
                record.request_digest, record.id, context=record.request_context
            )

    def add_write(self, session_id: str, write: WriteReceipt) -> None:
        if write.request_key in self._receipts:
            return
        self._receipts[write.request_key] = Receipt(write.request_digest, session_id, write)
        keys = self._writes.setdefault(session_id, deque())
        keys.append(write.request_key)
        if len(keys) > REMEMBERED_WRITES:
            self._receipts.pop(keys.popleft(), None)

    def forget(self, record: SessionRecord) -> None:
        for key in (record.request_key, *self._writes.pop(record.id, ())):
            self._receipts.pop(key, None)


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
