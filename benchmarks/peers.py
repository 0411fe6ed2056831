"""tmux and terminado, doing the same work as far as they can."""

import asyncio
import itertools
import json
import os
import re
import shlex
import subprocess
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import perf_counter
from urllib.parse import quote

from tornado.websocket import WebSocketClientConnection, websocket_connect

from benchmarks.figures import Trial
from benchmarks.rig import SCRATCH, helper_server, pss_megabytes

# Both peers can lose the last output of a command that exits. So a flood ends by printing this
# mark, and then keeps running.
MARK = "END-OF-FLOOD"
_OUTPUT = re.compile(rb"^%output %\d+ (.*)\n", re.MULTILINE)


def _flood_script(path: str) -> str:
    return f"cat {shlex.quote(path)}; printf {MARK}; exec cat"


def _checksum(output: bytes) -> int:
    return zlib.crc32(output.removesuffix(MARK.encode()))


def _megabytes(pid: int) -> float:
    """A peer's anonymous memory.

    Mapped files are left out. Each new session shares libc with the peer, which lowers the peer's
    proportional share of it by more than the session costs.
    """
    return pss_megabytes([pid], "Pss_Anon")


def _read_to_mark(descriptor: int) -> bytes:
    pieces = [b""]
    while MARK.encode() not in b"".join(piece[-100:] for piece in pieces[-2:]):
        pieces.append(os.read(descriptor, 1 << 20))
        assert pieces[-1], "tmux ended early"
    return b"".join(pieces)


class Tmux:
    def __init__(self) -> None:
        self._command = ["tmux", "-S", f"{SCRATCH.name}/tmux.sock", "-f", "/dev/null"]

    def run(self, *args: str) -> str:
        return subprocess.check_output([*self._command, *args], text=True, stdin=subprocess.DEVNULL)

    def new_session(self, name: str, script: str) -> None:
        self.run("new-session", "-d", "-x", "120", "-y", "40", "-s", name, script)

    @contextmanager
    def _controlling(self, name: str, script: str) -> Iterator[tuple[int, int]]:
        """Start a session with a control-mode client, and yield that client's stdin and stdout."""
        self.new_session(name, script)
        attach = [*self._command, "-C", "attach", "-t", name]
        with subprocess.Popen(attach, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            try:
                while not client.stdout.readline().startswith(b"%session-changed"):
                    pass
                yield client.stdin.fileno(), client.stdout.fileno()
            finally:
                self.run("kill-session", "-t", name)
                client.communicate()

    async def flood_by_control_mode(self, path: str) -> tuple[float, int]:
        with self._controlling("flood", f"stty -echo; read go; {_flood_script(path)}") as (
            ask,
            hear,
        ):
            began = perf_counter()
            os.write(ask, b"send-keys C-d\n")
            heard = _read_to_mark(hear)
            seconds = perf_counter() - began
        # The time to decode tmux's octal escapes is not included.
        output = b"".join(_OUTPUT.findall(heard)).decode("unicode_escape").encode("latin-1")
        return seconds, _checksum(output)

    async def flood_by_pipe_pane(self, path: str) -> tuple[float, int]:
        os.mkfifo(fifo := f"{SCRATCH.name}/pane")
        self.new_session("piped", f"read go; {_flood_script(path)}")
        self.run("pipe-pane", "-t", "piped", f"exec cat >{shlex.quote(fifo)}")
        with open(fifo, "rb") as pane:
            began = perf_counter()
            self.run("send-keys", "-t", "piped", "C-d")
            output = _read_to_mark(pane.fileno())
            seconds = perf_counter() - began
        self.run("kill-session", "-t", "piped")
        os.unlink(fifo)
        return seconds, _checksum(output)

    @contextmanager
    def echoing(self) -> Iterator[Trial]:
        keys = itertools.cycle([b"x"] * 60 + [b"Enter"])
        with self._controlling("echo", "exec cat >/dev/null") as (ask, hear):

            async def echo() -> float:
                began, heard = perf_counter(), b""
                os.write(ask, b"send-keys %b\n" % next(keys))
                while not _OUTPUT.search(heard):
                    heard += os.read(hear, 65_536)
                return perf_counter() - began

            yield echo

    def megabytes_each(self, count: int) -> float:
        pid = int(self.run("display-message", "-p", "#{pid}"))
        before = _megabytes(pid)
        for number in range(count):
            self.new_session(f"idle{number}", "exec cat")
        return (_megabytes(pid) - before) / count


@contextmanager
def tmux_server() -> Iterator[Tmux]:
    tmux = Tmux()
    tmux.new_session("anchor", "exec cat")
    try:
        yield tmux
    finally:
        tmux.run("kill-server")


class Terminado:
    def __init__(self, pid: int, port: str) -> None:
        self._pid, self._port = pid, port
        self.sockets: list[WebSocketClientConnection] = []

    async def _open(self, script: str) -> WebSocketClientConnection:
        socket = await websocket_connect(f"ws://127.0.0.1:{self._port}/?script={quote(script)}")
        self.sockets.append(socket)
        await socket.read_message()
        return socket

    async def flood(self, path: str) -> tuple[float, int]:
        began, pieces = perf_counter(), [""]
        socket = await self._open(_flood_script(path))
        while not "".join(pieces[-2:]).endswith(MARK):
            pieces.append(json.loads(await socket.read_message())[1])
        seconds = perf_counter() - began
        socket.close()
        return seconds, _checksum("".join(pieces).encode())

    async def echoing(self) -> Trial:
        socket, keys = await self._open("exec cat >/dev/null"), itertools.cycle("x" * 60 + "\n")

        async def echo() -> float:
            began = perf_counter()
            await socket.write_message(json.dumps(["stdin", next(keys)]))
            await socket.read_message()
            return perf_counter() - began

        return echo

    async def megabytes_each(self, count: int) -> float:
        await self._open("exec cat")
        before = _megabytes(self._pid)
        for _ in range(count):
            await self._open("exec cat")
        return (_megabytes(self._pid) - before) / count


@asynccontextmanager
async def terminado_server() -> AsyncIterator[Terminado]:
    with helper_server("serve_terminado") as (pid, port):
        terminado = Terminado(pid, port)
        yield terminado
        for socket in terminado.sockets:
            socket.close()
        await asyncio.sleep(0)
