"""A web server on loopback for sandboxed clients to reach. It can stand in for a proxy too."""

import hashlib
import random
import socket
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

BLOB = random.Random(1).randbytes(3_000_000)
BLOB_SHA256 = hashlib.sha256(BLOB).hexdigest()


class Handler(SimpleHTTPRequestHandler):
    """Answers a few fixed paths, and serves any other from a directory."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def parse_request(self):
        parsed = super().parse_request()
        self.server.requests.append((self.requestline, self.headers))
        return parsed

    def reply(self, body, length=None):
        self.send_response(200)
        self.send_header("Content-Length", length or len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        match urlsplit(self.path).path:
            case "/hello":
                self.reply(b"hello\n")
            case "/blob":
                self.reply(BLOB)
            case "/chunks":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                for start in range(0, len(BLOB) + 1, 100_000):
                    chunk = BLOB[start : start + 100_000]
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            case "/unsized":
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + BLOB)
                self.close_connection = True
            case "/cut":
                self.reply(b"half", length=8)
                self.close_connection = True
            case "/cut-chunks":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n8\r\nhalf")
                self.close_connection = True
            case "/garbage":
                self.wfile.write(b"SSH-2.0-not-http\r\n\r\n")
                self.close_connection = True
            case "/upgrade":
                head = "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n"
                self.wfile.write(head.encode())
                self.wfile.write(self.rfile.readline().upper())
                self.close_connection = True
            case _:
                super().do_GET()

    def do_POST(self):
        body = b""
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            body = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(hashlib.sha256(body).hexdigest().encode() + b"\n")

    def do_CONNECT(self):
        """As a proxy, agree to a tunnel and then play its other end."""
        if self.path.startswith("forbidden."):
            self.send_error(407, explain=self.headers["Proxy-Authorization"])
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")


class Origin(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=directory))
        self.directory = directory
        self.port = self.server_address[1]
        self.requests = []

    def server_bind(self):
        """Unlike the base class, do not look up this machine's name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_):
        pass  # Several tests break their connections on purpose.

    def url(self, path="/hello", host="origin.test"):
        return f"http://{host}:{self.port}{path}"

    @property
    def request_lines(self):
        return [line for line, _ in self.requests]


@contextmanager
def serving(directory, tls=None):
    with Origin(directory) as origin:
        if tls:
            origin.socket = tls.wrap_socket(origin.socket, server_side=True)
        thread = threading.Thread(target=origin.serve_forever)
        thread.start()
        try:
            yield origin
        finally:
            threading.Thread(target=origin.shutdown).start()
            with suppress(OSError):
                origin.socket.shutdown(socket.SHUT_RDWR)  # This wakes the thread at once.
            thread.join()
