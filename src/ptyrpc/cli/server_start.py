"""Starting the local server, which outlives the command that starts it and serves every project."""

import fcntl
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ptyrpc.addresses import default_state_dir
from ptyrpc.cli.diagnostics import CommandError

LOG_NAME = "server.log"
# The option of `ptyrpc serve` that marks a server as started by a client command.
ON_DEMAND_OPTION = "--on-demand-from"
# Without -P, a file such as grpc.py in the current directory would be imported.
PTYRPC = (sys.executable, "-P", "-m", "ptyrpc")

# The server gets only the variables below, so that it does not hold its starter's secrets.
_USER_VARIABLES = re.compile(
    r"HOME|USER|LOGNAME|PATH|LANG|LC_[A-Z]+|TZ|XDG_(RUNTIME_DIR|(STATE|CONFIG|CACHE|DATA)_HOME)"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|(?i:(https?|no)_proxy)|OTEL_\w+"
)
# These decide whether this interpreter starts, and where it finds its modules.
_INTERPRETER_VARIABLES = re.compile(
    r"PYTHON(PATH|HOME|USERBASE|NOUSERSITE|UTF8|DONTWRITEBYTECODE|PYCACHEPREFIX)|LD_LIBRARY_PATH"
)
_HOLDS_PATHS = re.compile(r"HOME|PYTHON(PATH|HOME|USERBASE|PYCACHEPREFIX)|LD_LIBRARY_PATH")


@dataclass(frozen=True)
class LocalServer:
    """How to start a local server."""

    address: str
    project: str
    """The project of callers that name none, such as the SDKs."""
    environment: Mapping[str, str]
    log_file: Path
    state_dir: Path | None = None
    """If None, the config or the environment decides."""

    def start(self) -> str | None:
        """Start the server. Return None once it is listening, or else the reason that it failed."""
        if sys.platform != "linux":
            return "the server runs only on Linux; name one elsewhere with --address"
        from ptyrpc.linux.daemon import start_daemon

        argv = [*PTYRPC, "serve", "--listen", self.address, ON_DEMAND_OPTION, self.project]
        argv += ["--state-dir", str(self.state_dir)] if self.state_dir else []
        with open(self.log_file, "ab+", opener=lambda path, how: os.open(path, how, 0o600)) as log:
            logged_before = log.tell()
            with start_daemon(argv, self.environment, log) as banner:
                if any(b"is listening on" in line for line in banner):
                    return None
            log.seek(logged_before)
            return last_error(log.read()) or f"it exited without a message; see {self.log_file}"


def last_error(stderr: bytes) -> str:
    """Return the message with which a `ptyrpc` process has failed."""
    return stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("ptyrpc: ")


def server_environment(starter: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for a server: the user's from `starter`, and this interpreter's own."""
    chosen = {
        name: value
        for source, wanted in ((starter, _USER_VARIABLES), (os.environ, _INTERPRETER_VARIABLES))
        for name, value in source.items()
        if wanted.fullmatch(name) and not (name.lower().endswith("_proxy") and "@" in value)
    }
    for name in filter(_HOLDS_PATHS.fullmatch, chosen):
        # The server runs in `/`, where a relative path would mean something else.
        chosen[name] = os.pathsep.join(map(_absolute, chosen[name].split(os.pathsep)))
    shared = filter(_is_shared_directory, chosen.get("PATH", "").split(os.pathsep))
    return chosen | {"PATH": os.pathsep.join(shared) or os.defpath}


def _absolute(path: str) -> str:
    return path and os.path.join(current_directory(), path)


def _is_shared_directory(entry: str) -> bool:
    """Return whether a directory on PATH belongs to no single project."""
    parent = os.path.dirname(os.path.normpath(entry))
    in_virtualenv = os.path.exists(os.path.join(parent, "pyvenv.cfg"))
    return os.path.isabs(entry) and not in_virtualenv and os.path.basename(parent) != "node_modules"


def current_directory() -> str:
    """Return the current directory or, if that has been removed, the home directory."""
    try:
        return os.getcwd()
    except OSError:
        return os.path.expanduser("~")


@contextmanager
def start_lock() -> Iterator[None]:
    """Hold the lock that lets only one of several commands or threads start the server."""
    state_dir = default_state_dir()
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (state_dir / "start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise CommandError(f"cannot start a server: {error}") from None
