"""What a process that the launcher has just forked does: keep a session, or replay a screen."""

import os
import select
import socket
import traceback
from contextlib import suppress
from pathlib import Path

from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.keeper.keeper import Keeper
from ptyrpc.keeper.spawn.command import start_child
from ptyrpc.keeper.spawn.preforked_child import PreforkedChild
from ptyrpc.keeper.terminal.screen_tracker import replay
from ptyrpc.linux import syscalls
from ptyrpc.linux.process_tree import descendants, kill_all, reap
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import CRASH_FILE, STATE_FILE, State, save_state

_MOST_DESCRIPTORS = 2


def run_job(server: socket.socket) -> None:
    """The server sends one byte with the job's descriptors, and then the job."""
    preforked = None
    if not _has_spoken(server):
        syscalls.set_name(b"ptyrpc-spare")
        with suppress(OSError):  # If the shortage lasts, the job will meet it and say so.
            preforked = PreforkedChild()
    _, descriptors, flags, _ = socket.recv_fds(server, 1, _MOST_DESCRIPTORS)
    received = bytearray()
    while (body := next(messages.take_frames(received), None)) is None:
        if flags & socket.MSG_CTRUNC or not (data := server.recv(65_536)):
            return
        received += data
    syscalls.set_name(b"ptyrpc-keeper")
    _, job = messages.REQUESTS.decode(body)
    if isinstance(job, messages.Replay):
        screen = replay(job, is_wanted=lambda: not _has_spoken(server))
        with suppress(ConnectionError):
            server.sendall(messages.frame(0, messages.Shown(screen)))
    elif isinstance(job, messages.Start):
        try:
            _keep(job, server, bytes(received), preforked, *descriptors)
        except Exception:
            with suppress(OSError):
                Path(job.directory, CRASH_FILE).write_text(traceback.format_exc())
            raise


def refuse(server: socket.socket, error: Exception, *, untried: bool = True) -> None:
    refusal = error if isinstance(error, Refusal) else shortage(error)
    if refusal is None:
        refusal = Refusal(Reason.INTERNAL, f"cannot start a keeper: {error}")
    with suppress(OSError):
        server.sendall(messages.frame(0, messages.Failed(refusal.reason, refusal.message, untried)))


def _has_spoken(server: socket.socket) -> bool:
    return bool(select.select([server], [], [], 0)[0])


def _keep(
    start: messages.Start,
    server: socket.socket,
    received: bytes,
    preforked: PreforkedChild | None,
    listener: int,
    workdir: int,
) -> None:
    child = None
    try:
        syscalls.become_subreaper()
        signals, _ = syscalls.signal_pipe()
        save_state(start.directory, State(start.rows, start.columns))
        child = start_child(start, workdir, preforked)
        os.close(workdir)
        keeper = Keeper(start, child, socket.socket(fileno=listener), signals)
    except (Refusal, OSError) as error:
        with suppress(OSError):
            while reap()[1]:  # The preforked, or a command that began just before a shortage
                kill_all(descendants())
                os.wait()
        # Without its state file the next server, too, knows that nothing ran.
        with suppress(OSError):
            os.unlink(f"{start.directory}/{STATE_FILE}")
        refuse(server, error, untried=child is None)
        return
    keeper.run(server, received)
