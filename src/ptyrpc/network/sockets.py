"""Waiting on non-blocking sockets, and copying between them.

asyncio's streams would buffer each connection's data in the server. Here data stays in the kernel
until its receiver has room, so a slow receiver slows its sender and costs the server no memory.
"""

import asyncio
import errno
import math
import os
import select
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ptyrpc.limits import KIB
from ptyrpc.network.destination import Address
from ptyrpc.tasks import first_of

# One step of a copy moves this much at most, and then the server's other work has its turn. All
# copies share the buffer, because nothing in it is needed once a step is over.
_STEP_BYTES = 512 * KIB
_buffer = memoryview(bytearray(_STEP_BYTES))

# How long one address has before the next is tried beside it, as RFC 8305 advises.
_HEAD_START_SECONDS = 0.25
_ADDRESSES_TRIED = 8
_KEEPALIVE_SECONDS = 60
_BROKEN_POLL_SECONDS = 1.0


async def until_ready(sock: socket.socket, *, to_write: bool = False) -> None:
    """Wait until a socket can be read or written. Only one task may wait for each of the two."""
    loop, descriptor, ready = asyncio.get_running_loop(), sock.fileno(), asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)


async def receive(sock: socket.socket, most: int) -> bytes:
    await until_ready(sock)
    return sock.recv(most)


async def send_all(sock: socket.socket, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[sock.send(rest) :]
        except BlockingIOError:
            await until_ready(sock, to_write=True)


def has_event(sock: socket.socket, event: int) -> bool:
    poll = select.poll()
    poll.register(sock, event)
    return any(events & event for _, events in poll.poll(0))


async def until_event(sock: socket.socket, event: int, interval: float) -> None:
    """Poll for an event that asyncio has no way to wait for."""
    while not has_event(sock, event):  # noqa: ASYNC110
        await asyncio.sleep(interval)


def describe(error: Exception) -> str:
    """Return why a connection has failed, for a message."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return "it timed out" if isinstance(error, TimeoutError) else str(error)


def prepare(sock: socket.socket) -> socket.socket:
    """Make a TCP socket non-blocking, pass small writes on at once, and notice a vanished peer."""
    sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
    return sock


@contextmanager
def closing_or_resetting(sock: socket.socket) -> Iterator[socket.socket]:
    """Close a socket. After a failure, reset it, so that its peer cannot take a part for all."""
    with sock:
        try:
            yield sock
        except BaseException:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            raise


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


def is_local(address: Address) -> bool:
    """Return whether an address may be one of this machine's own. Nothing is sent to find out."""
    try:
        with socket.socket(family_of(address), socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError as error:
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True


async def connect(sock: socket.socket, address: Address, port: int) -> socket.socket:
    """Connect a new socket and return it, or else close it."""
    try:
        if (error := prepare(sock).connect_ex((str(address), port))) == errno.EINPROGRESS:
            await until_ready(sock, to_write=True)
            error = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if error:
            raise OSError(error, os.strerror(error))
    except BaseException:
        sock.close()
        raise
    return sock


async def connect_to_any(addresses: Sequence[Address], port: int) -> socket.socket:
    """Return a connection to whichever address answers first, or raise the first one's error."""

    async def attempt(address: Address) -> socket.socket:
        return await connect(socket.socket(family_of(address)), address, port)

    # The families take turns, because a machine's route for one of them may be dead.
    def turn(index: int) -> int:
        return sum(earlier.version == addresses[index].version for earlier in addresses[:index])

    untried = [addresses[index] for index in sorted(range(len(addresses)), key=turn)]
    del untried[_ADDRESSES_TRIED:]
    attempts: list[asyncio.Task[socket.socket]] = []
    winner = None
    try:
        while not winner and (untried or not all(task.done() for task in attempts)):
            if untried:
                attempts.append(asyncio.create_task(attempt(untried.pop(0))))
            await asyncio.wait(
                [task for task in attempts if not task.done()],
                timeout=_HEAD_START_SECONDS if untried else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            winner = next((task for task in attempts if task.done() and not task.exception()), None)
        return (winner or attempts[0]).result()
    finally:
        for task in attempts:
            if task is not winner and not task.cancel() and not task.exception():
                task.result().close()


class ReceiverGone(ConnectionError):
    """The socket that was being written to takes no more. It may still have data to be read."""


async def copy(source: socket.socket, sink: socket.socket, most: float = math.inf) -> int:
    """Copy until the source ends or `most` bytes have gone, and return how many did."""
    copied = 0
    while copied < most:
        try:
            # Only what the sink accepts is then taken from the source.
            count = source.recv_into(_buffer, int(min(_STEP_BYTES, most - copied)), socket.MSG_PEEK)
        except BlockingIOError:
            await until_ready(source)
            continue
        if not count:
            break
        try:
            sent = sink.send(_buffer[:count])
        except BlockingIOError:
            sent = 0
        except ConnectionError as error:
            raise ReceiverGone(*error.args) from None
        if sent:
            copied += source.recv_into(_buffer, sent, socket.MSG_TRUNC)
        await (until_ready(sink, to_write=True) if sent < count else asyncio.sleep(0))
    return copied


async def pass_on_end(source: socket.socket, sink: socket.socket) -> None:
    """Tell the sink that the source has ended. Return only if the source turns out to be gone.

    A peer that has closed its socket looks like one that has only finished sending, until a write
    or a keepalive probe gets a reset.
    """
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
    await until_event(source, select.POLLERR, _BROKEN_POLL_SECONDS)


async def relay(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways until both have ended. The end of one direction leaves the other open."""
    open_directions = 2

    async def direction(source: socket.socket, sink: socket.socket) -> None:
        nonlocal open_directions
        with suppress(ReceiverGone):
            await copy(source, sink)
        open_directions -= 1
        if open_directions:
            await pass_on_end(source, sink)

    await first_of(direction(one, other), direction(other, one))
