"""Finding the default server or starting it, and finding the process behind a Unix socket."""

import os
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ptyrpc.addresses import ADDRESS_FILE, default_address, default_state_dir, unix_path
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.server_start import (
    LOG_NAME,
    LocalServer,
    current_directory,
    server_environment,
    start_lock,
)
from ptyrpc.linux.beacon import has_beacon
from ptyrpc.linux.other_process import ProcessHandle, peer_pid_and_uid

# How long to keep trying when another server has locked the state directory. A server holds that
# lock for a moment after its socket has closed, and also for a moment before its socket exists.
_STATE_DIR_WAIT_SECONDS = 5.0
_STATE_DIR_IN_USE = "another server is using"
_CONNECT_SECONDS = 5.0
# How long a live server gets to bind its socket again, after that has been removed.
_REBIND_SECONDS = 10.0


class Listener(NamedTuple):
    """The process that listens on a Unix socket. `pid` is 0 if it cannot be determined."""

    pid: int
    uid: int


def listener_on(path: Path) -> Listener | None:
    """Return the process that listens on the socket at `path`, or None if nothing listens."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(_CONNECT_SECONDS)
        try:
            probe.connect(str(path))
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            return None
        except OSError as error:
            raise CommandError(f"cannot connect to {path}: {error.strerror or error}") from None
        if sys.platform != "linux":
            return Listener(0, path.stat().st_uid)
        return Listener(*peer_pid_and_uid(probe))


def process_on(address: str) -> ProcessHandle | None:
    """Return the ptyrpc server that listens on a Unix address, or None if nothing listens."""
    path = unix_path(address)
    await_rebinding(address)
    if not (path and (listener := listener_on(path))):
        return None
    if not listener.pid:
        raise CommandError(
            f"the server on {address} is in another container; run this command there"
        )
    try:
        process = ProcessHandle(listener.pid)
        argv = process.argv()
    except (FileNotFoundError, ProcessLookupError):
        return None
    if "serve" not in argv:
        raise CommandError(
            f"process {listener.pid} listens on {address}, and it is not `ptyrpc serve`"
        )
    return process


def await_rebinding(address: str) -> None:
    """If a live server of this user has lost its socket at `address`, wait for it to be back."""
    if not (path := unix_path(address)):
        return
    deadline = time.monotonic() + _REBIND_SECONDS
    while _keep_waiting([path], deadline) and not listener_on(path):
        time.sleep(0.05)


def _keep_waiting(paths: Sequence[Path], deadline: float) -> bool:
    """Return whether a server claims any of these sockets. Asking also makes it check them."""
    return sys.platform == "linux" and time.monotonic() < deadline and any(map(has_beacon, paths))


def find() -> str | None:
    """Return the address of the default server, or None if it is not running.

    If the server has lost its socket, this waits for it to bind another.
    """
    deadline = time.monotonic() + _REBIND_SECONDS
    while True:
        paths = _default_paths()
        for path in paths:
            if listener := listener_on(path):
                if listener.uid != os.getuid():
                    raise CommandError(
                        f"another user is listening on {path}; name a server with --address"
                    )
                return f"unix:{path}"
        if not _keep_waiting(paths, deadline):
            return None
        time.sleep(0.05)


def _default_paths() -> list[Path]:
    """Return the sockets that the default server may be listening on.

    Agent hosts and cron unset XDG_RUNTIME_DIR, which changes the default address but not the state
    directory. A server therefore records its address in the state directory, where a command finds
    it whether or not that variable is set.
    """
    addresses = [default_address()]
    with suppress(OSError, ValueError):
        addresses.append(os.fsdecode((default_state_dir() / ADDRESS_FILE).read_bytes()))
    return list(filter(None, map(unix_path, addresses)))


def ensure() -> str:
    """Return the address of the default server, starting that server if it is not running.

    Any thread may call this. If the server is running, it costs one connection. It prints only to
    stderr, and raises `CommandError` if no server can be started.
    """
    if address := find():
        return address
    directory = current_directory()
    with start_lock():
        server = LocalServer(
            f"unix:{_default_paths()[0]}",
            directory,
            server_environment(os.environ, directory),
            default_state_dir() / LOG_NAME,
        )
        deadline = time.monotonic() + _STATE_DIR_WAIT_SECONDS
        while not (address := find()):
            if (problem := server.start()) is None:
                print_diagnostic(f"started a server on {server.address}; `ptyrpc stop` ends it")
                return server.address
            if _STATE_DIR_IN_USE in problem and time.monotonic() < deadline:
                time.sleep(0.2)
            elif not find():
                raise CommandError(f"cannot start a server: {problem}")
        return address
