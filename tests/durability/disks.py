"""Two ways to take away a server's disk space, and give it back."""

import errno
import resource
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness import Server

# Namespaces of their own need no privilege, and their mounts go when their processes do.
PRIVATELY = ["unshare", "--user", "--map-root-user", "--mount"]


def can_mount(kind, *options):
    with suppress(FileNotFoundError):
        trial = subprocess.run(
            [*PRIVATELY, "mount", "-t", kind, *options, kind, "/tmp"], capture_output=True
        )
        return trial.returncode == 0
    return False


class SmallDisk:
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
        """Whatever is deleted meanwhile makes no room, as when others compete for the disk."""
        files = [path.open("rb") for path in self.server.state_dir.rglob("*") if path.is_file()]
        try:
            self._fill()
            yield
        finally:
            for file in files:
                file.close()
            self._ballast.unlink()


class LimitedDisk:
    """Keepers may still rewrite their state in place, as they can on a full disk."""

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
    """A file system of 8 MiB, mounted where only its holder sees it, and reached through that."""
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*PRIVATELY, "sh", "-c", script, mount_point], **pipes) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{mount_point}")
