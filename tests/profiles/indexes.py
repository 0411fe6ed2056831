"""A package index on loopback, with one package for pip and one for npm."""

import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.profiles.support import write_files

_WHEEL = "greeting-1.0-py3-none-any.whl"
_MANIFEST = {"name": "greeting", "version": "1.0.0"}


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def package_index(directory):
    """Serve the packages from `directory`, and yield the index's HOST:PORT."""
    handler = partial(_QuietHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"127.0.0.1:{server.server_port}"
        _add_wheel(directory)
        _add_npm_package(directory, address)
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield address
        finally:
            server.shutdown()
            thread.join()


def _add_wheel(directory):
    write_files(directory, {"simple/greeting/index.html": f'<a href="/{_WHEEL}">{_WHEEL}</a>'})
    with zipfile.ZipFile(directory / _WHEEL, "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'hello from pip'\n")
        info = "greeting-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def _add_npm_package(directory, address):
    version = _MANIFEST | {"dist": {"tarball": f"http://{address}/npm/greeting.tgz"}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    write_files(directory, {"npm/greeting": json.dumps(listing)})
    files = {"package.json": json.dumps(_MANIFEST), "index.js": "module.exports = 'hello from npm'"}
    with tarfile.open(directory / "npm/greeting.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
