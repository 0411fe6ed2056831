"""Programs that do the benchmarks' work without ptyrpc. Each runs in its own small process."""

import os
import sys
import time
import zlib
from contextlib import suppress


def drain(*argv: str) -> None:
    from ptyprocess import PtyProcess

    began, pieces = time.perf_counter(), []
    child = PtyProcess.spawn(list(argv))
    with suppress(OSError):
        while piece := os.read(child.fd, 65_536):
            pieces.append(piece)
    child.wait()
    print(time.perf_counter() - began, zlib.crc32(b"".join(pieces)))


def spawn(count: str) -> None:
    from ptyprocess import PtyProcess

    times = []
    for _ in range(int(count)):
        began = time.perf_counter()
        child = PtyProcess.spawn(["true"])
        child.wait()
        times.append(time.perf_counter() - began)
        child.delayafterclose = 0
        child.close()
    print(sorted(times)[len(times) // 2])


def serve_empty_calls(address: str) -> None:
    import grpc
    import uvloop

    async def empty(request: bytes, context: object) -> bytes:
        return b""

    async def serve() -> None:
        server = grpc.aio.server()
        handlers = {"Empty": grpc.unary_unary_rpc_method_handler(empty)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Floor", handlers)])
        server.add_insecure_port(address)
        await server.start()
        print("ready", flush=True)
        await server.wait_for_termination()

    uvloop.run(serve())


def serve_terminado() -> None:
    """A terminado server on loopback, which runs the `script` of each websocket's URL."""
    import asyncio

    import terminado
    import tornado.httpserver
    import tornado.netutil
    import tornado.web

    class Socket(terminado.TermSocket):
        def open(self, url_component: object = None) -> None:
            self.term_manager.shell_command = ["sh", "-c", self.get_argument("script")]
            super().open()

    async def serve() -> None:
        options = {"term_manager": terminado.UniqueTermManager(shell_command=[])}
        sockets = tornado.netutil.bind_sockets(0, "127.0.0.1")
        application = tornado.web.Application([("/", Socket, options)])
        tornado.httpserver.HTTPServer(application).add_sockets(sockets)
        print(sockets[0].getsockname()[1], flush=True)
        await asyncio.Event().wait()

    asyncio.run(serve())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
