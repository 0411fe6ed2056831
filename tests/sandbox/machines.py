"""Servers that see other kernels than this one, or that run as an ordinary user."""

import json
import os
import shutil
import sys
import textwrap
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.access.configs import permissions
from tests.harness import SHELL, Server

PROGRAMS = Path(__file__).with_name("programs")
# An id that has no account.
ORDINARY_USER = 54321
ALLOW_ALL = permissions("allow * *")


class Machine(NamedTuple):
    """What a server is made to see. The default is this machine, as the user who runs the tests."""

    namespaces: bool = True
    # The version that Landlock is capped at.
    abi: int | None = None
    root: bool = os.geteuid() == 0

    def __str__(self):
        tier = "namespaces" if self.namespaces else "landlock"
        return f"{tier}-abi{self.abi or 'max'}-{'root' if self.root else 'user'}"


class MachineServer(Server):
    """A server on a `Machine`. `library` is programs/older_kernel.c, compiled."""

    def __init__(self, config, machine, library, env=None, **options):
        if machine.root and os.geteuid() != 0:
            pytest.skip("a root server needs tests that run as root")
        super().__init__(config, env=env, **options)
        self.machine = machine
        self._changes_user = os.geteuid() == 0 and not machine.root
        if self._changes_user:
            self.prefix = [sys.executable, PROGRAMS / "as_user.py", str(ORDINARY_USER)]
        if not machine.namespaces:
            self.env["REFUSE_NAMESPACES"] = "1"
        if machine.abi is not None:
            self.env["LANDLOCK_ABI"] = str(machine.abi)
        if self.env.keys() & {"REFUSE_NAMESPACES", "LANDLOCK_ABI", "TAKE_LISTENER", "BROKEN_CALLS"}:
            self.prefix += ["env", f"LD_PRELOAD={shutil.copy(library, self.root)}"]

    def start(self):
        self.own(self.root)
        return super().start()

    def own(self, top):
        """Give a tree that the test has made to the server's user."""
        if self._changes_user:
            os.lchown(top, ORDINARY_USER, ORDINARY_USER)
            for parent, directories, files in os.walk(top):
                # The server made its state directory itself, and removes files there at any time.
                directories[:] = [d for d in directories if Path(parent, d) != self.state_dir]
                for name in directories + files:
                    os.lchown(Path(parent, name), ORDINARY_USER, ORDINARY_USER)


def profile(name, **keys):
    """TOML for a sandbox profile."""
    lines = (f"{key} = {json.dumps(value, default=str)}\n" for key, value in keys.items())
    return f"[sandbox.profiles.{name}]\n{''.join(lines)}"


class Workspace:
    """One test's use of a shared server, whose project it finds empty and leaves empty."""

    def __init__(self, server):
        self.server, self.project = server, server.project
        self.api = server.api(owner=f"test-{uuid.uuid4().hex[:8]}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.api.CloseOwner()
        for entry in self.project.iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()

    def run(self, script, **fields):
        """Run a shell script in the sandbox, and return its output. It must succeed."""
        result = self.api.run(f"set -e\n{script}", **{"sandbox": "work"} | fields)
        assert result.session.exit.code == 0, result.text
        return result.text

    def python(self, program, **fields):
        (self.project / "program.py").write_text(textwrap.dedent(program))
        return self.run(f"exec {sys.executable} -IS program.py", **fields)

    def shell(self):
        """Start an interactive shell in the sandbox, and return its session's id."""
        return self.api.prompt(*SHELL, sandbox="work")
