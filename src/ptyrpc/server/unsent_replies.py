"""Bounding the memory of large replies that their clients have not read.

gRPC keeps a reply until its client reads it, and a client can make any number of calls and read
none. So each principal may have only so many bytes of large replies on their way.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from google.protobuf.message import Message

from ptyrpc.limits import KIB, MIB
from ptyrpc.server.call import Call
from ptyrpc.tasks import Notifier

M = TypeVar("M", bound=Message)

_LARGE_BYTES = 64 * KIB
_BYTES_PER_PRINCIPAL = 32 * MIB


class UnsentReplies:
    def __init__(self) -> None:
        self._bytes: Counter[str] = Counter()
        self._sent: defaultdict[str, Notifier] = defaultdict(Notifier)

    async def make(self, call: Call, make_reply: Callable[[], Awaitable[M]]) -> M:
        """Return a reply once there is room to send it. `make_reply` must be safe to repeat.

        A reply's size is known only when it has been made. One that does not fit is dropped and
        made again later, because keeping it would cost the very memory that is being bounded.
        """
        principal, reply = call.principal.name, await make_reply()
        if (size := reply.ByteSize()) < _LARGE_BYTES:
            return reply
        if self._bytes[principal] >= _BYTES_PER_PRINCIPAL:
            del reply
            while self._bytes[principal] >= _BYTES_PER_PRINCIPAL:
                await self._sent[principal].wait()
            # Taking the room first keeps all the other waiting calls from making their replies too.
            self._hold(call, size)
            reply = await make_reply()
            size = max(reply.ByteSize() - size, 0)
        self._hold(call, size)
        return reply

    def _hold(self, call: Call, size: int) -> None:
        """Count `size` bytes until gRPC has sent the call's reply, or the call has failed."""
        principal = call.principal.name

        def release(context: object) -> None:
            self._bytes[principal] -= size
            self._sent[principal].notify()

        self._bytes[principal] += size
        call.context.add_done_callback(release)  # type: ignore[arg-type]
