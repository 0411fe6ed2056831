"""What a process that the launcher has just forked does: keep a session, or replay a screen."""

import os
import select
import socket
import traceback
from contextlib import suppress
from pathlib import Path

from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.keeper import linux, wire
from ptyrpc.keeper.child import start_child
from ptyrpc.keeper.display import replay
from ptyrpc.keeper.keeper import Keeper
from ptyrpc.keeper.state import CRASH_FILE, STATE_FILE, State, save_state
from ptyrpc.keeper.tree import descendants, kill_all, reap


def run_job(server: socket.socket, descriptors: list[int]) -> None:
    received = bytearray()
    while (body := next(wire.take_frames(received), None)) is None:
        if not (data := server.recv(65_536)):
            return
        received += data
    _, job = wire.REQUESTS.decode(body)
    if isinstance(job, wire.Replay):
        screen = replay(job, is_wanted=lambda: not select.select([server], [], [], 0)[0])
        with suppress(ConnectionError):
            server.sendall(wire.frame(0, wire.Shown(screen)))
    elif isinstance(job, wire.Start):
        try:
            _keep(job, server, bytes(received), *descriptors)
        except Exception:
            with suppress(OSError):
                Path(job.directory, CRASH_FILE).write_text(traceback.format_exc())
            raise


def refuse(server: socket.socket, error: Exception) -> None:
    refusal = error if isinstance(error, Refusal) else shortage(error)
    if refusal is None:
        refusal = Refusal(Reason.INTERNAL, f"cannot start a keeper: {error}")
    with suppress(OSError):
        server.sendall(wire.frame(0, wire.Failed(refusal.reason, refusal.message)))


def _keep(
    start: wire.Start, server: socket.socket, received: bytes, listener: int, workdir: int
) -> None:
    try:
        linux.become_subreaper()
        signals, _ = linux.signal_pipe()
        save_state(start.directory, State(start.rows, start.columns))
        os.fchdir(workdir)
        child = start_child(start)
        os.chdir("/")
        os.close(workdir)
        keeper = Keeper(start, child, socket.socket(fileno=listener), signals)
    except (Refusal, OSError) as error:
        with suppress(OSError):
            if reap()[1]:  # The shortage came just after the command had begun.
                kill_all(descendants())
        # Without its state file the next server, too, knows that nothing ran.
        with suppress(OSError):
            os.unlink(f"{start.directory}/{STATE_FILE}")
        refuse(server, error)
        return
    keeper.run(server, received)
