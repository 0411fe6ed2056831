"""Warming the launcher up, by running a few tiny sessions in it before it forks any keeper.

Python optimizes bytecode and fills caches when it first runs code, and cffi parses its types then.
When the launcher has done that, every keeper shares the result. A keeper that does it for itself
needs a third more memory and page faults. One tiny render does the same for rendered waits.
"""

import gc
import os
import resource
import shutil
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from ptyrpc.keeper.job import run_job
from ptyrpc.keeper.rendering.render import render
from ptyrpc.limits import DEFAULT_COLUMNS, DEFAULT_ROWS, MIB
from ptyrpc.linux.paths import open_directory
from ptyrpc.linux.process_tree import descendants, kill_all
from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.log.timeline import Size
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.output.rendering.switches import Span
from ptyrpc.protocol import messages
from ptyrpc.protocol.frames import encode_frame

# Python specializes a function at its eighth call.
_TIMES = 9
_MAX_SECONDS = 2
# This prints a shell's usual prompt, and then a query, which starts the emulator.
_ARGV = ["sh", "-c", r"printf '\033[?2004h\033[1;32m$ \033[0m'; read line; printf '\033[6n'"]
_REDRAWN = b"old\r\n\x1b[A\x1b[2Jnew\tline\r\n"


def warm_up(directory: str, keeping: int) -> None:
    """Run the sessions in `directory`. If that fails, keepers are only slower.

    Afterwards every descriptor is closed, apart from the standard three and `keeping`.
    """
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_MAX_SECONDS)
    with suppress(OSError):
        try:
            os.makedirs(directory, 0o700, exist_ok=True)
            for _ in range(_TIMES):
                _run_one_session(directory)
            _render_once(directory)
        except _OutOfTime:
            kill_all(descendants())
    signal.alarm(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    shutil.rmtree(directory, ignore_errors=True)
    # A keeper relies on its exit to close descriptors. Socket objects are collected first, so that
    # none of them later closes a descriptor whose number has been reused.
    gc.collect()
    os.closerange(3, keeping)
    os.closerange(keeping + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _run_one_session(directory: str) -> None:
    start = messages.Start(directory, _ARGV, {}, False, 24, 80, None, _MAX_SECONDS, MIB)
    write = messages.Write(b"line", [b"\r"], request_key=b"key", request_digest=b"digest")
    requests: list[messages.Request] = [start, messages.Probe(True), write]
    server, keeper = socket.socketpair()
    listener, unused = socket.socketpair()  # Nothing ever arrives on it, as on an idle listener.
    with server, keeper, listener, unused:
        socket.send_fds(server, [b"k"], [listener.fileno(), open_directory("/")])
        for call, request in enumerate(requests):
            server.sendall(encode_frame(request, call))
        run_job(keeper)


def _render_once(directory: str) -> None:
    log = LogWriter(directory, MIB)
    log.append(_REDRAWN, TERMINAL)
    log.close()
    end, sizes = log.extent.total_bytes, [Size(0, DEFAULT_ROWS, DEFAULT_COLUMNS)]
    job = messages.Render(directory, MIB, log.extent, sizes, False, 1, end, Span(0, end), MIB, 1)
    render(job, is_wanted=lambda: True)


class _OutOfTime(Exception):
    """This is not TimeoutError, since a keeper takes an OSError to be a full disk and retries."""


def _give_up(*_: object) -> NoReturn:
    raise _OutOfTime
