"""Starts real servers in their own processes, and calls them over gRPC without an SDK."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import grpc
import pytest
from google.protobuf import message_factory
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from ptyrpc.addresses import grpc_target
from ptyrpc.errors import Reason
from ptyrpc.v1 import admin_service_pb2, permission_service_pb2, pty_service_pb2, wait_pb2

ROOT = Path(__file__).parent.parent
PTYRPC = [sys.executable, "-m", "ptyrpc"]
SHELL = ["bash", "--norc", "-i"]

METHODS = {
    method.name: method
    for module in (pty_service_pb2, permission_service_pb2, admin_service_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def seconds(count):
    return timedelta(seconds=count)


def need(program):
    """The path of an outside program. Without it the test is skipped, which CI does not allow."""
    path = shutil.which(program, path=ROOT / ".tools/bin") or shutil.which(program)
    return path or pytest.skip(f"{program} is not installed")


def eventually(condition, timeout=20):
    """Call `condition` until it returns a true value, and return that value.

    Use this only for a change that sends no event, such as a process disappearing.
    """
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, "the condition never held"
        # A long wait polls less often, to leave the processor to whatever it is waiting for.
        time.sleep(min(0.01 + waited / 10, 0.1))
    return result


def error_info(error):
    info = error_details_pb2.ErrorInfo()
    assert rpc_status.from_call(error).details[0].Unpack(info)
    return info


@contextmanager
def refused(reason, *words):
    """Expect a gRPC error with this reason and its status code, and these words in its message."""
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    error = caught.value
    info = error_info(error)
    assert (info.domain, info.reason) == ("ptyrpc", reason), error.details()
    assert error.code().name == Reason(reason).code
    for word in words:
        assert str(word) in error.details()


class Method:
    """Calls one method with the request's fields as keywords."""

    def __init__(self, channel, descriptor, metadata):
        self.request_type = message_factory.GetMessageClass(descriptor.input_type)
        make = channel.unary_stream if descriptor.server_streaming else channel.unary_unary
        self._metadata = metadata
        self._call = make(
            f"/{descriptor.containing_service.full_name}/{descriptor.name}",
            self.request_type.SerializeToString,
            message_factory.GetMessageClass(descriptor.output_type).FromString,
        )

    def __call__(self, deadline=100, **fields):
        return self._call(self.request_type(**fields), metadata=self._metadata, timeout=deadline)

    def future(self, deadline=100, **fields):
        request = self.request_type(**fields)
        return self._call.future(request, metadata=self._metadata, timeout=deadline)


class Api:
    """A client that has every RPC under its gRPC name, as in `api.Get(id=...)`.

    The lower-case methods are shorthands for common sequences of calls.
    """

    def __init__(self, channel, owner=None, token=None, metadata=()):
        self.channel, self.owner = channel, owner
        metadata = [*metadata]
        metadata += [("ptyrpc-owner", owner)] if owner else []
        metadata += [("authorization", f"Bearer {token}")] if token else []
        for name, descriptor in METHODS.items():
            setattr(self, name, Method(channel, descriptor, metadata))

    def spawn(self, command, *args, **fields):
        """Start a command, and return its session's id."""
        return self.Spawn(command=command, args=args, description="a test", **fields).session.id

    def sh(self, script, **fields):
        return self.spawn("sh", "-c", script, **fields)

    def prompt(self, command, *args, **fields):
        """Start a command, and return its session's id once it wants input."""
        session_id = self.spawn(command, *args, **fields)
        assert self.wait(session_id, input_wanted=True).reason == wait_pb2.REASON_INPUT_WANTED
        return session_id

    def wait(self, session_id, position=0, **condition):
        return self.Wait(id=session_id, position=position, wait=condition).result

    def expect(self, session_id, pattern, position=0):
        result = self.wait(session_id, position, pattern=pattern)
        assert result.reason == wait_pb2.REASON_MATCH, result
        return result

    def type(self, session_id, text="", keys=(), **condition):
        """Write, then wait for `condition`. By default, wait until the program wants input."""
        wait = condition or {"input_wanted": True}
        return self.Write(id=session_id, text=text, keys=keys, wait=wait).result

    def finish(self, session_id):
        """Wait for the session to end, and return the wait's result."""
        result = self.wait(session_id, timeout=seconds(90))
        assert result.reason == wait_pb2.REASON_EXIT, result
        return result

    def run(self, script, **fields):
        return self.finish(self.sh(script, **fields))

    def lines(self, session_id, **fields):
        return [line.text for line in self.Read(id=session_id, **fields).lines]

    def output(self, session_id, **fields):
        """Watch a session to its end, and return all its output and the exit event."""
        *events, last = self.Watch(id=session_id, **fields)
        return b"".join(event.output.data for event in events), last.exit

    def ids(self, **fields):
        return [session.id for session in self.List(**fields).sessions]


def server_environment(**variables):
    return {**os.environ, "LANG": "C.UTF-8", **variables}


def _whole_lines(path):
    """The lines of a log, without a last one that the server is still writing."""
    return path.read_text().split("\n")[:-1]


