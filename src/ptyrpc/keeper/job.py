"""What a process does after the launcher has forked it: keep a session, or emulate its output."""

import math
import os
import resource
import select
import signal
import socket
import traceback
from contextlib import suppress
from pathlib import Path

from ptyrpc.errors import Reason, Refusal, exhausted, shortage
from ptyrpc.keeper.keeper import Keeper
from ptyrpc.keeper.rendering.render import render
from ptyrpc.keeper.shell.channel import Channel
from ptyrpc.keeper.spawn.command import CommandStarter
from ptyrpc.keeper.terminal.replay import replay_screen
from ptyrpc.linux import prctl
from ptyrpc.linux.process_tree import descendants, kill_all, reap
from ptyrpc.linux.signals import signal_pipe
from ptyrpc.protocol import messages
from ptyrpc.protocol.frames import FrameReader, encode_frame, request_reader
from ptyrpc.protocol.state import CRASH_FILE, STATE_FILE, State, save_state

# A Start comes with two descriptors: the keeper's listening socket, and the workdir.
_JOB_DESCRIPTORS = 2
# A keeper opens some files, such as the log, only once the command is running. It is too late to
# refuse the Spawn then, so the limit on open files is checked first. A keeper needs up to 18.
_MIN_DESCRIPTOR_LIMIT = 18


def run_job(server: socket.socket) -> None:
    """Wait for a job from the server, and do it.

    The server first sends one byte that carries the job's descriptors, and then a Start, a
    Replay or a Render. A process that has been sent nothing yet is the spare keeper, and prepares
    for a Start.
    """
    starter = CommandStarter()
    if not _is_readable(server):
        prctl.set_name(b"ptyrpc-spare")
        starter.prepare()
    _, descriptors, flags, _ = socket.recv_fds(server, 1, _JOB_DESCRIPTORS)
    # Descriptors that arrive over a socket would otherwise be passed on to the command.
    for descriptor in (server.fileno(), *descriptors):
        os.set_inheritable(descriptor, False)
    requests = request_reader()
    while (frame := next(iter(requests), None)) is None:
        if flags & socket.MSG_CTRUNC or not (data := server.recv(65_536)):
            return
        requests.feed(data)
    prctl.set_name(b"ptyrpc-keeper")
    _, job = frame
    if isinstance(job, messages.Replay | messages.Render):
        _emulate(job, server)
    elif isinstance(job, messages.Start):
        try:
            _keep_session(job, server, requests, starter, *descriptors)
        except Exception:
            with suppress(OSError):
                Path(job.directory, CRASH_FILE).write_text(traceback.format_exc())
            raise
    else:
        why = "the installed ptyrpc is older than the running server; restart the server"
        refuse(server, Refusal(Reason.INTERNAL, why))


def refuse(server: socket.socket, error: Exception, *, untried: bool = True) -> None:
    """Tell the server that its job has failed. `untried` says that the command never ran."""
    refusal = error if isinstance(error, Refusal) else shortage(error)
    if refusal is None:
        refusal = Refusal(Reason.INTERNAL, f"cannot start a keeper: {error}")
    with suppress(OSError):
        server.sendall(encode_frame(messages.Failed(refusal.reason, refusal.message, untried)))


def _is_readable(server: socket.socket) -> bool:
    return bool(select.select([server], [], [], 0)[0])


def _emulate(job: messages.Replay | messages.Render, server: socket.socket) -> None:
    # The server sends nothing after the job, so a readable socket means that it has hung up.
    def is_wanted() -> bool:
        return not _is_readable(server)

    answer: messages.Report | None
    if isinstance(job, messages.Replay):
        answer = messages.ScreenShown(replay_screen(job, is_wanted))
    else:
        # Rendering watches the time itself. This ends the process if the emulator never returns.
        signal.alarm(math.ceil(max(job.seconds, 0)) + 1)
        answer = render(job, is_wanted)
    if answer:
        with suppress(ConnectionError):
            server.sendall(encode_frame(answer))


def _keep_session(
    start: messages.Start,
    server: socket.socket,
    requests: FrameReader[messages.Request],
    starter: CommandStarter,
    listener: int,
    workdir: int,
) -> None:
    command = None
    try:
        if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < _MIN_DESCRIPTOR_LIMIT:
            raise exhausted("file descriptors")
        prctl.become_subreaper()
        signals, _ = signal_pipe()
        save_state(start.directory, State(start.rows, start.columns))
        channel = Channel(start) if start.shell else None
        command = (
            channel.start_shell(starter, start, workdir)
            if channel
            else starter.start(start, workdir)
        )
        os.close(workdir)
        keeper = Keeper(start, command, socket.socket(fileno=listener), signals, channel)
    except (Refusal, OSError) as error:
        # The preforked child may be left, or a command that started just before a shortage.
        with suppress(OSError):
            while reap()[1] and (processes := descendants()):
                kill_all(processes)
                os.wait()
        # A directory with no state file tells any later server, too, that nothing ran.
        with suppress(OSError):
            os.unlink(f"{start.directory}/{STATE_FILE}")
        # `Keeper` raises a Refusal only if a confined command's exec has failed, so that never ran.
        refuse(server, error, untried=command is None or isinstance(error, Refusal))
        return
    keeper.run(server, requests)
