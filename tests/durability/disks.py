"""Two ways to take away a server's disk space, and give it back."""

import errno
import resource
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness import Server

# Runs a command in new user and mount namespaces. That needs no privilege, and whatever the command
# mounts disappears when its processes end.
PRIVATELY = ["unshare", "--user", "--map-root-user", "--mount"]


def can_mount(kind, *options):
    with suppress(FileNotFoundError):
        trial = subprocess.run(
            [*PRIVATELY, "mount", "-t", kind, *options, kind, "/tmp"], capture_output=True
        )
        return trial.returncode == 0
    return False


class SmallDisk:
    """A server whose state directory is on a small file system, which can really be filled."""

    def __init__(self, root, config):
        self._ballast = root / "ballast"
        self.server = Server(config, state_dir=root / "state")

    def _fill(self):
        with self._ballast.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(65_536))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    @contextmanager
    def kept_full(self):
        """Fill the disk. Files are held open, so that deleting one frees no space."""
        files = [path.open("rb") for path in self.server.state_dir.rglob("*") if path.is_file()]
        try:
            self._fill()
            yield
        finally:
            for file in files:
                file.close()
            self._ballast.unlink()


class LimitedDisk:
    """A server for which a limit on file size stands in for a full disk.

    The limit for keepers is high enough to rewrite their state in place, as a full disk allows.
    """

    _KEEPERS_BYTES = 8192

    def __init__(self, config):
        self.server = Server(config, env={"PYTHONDONTWRITEBYTECODE": "1"})
        self._usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    @contextmanager
    def kept_full(self):
        server = self.server
        server.prefix = ["prlimit", "--fsize=0:"]
        self._limit([server.process.pid], 0)
        self._limit(server.processes("ptyrpc-keeper"), self._KEEPERS_BYTES)
        try:
            yield
        finally:
            server.prefix = []
            self._limit(server.processes(), self._usual[0])

    def _limit(self, pids, size):
        for pid in pids:
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, self._usual[1]))


@contextmanager
def small_tmpfs(mount_point):
    """Mount a file system of 8 MiB in a helper process's namespace, and yield a path to it."""
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*PRIVATELY, "sh", "-c", script, mount_point], **pipes) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{mount_point}")
