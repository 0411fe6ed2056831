"""A quicker way to start the hundreds of servers that the tests need.

Most of a server's start goes into work whose result is always the same: the server imports
its modules, and its launcher parses the emulator's C declarations. Here that work is done once.
`fork_server.py` imports the modules and forks each server, and `launcher_site/sitecustomize.py`
lets launchers reuse the parsed declarations.

A forked server is still a new process that runs `ptyrpc serve` from its first line, and it starts
its launcher in the usual way. It differs in three ways: its modules are already imported, its
parent is the fork server, and its `cmdline` and `environ` in /proc are those of the fork server.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from ptyrpc.linux.other_process import ProcessHandle

_HERE = Path(__file__).parent
_PYTHON_M_PTYRPC = [sys.executable, "-m", "ptyrpc"]
# Nothing reads these while it is being imported, so each forked server can have its own values.
_OWN_VARIABLES = {"HOME", "PYTEST_CURRENT_TEST"}


def _common_part(env):
    return {name: value for name, value in env.items() if name not in _OWN_VARIABLES}


class ForkServer:
    """A handle on the process that runs `fork_server.py`, which starts when first needed."""

    def __init__(self, env, cache_dir):
        """`env` is the environment of the servers to come, and `cache_dir` an empty directory."""
        self._env = _common_part(env)
        python_path = [str(_HERE / "launcher_site"), *filter(None, [env.get("PYTHONPATH")])]
        self._launcher_env = {
            "PYTHONPATH": os.pathsep.join(python_path),
            "TEST_PARSE_CACHE": str(cache_dir),
        }
        self._lock = threading.Lock()
        self._socket = self._process = None

    def can_start(self, command, env):
        """Whether a fork would behave as this command does, when run with this environment."""
        return command[:3] == _PYTHON_M_PTYRPC and _common_part(env) == self._env

    def start(self, command, cwd, env, stderr):
        """Start a server, with no stdin and with a pipe for its stdout."""
        request = {
            "args": [str(word) for word in command[3:]],
            "cwd": str(cwd),
            "env": env | self._launcher_env,
        }
        read_end, write_end = os.pipe()
        try:
            pid = self._call(request, [write_end, stderr.fileno()])
        finally:
            os.close(write_end)
        return ForkedProcess(self, pid, open(read_end))

    def reap(self, pid):
        """Return the exit status of a server that has ended, in the form of `Popen.returncode`."""
        return self._call({"reap": pid})

    def close(self):
        if self._process:
            self._socket.close()
            self._process.communicate(timeout=60)

    def _launch(self):
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", _HERE / "fork_server.py", str(theirs.fileno())],
                env=self._env | {"HOME": "/nonexistent"},
                stdin=subprocess.DEVNULL,
                # Python sets up `sys.stdout` for the kind of file that it finds at its start.
                # A server's stdout is a pipe, so this must be one too.
                stdout=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )

    def _call(self, request, descriptors=()):
        with self._lock:
            if not self._process:
                self._launch()
            socket.send_fds(self._socket, [json.dumps(request).encode()], descriptors)
            reply = self._socket.recv(100)
        assert reply, "the fork server has died"
        return int(reply)


class ForkedProcess:
    """The part of `subprocess.Popen` that tests use, for a child of the fork server."""

    def __init__(self, fork_server, pid, stdout):
        self.pid, self.stdout, self.returncode = pid, stdout, None
        self._fork_server = fork_server
        self._process = ProcessHandle(pid)

    def poll(self):
        return self._status_within(0)

    def wait(self, timeout=None):
        if self._status_within(timeout) is None:
            raise subprocess.TimeoutExpired("ptyrpc serve", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _status_within(self, timeout):
        if self.returncode is None and self._process.wait(timeout):
            self.returncode = self._fork_server.reap(self.pid)
        return self.returncode