class Server:
    """`ptyrpc serve` with a home, project, state directory and socket of its own.

    `args` are added to its command line, `prefix` is a command that runs it, and `env` is added to
    its environment. Under pytest it is started by a fork, to save time (see `tests.forking`),
    unless `fork` is false or it has a command or an environment that a fork cannot give it.
    """

    fork_server = None  # Set by tests/conftest.py. The benchmarks and `make faults` have none.

    def __init__(
        self, config="", *, listen=None, args=(), env=None, state_dir=None, prefix=(), fork=True
    ):
        self.root = Path(tempfile.mkdtemp(prefix="ptyrpc-")).resolve()
        self.project, self.home = self.root / "project", self.root / "home"
        self.project.mkdir()
        self.home.mkdir()
        self.state_dir = state_dir or self.root / "state"
        self.config_file = self.root / "config.toml"
        self.config_file.write_text(config)
        self.log_file = self.root / "log"
        self.address = listen or f"unix:{self.root}/sock"
        self.args, self.prefix = list(args), list(prefix)
        self.env = server_environment(HOME=str(self.home)) | (env or {})
        self.process = None
        self._fork = fork
        self._channels = []

    def command(self):
        where = ["--listen", self.address, "--state-dir", self.state_dir]
        return [*self.prefix, *PTYRPC, "serve", *where, "--config", self.config_file, *self.args]

    def start(self):
        """Start, or start again. A port of 0 is replaced by the one that the server was given."""
        with self.log_file.open("a") as log:
            self.process = self._start_process(log)
        with self.process.stdout as stdout:
            self.banner = [stdout.readline()]
            assert "listening on" in self.banner[0], self.log_file.read_text()
            while "listening on" in self.banner[-1]:
                self.banner.append(stdout.readline())
        self.address = self.banner[0].split(" on ", 1)[1].strip()
        return self

    def _start_process(self, log):
        command, options = self.command(), {"cwd": self.project, "env": self.env, "stderr": log}
        if self._fork and self.fork_server and self.fork_server.can_start(command, self.env):
            return self.fork_server.start(command, **options)
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, **options
        )

    def stop(self, signum=signal.SIGTERM):
        self.process.send_signal(signum)
        return self.process.wait(60)

    def crash(self):
        self.stop(signal.SIGKILL)

    def restart(self):
        self.crash()
        return self.start()

    def channel(self):
        """Open a new connection. A shared one could still be backing off after a restart."""
        options = [("grpc.use_local_subchannel_pool", 1)]
        self._channels.append(grpc.insecure_channel(grpc_target(self.address), options))
        return self._channels[-1]

    def api(self, owner=None, token=None, metadata=()):
        return Api(self.channel(), owner, token, metadata)

    def log(self):
        lines = _whole_lines(self.log_file)
        return [json.loads(line) for line in lines if line.startswith("{")]

    def logged(self, words):
        return [entry for entry in self.log() if words in entry["message"]]

    def audit(self):
        return [json.loads(line) for line in _whole_lines(self.state_dir / "audit.jsonl")]

    def decisions(self):
        """The audit log without its entries for exits, which can come at any moment."""
        return [entry for entry in self.audit() if entry["by"] != "exit"]

    def processes(self, name=None):
        """The server and every live process that stems from it, as {pid: name}.

        They are recognised by their HOME, which stays the same when a process loses its parent.
        """
        found, mark = {}, f"HOME={self.home}".encode()
        # The server is recognised by its pid, since /proc does not show a forked server's HOME.
        own_pid = self.process.pid if self.process and self.process.poll() is None else None
        for pid in _all_pids():
            with suppress(OSError):
                if pid == own_pid or mark in _read_proc(pid, "environ").split(b"\0"):
                    found[pid] = os.fsdecode(_read_proc(pid, "comm")).strip()
        return {pid: comm for pid, comm in found.items() if name in (None, comm)}

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def close(self):
        """Stop, and fail if the server left a process behind or logged an internal error."""
        for channel in self._channels:
            channel.close()
        try:
            if self.process and self.process.poll() is None:
                assert self.stop() == 0
            # Keepers are meant to outlive a crash or `on_stop = "keep"`, so they are no leak.
            for pid in self.processes("ptyrpc-keeper"):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            eventually(lambda: not self.processes())
            log = self.log_file.read_text() if self.log_file.exists() else ""
            assert "Traceback" not in log, log.replace("\\n", "\n")
            assert not [crash.read_text() for crash in self.state_dir.glob("sessions/*/crash.txt")]
        finally:
            for pid in self.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            shutil.rmtree(self.root)


def _all_pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _read_proc(pid, name):
    """Tests poll every process on the machine, so this avoids the overhead of Path."""
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


def _stat_fields(pid):
    """The fields of /proc/PID/stat that follow the name: the state, the parent's pid, and so on."""
    return _read_proc(pid, "stat").rpartition(b") ")[2].split()


def parent_of(pid):
    return int(_stat_fields(pid)[1])


def is_alive(pid):
    try:
        return _stat_fields(pid)[0] != b"Z"
    except OSError:
        return False


def children_of(pids):
    """The children of these processes, zombies included."""
    children = set()
    for pid in _all_pids():
        with suppress(OSError):
            if parent_of(pid) in pids:
                children.add(pid)
    return children
