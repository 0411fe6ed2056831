"""A server's default address and directories, and the syntax of addresses."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

from ptyrpc.errors import StartupError
from ptyrpc.text import quoted

UNIX_PATH_BYTES = 107
SOCKET_NAME = "ptyrpc.sock"
# This file in a state directory holds the Unix address that its server last listened on.
ADDRESS_FILE = "started-on"


def default_state_dir() -> Path:
    return (_xdg("XDG_STATE_HOME") or Path.home() / ".local/state") / "ptyrpc"


def default_config_file() -> Path:
    return (_xdg("XDG_CONFIG_HOME") or Path.home() / ".config") / "ptyrpc/config.toml"


def default_address() -> str:
    runtime = _xdg("XDG_RUNTIME_DIR")
    path = (runtime / "ptyrpc" if runtime else default_state_dir()) / SOCKET_NAME
    if len(bytes(path)) > UNIX_PATH_BYTES:
        name = hashlib.sha256(bytes(path)).hexdigest()[:16]
        path = Path(f"/tmp/ptyrpc-{os.getuid()}/{name}.sock")
    return f"unix:{path}"


def unix_path(address: str) -> Path | None:
    """Return the absolute path in `unix:PATH` or `unix:///PATH`, or None for other addresses."""
    if not address.startswith("unix:"):
        return None
    return Path(address.removeprefix("unix:").removeprefix("//")).expanduser().absolute()


def grpc_target(address: str) -> str:
    """Return an address in the form that gRPC needs, in which a Unix path is a URI."""
    path = unix_path(address)
    return f"unix://{quote(bytes(path))}" if path else address


def split_host_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdecimal() and int(port) < 65_536):
        raise StartupError(
            f"{quoted(address)} is not an address; use unix:PATH, or HOST:PORT as in 127.0.0.1:7777"
        )
    return host.removeprefix("[").removesuffix("]"), int(port)


def _xdg(variable: str) -> Path | None:
    # The XDG specification says to ignore a relative path.
    path = Path(os.environ.get(variable, ""))
    return path if path.is_absolute() else None
