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
from ptyrpc.projects import project_of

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
_SYSTEM_DIRECTORIES = (
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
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
            return "the server runs only on Linux; use --address to reach one on another machine"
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


def server_environment(starter: Mapping[str, str], directory: str) -> dict[str, str]:
    """Return the variables for a server: the user's from `starter`, and this interpreter's own.

    `directory` is where the starter ran.
    """
    chosen = {
        name: value
        for source, wanted in ((starter, _USER_VARIABLES), (os.environ, _INTERPRETER_VARIABLES))
        for name, value in source.items()
        if wanted.fullmatch(name) and not (name.lower().endswith("_proxy") and "@" in value)
    }
    for name in filter(_HOLDS_PATHS.fullmatch, chosen):
        # The server runs in `/`, where a relative path would mean something else.
        chosen[name] = os.pathsep.join(map(_absolute, chosen[name].split(os.pathsep)))
    home = chosen.get("HOME") or os.path.expanduser("~")
    return chosen | {"PATH": _shared_path(chosen.get("PATH", ""), directory, home)}


def _absolute(path: str) -> str:
    return path and os.path.join(current_directory(), path)


def _shared_path(path: str, directory: str, home: str) -> str:
    """Return `path` without the entries that belong to one project.

    The server's PATH goes to every command whose caller sends none, whatever its project.
    """
    try:
        project = project_of(directory)
    except OSError:
        project = Path("/")
    # The home directory and those above it hold the user's own tools, and are no project.
    is_project = not Path(os.path.realpath(home)).is_relative_to(project)

    def is_shared(entry: str) -> bool:
        if entry in _SYSTEM_DIRECTORIES:
            return True
        in_project = is_project and Path(os.path.realpath(entry)).is_relative_to(project)
        return not (in_project or _is_environment(os.path.dirname(os.path.normpath(entry))))

    return (
        os.pathsep.join(filter(is_shared, filter(os.path.isabs, path.split(os.pathsep))))
        or os.defpath
    )


def _is_environment(prefix: str) -> bool:
    """Return whether `prefix` is a virtualenv, a `node_modules` or a conda environment but base."""

    def has(name: str) -> bool:
        return os.path.exists(os.path.join(prefix, name))

    # Only conda's base environment has a `condabin`.
    is_conda = has("conda-meta") and not has("condabin")
    return has("pyvenv.cfg") or is_conda or os.path.basename(prefix) == "node_modules"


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
