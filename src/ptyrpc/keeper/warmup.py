"""Keeping a few tiny sessions in the launcher itself, before it forks any keeper.

Python rewrites code and fills caches as it first runs it, and cffi parses its types. Done here,
that is shared by every keeper. Left to each, it costs a third more memory and page faults.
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
from ptyrpc.limits import MIB
from ptyrpc.linux.process_tree import descendants, kill_all
from ptyrpc.protocol import messages

# Python specializes a function at its eighth call.
_TIMES = 9
_MOST_SECONDS = 2
_ARGV = ["sh", "-c", r"read line; printf '\033[6n'"]


def warm_up(directory: str, keeping: int) -> None:
    """Failure costs only speed. Afterwards no descriptor above 2 is open but `keeping`."""
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_MOST_SECONDS)
    with suppress(OSError):
        try:
            os.makedirs(directory, 0o700, exist_ok=True)
            for _ in range(_TIMES):
                _keep_one(directory)
        except _OutOfTime:
            kill_all(descendants())
    signal.alarm(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    shutil.rmtree(directory, ignore_errors=True)
    gc.collect()  # Sockets close themselves. A keeper leaves the rest to its exit.
    os.closerange(3, keeping)
    os.closerange(keeping + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _keep_one(directory: str) -> None:
    start = messages.Start(directory, _ARGV, {}, False, 24, 80, None, _MOST_SECONDS, MIB)
    write = messages.Write(b"line", [b"\r"], request_key=b"key", request_digest=b"digest")
    requests: list[messages.Request] = [start, messages.Probe(True), write]
    server, keeper = socket.socketpair()
    listener, unused = socket.socketpair()  # Nothing ever arrives on it, as on an idle listener.
    with server, keeper, listener, unused:
        socket.send_fds(server, [b"k"], [listener.fileno(), os.open("/", os.O_PATH)])
        for call, request in enumerate(requests):
            server.sendall(messages.frame(call, request))
        run_job(keeper)


class _OutOfTime(Exception):
    """Not an OSError, which a keeper would take for a full disk and wait out."""


def _give_up(*_: object) -> NoReturn:
    raise _OutOfTime
