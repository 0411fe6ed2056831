"""What the sandbox's proxy adds to a download, in time and in the server's memory."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from benchmarks.figures import Figure, in_turn, ratio
from benchmarks.rig import CONFIG, MIB, Rig, kilobytes
from tests.harness import Server

SIZE = 256 * MIB
_RULE = '  { action = "network", resource = "127.0.0.1:*", effect = "allow" },\n'
_PIECE = os.urandom(MIB)


async def download(rounds: int, with_peers: bool) -> list[Figure]:
    server = Server(CONFIG.replace("rules = [\n", f"rules = [\n{_RULE}"))
    try:
        rig = Rig(server.start())
        with _origin() as url:
            figures = await _measure(rig, url, rounds)
        await rig.channel.close()
    finally:
        server.close()
    return figures


async def _measure(rig: Rig, url: str, rounds: int) -> list[Figure]:
    async def curl(sandbox: str, *args: str, size: int = SIZE) -> float:
        report = ["-sS", "-o", "/dev/null", "-w", "%{size_download} %{time_total}"]
        reply = await rig.call(
            "Spawn",
            command="curl",
            args=[*report, *args],
            description="a benchmark",
            sandbox=sandbox,
            wait={},
        )
        received, seconds = reply.result.text.split()
        assert int(received) == size, reply.result.text
        return float(seconds)

    pid, confined = rig.server.process.pid, partial(curl, "workspace")
    await confined(f"{url}/{MIB}", size=MIB)
    before = kilobytes(pid, "status", "VmRSS")
    figures = []
    for work, path in (("", SIZE), (", chunked", f"{SIZE}?chunked")):
        trials = {
            "direct": partial(curl, "none", "--noproxy", "*", f"{url}/{path}"),
            "plain HTTP": partial(confined, f"{url}/{path}"),
            "CONNECT": partial(confined, "--proxytunnel", f"{url}/{path}"),
        }
        times = await in_turn(rounds, trials)
        for subject in ("CONNECT", "plain HTTP"):
            figures.append(ratio(f"Download 256 MiB{work}", times, subject, "direct", 3))
    # A proxy that buffered for a slow client would grow by most of the download.
    await confined("--limit-rate", "128M", f"{url}/{SIZE}")
    growth = (kilobytes(pid, "status", "VmHWM") - before) * 1024 / 1e6
    return [*figures, Figure("Peak memory added by all downloads", "server", [growth], "MB", 16)]


@contextmanager
def _origin() -> Iterator[str]:
    """Serve `/SIZE` and `/SIZE?chunked` on loopback, from memory."""

    def serve() -> None:
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    _send(client)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def _send(client: socket.socket) -> None:
    size, _, chunked = client.recv(4096).split()[1][1:].partition(b"?")
    framing = b"Transfer-Encoding: chunked" if chunked else b"Content-Length: " + size
    piece = b"%x\r\n%s\r\n" % (MIB, _PIECE) if chunked else _PIECE
    client.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n%s\r\n\r\n" % framing)
    for _ in range(int(size) // MIB):
        client.sendall(piece)
    client.sendall(b"0\r\n\r\n" if chunked else b"")
