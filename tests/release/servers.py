"""Servers of either version, and the means to tell which version a process runs."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.harness import Server, parent_of
from tests.release.versions import NO_PYTHONPATH


class VersionedServer(Server):
    """A server that can be stopped and started again as another version, on the same files."""

    def __init__(self, version, config=""):
        super().__init__(config, env=NO_PYTHONPATH)
        self.version = version

    def command(self):
        where = ["--listen", self.address, "--state-dir", self.state_dir]
        return [*self.version.command_line, "serve", *where, "--config", self.config_file]

    def start_as(self, version):
        self.version = version
        self.start()
        assert package_of(self.process.pid) == version.package
        return self


@contextmanager
def serving(version, config=""):
    """Run a server of this version, and at the end check that it has left nothing behind."""
    server = VersionedServer(version, config)
    try:
        yield server.start_as(version)
    finally:
        server.close()


def package_of(pid):
    """The directory from which a running Python process imports `ptyrpc`.

    A process does not show where its modules came from. So this starts the same interpreter with
    the same environment and asks it. A keeper is forked from its launcher, and has both from there.
    """
    process = Path(f"/proc/{pid}")
    python = (process / "cmdline").read_bytes().split(b"\0")[0]
    entries = filter(None, (process / "environ").read_bytes().split(b"\0"))
    printed = subprocess.check_output(
        [python, "-P", "-c", "import ptyrpc; print(ptyrpc.__path__[0], end='')"],
        env=dict(entry.split(b"=", 1) for entry in entries),
    )
    return Path(os.fsdecode(printed))


def keeper_package(api, session_id):
    """The directory from which a running session's keeper imports `ptyrpc`."""
    return package_of(parent_of(api.Get(id=session_id).session.pid))
