"""Faults that get in the way of starting or ending a session, each with a session of its own."""

import fcntl
import signal
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc

from ptyrpc.v1 import session_pb2 as pb
from tests.durability import support
from tests.durability.faults import history as h
from tests.harness import eventually, parent_of, seconds

_STUBBORN = [sys.executable, "-I", "-S", str(Path(__file__).with_name("stubborn.py"))]
# This is shorter than the clients' patience, so that a hang is blamed on the fault that caused it.
_PATIENCE = 40
_TIMEOUT_SECONDS = 2


@contextmanager
def stopped(pid):
    """Stop a process for the block. The server may resume or replace it before that ends."""
    support.send(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        support.send(pid, signal.SIGCONT)


class Ending:
    """Starts one session and ends it under a fault. `play` returns what came of that."""

    def __init__(self, server, fault, random):
        self._server, self._fault, self._random = server, fault, random
        self._api = server.api("stubborn")
        # A Spawn that an earlier fault gave up on may still start, and must not take this lock.
        self._lock_file = server.project / f"{uuid.uuid4()}.lock"
        self._id = None

    def play(self):
        try:
            return getattr(self, f"_{self._fault}")()
        except grpc.RpcError as error:
            return h.Ended(self._fault, "an answer", error.code().name, -1, False, _PATIENCE)
        finally:
            self._lock_file.unlink(missing_ok=True)
            for session_id in self._api.ids():
                self._api.Kill(id=session_id, cleanup=True)
            self._api.channel.close()

    def _stopped_launcher(self):
        with stopped(support.launcher_of(self._server)):
            # This uses up the spare keeper, so that the next Spawn needs the launcher.
            self._api.spawn("true", deadline=_PATIENCE)
            self._start("idle")
            return self._kill()

    def _stopped_keeper(self):
        with stopped(parent_of(self._start("idle"))):
            return self._kill()

    def _stopped_command(self):
        with stopped(self._start("idle")):
            return self._kill()

    def _forker(self):
        return self._start_and_end("forker")

    def _costly_output(self):
        return self._start_and_end("repeats")

    def _costly_screens(self):
        self._start("colours", size={"rows": 1000, "columns": 1000})
        self._api.wait(self._id, idle=seconds(0.2), max_text_bytes=1)
        for screen in [self._api.GetScreen.future(0.2, id=self._id) for _ in range(100)]:
            screen.exception()
        return self._kill()

    def _start_and_end(self, kind):
        if self._random.random() < 0.5:
            self._start(kind)
            time.sleep(self._random.uniform(0, 0.2))
            return self._kill()
        self._start(kind, timeout=seconds(_TIMEOUT_SECONDS))
        wait = {"timeout": seconds(_PATIENCE), "max_text_bytes": 1}
        session = self._api.Wait(_PATIENCE + 10, id=self._id, wait=wait).result.session
        ran = (session.end_time.ToNanoseconds() - session.create_time.ToNanoseconds()) / 1e9
        return self._outcome("TIMEOUT", session, ran - _TIMEOUT_SECONDS)

    def _start(self, kind, **fields):
        """Start a command, and return its pid once it holds the lock or has timed out."""
        self._lock_file.touch()
        argv = [*_STUBBORN, kind, str(self._lock_file)]
        self._id = self._api.spawn(*argv, deadline=_PATIENCE, **fields)

        def session():
            return self._api.Get(id=self._id).session

        eventually(lambda: self._lock_file.read_text() or session().HasField("exit"), _PATIENCE)
        return session().pid

    def _kill(self):
        began = time.monotonic()
        session = self._api.Kill(_PATIENCE, id=self._id).session
        return self._outcome("KILL", session, time.monotonic() - began)

    def _outcome(self, wanted, session, took):
        escaped = not session.exit.survivors
        with self._lock_file.open() as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            escaped = False
        cause = pb.Cause.Name(session.exit.cause).removeprefix("CAUSE_")
        return h.Ended(self._fault, wanted, cause, session.exit.code, escaped, took)
