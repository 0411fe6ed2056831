"""Starting the default server on demand, and finding the process behind a Unix socket."""

import fcntl
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ptyrpc.addresses import ADDRESS_FILE, default_address, default_state_dir, unix_path
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.linux.other_process import peer_pid_and_uid

# How long to keep trying when another server has locked the state directory. A server holds that
# lock for a moment after its socket has closed, and also for a moment before its socket exists.
_STATE_DIR_WAIT_SECONDS = 5.0
_STATE_DIR_IN_USE = "another server is using"
_CONNECT_SECONDS = 5.0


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
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except OSError as error:
            raise CommandError(f"cannot connect to {path}: {error.strerror or error}") from None
        if sys.platform != "linux":
            return Listener(0, path.stat().st_uid)
        return Listener(*peer_pid_and_uid(probe))


def find() -> str | None:
    """Return the address of the default server, or None if it is not running.

    Agent hosts and cron unset XDG_RUNTIME_DIR, which changes the default address but not the state
    directory. A server therefore records its address in the state directory, where a command finds
    it whether or not that variable is set.
    """
    addresses = [default_address()]
    with suppress(OSError, ValueError):
        addresses.append(os.fsdecode((default_state_dir() / ADDRESS_FILE).read_bytes()))
    for address in addresses:
        if (path := unix_path(address)) and (listener := listener_on(path)):
            if listener.uid != os.getuid():
                raise CommandError(
                    f"another user is listening on {path}; name a server with --address"
                )
            return address
    return None


def ensure() -> str:
    """Return the address of the default server, starting that server if it is not running."""
    if address := find():
        return address
    state_dir = default_state_dir()
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (state_dir / "start.lock").open("w") as lock:
            # The lock lets only one of several concurrent commands start the server.
            fcntl.flock(lock, fcntl.LOCK_EX)
            deadline = time.monotonic() + _STATE_DIR_WAIT_SECONDS
            while not (address := find()):
                if (problem := _start(state_dir / "server.log")) is None:
                    print_diagnostic(
                        f"started a server on {default_address()}; `ptyrpc stop` ends it"
                    )
                    return default_address()
                if _STATE_DIR_IN_USE in problem and time.monotonic() < deadline:
                    time.sleep(0.2)
                elif not find():
                    raise CommandError(f"cannot start a server: {problem}")
            return address
    except OSError as error:
        raise CommandError(f"cannot start a server: {error}") from None


def _start(log_file: Path) -> str | None:
    """Start a server that outlives this process.

    Return None once it is listening, or else the reason that it failed to start.
    """
    with open(log_file, "ab+", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        logged_before = log.tell()
        server = subprocess.Popen(
            # Without -P, a file such as grpc.py in the current directory would be imported.
            [sys.executable, "-P", "-m", "ptyrpc", "serve", "--listen", default_address()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
        assert server.stdout
        with server.stdout as banner:
            if any(b"is listening on" in line for line in banner):
                return None
        status = server.wait()
        log.seek(logged_before)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    return last_line.removeprefix("ptyrpc: ") or f"it exited with {status}; see {log_file}"
