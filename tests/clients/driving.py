"""Calls the server through an SDK in any language, so that all of them meet the same tests.

A driver (see drivers/) takes the client's options as a JSON argument, and lines of JSON:
`{call, method, request}` begins a call, and `{call, action}` aborts it, or tells its loop to
`continue` or `break`. It answers `{call, message | error | done}`; messages are base64 protobuf.
After each event of a stream the driver stays in the loop's body until it is told what to do.
The line `{call, features}` makes the SDK require those features of the server.

The one event of `TakeControl` is the grant. After it, `continue` waits for control to end, and
`break` releases it.

Two more methods have no gRPC method of their own, and answer `{call, value}`: `Feed` takes a
WriteRequest, and `RunToEnd` takes a SpawnRequest with `input` and `maxOutputBytes` beside it.
"""

import base64
import itertools
import json
import os
import subprocess
from collections import defaultdict, deque
from contextlib import contextmanager
from typing import NamedTuple

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from ptyrpc.v1.session_pb2 import Session
from tests.harness import METHODS, ROOT

DRIVERS = ROOT / "tests/clients/drivers"
_CODES = {code.value[0]: code.name for code in grpc.StatusCode}


def environment(**variables):
    """This process's environment plus `variables`, without the user's own PTYRPC_ settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PTYRPC_")}
    return kept | {name: str(value) for name, value in variables.items()}


def run(*command, cwd=None, **variables):
    """Run a program that has to succeed, and return its output."""
    done = subprocess.run(
        command, cwd=cwd, env=environment(**variables), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class SdkError(Exception):
    def __init__(self, code, reason="", message="", metadata=None, aborted=False):
        super().__init__(message)
        self.code, self.reason, self.metadata, self.aborted = (
            _CODES[code],
            reason,
            metadata,
            aborted,
        )


@contextmanager
def fails(code, reason=""):
    with pytest.raises(SdkError) as caught:
        yield caught
    assert (caught.value.code, caught.value.reason) == (code, reason), caught.value


class Completed(NamedTuple):
    exit_code: int
    stdout: bytes
    stderr: bytes
    dropped_bytes: int
    timed_out: bool
    session: Session

    @classmethod
    def from_json(cls, values):
        code, stdout, stderr, dropped, timed_out, session = values
        stdout, stderr, session = (base64.b64decode(x or "") for x in (stdout, stderr, session))
        return cls(code, stdout, stderr, dropped, timed_out, Session.FromString(session))


# Each method that only the SDKs have, with the gRPC method whose request it takes.
_SDK_METHODS = {"RunToEnd": "Spawn", "Feed": "Write"}


def _descriptor(method):
    return METHODS[_SDK_METHODS.get(method, method)]


class Call:
    """A call in progress. Iterate over it if it is a stream, and otherwise call `result()`."""

    def __init__(self, driver, number, method):
        self._driver, self._number, self._in_body = driver, number, False
        self._method, self._type = method, GetMessageClass(_descriptor(method).output_type)

    def result(self):
        reply = self._driver.receive(self._number)
        if "error" in reply:
            raise SdkError(**reply["error"])
        if "value" in reply:
            return reply["value"] if self._method == "Feed" else Completed.from_json(reply["value"])
        return (
            None if "done" in reply else self._type.FromString(base64.b64decode(reply["message"]))
        )

    def __iter__(self):
        return self

    def __next__(self):
        self.proceed()
        if (event := self.result()) is None:
            raise StopIteration
        self._in_body = True
        return event

    def proceed(self):
        """Let the driver leave the loop's body and wait for the stream's next event."""
        if self._in_body:
            self._driver.send(call=self._number, action="continue")
        self._in_body = False

    def leave(self):
        self._driver.send(call=self._number, action="break")
        assert self.result() is None

    def abort(self):
        self._driver.send(call=self._number, action="abort")


class Driver:
    """A driver process with one client. Methods have gRPC names, as in `sdk.Get(id=...)`."""

    def __init__(self, command, options, variables):
        self.process = subprocess.Popen(
            [*command, json.dumps(options, default=str)],
            env=environment(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._numbers, self._replies = itertools.count(), defaultdict(deque)

    def __getattr__(self, method):
        if _descriptor(method).server_streaming:
            return lambda **fields: self.begin(method, **fields)
        return lambda **fields: self.begin(method, **fields).result()

    def begin(self, method, **fields):
        extras = {}
        if "input" in fields:
            extras["input"] = base64.b64encode(fields.pop("input")).decode()
        if "max_output_bytes" in fields:
            extras["maxOutputBytes"] = fields.pop("max_output_bytes")
        request = GetMessageClass(_descriptor(method).input_type)(**fields).SerializeToString()
        number = next(self._numbers)
        self.send(call=number, method=method, request=base64.b64encode(request).decode(), **extras)
        return Call(self, number, method)

    def sh(self, script, **fields):
        return self.Spawn(command="sh", args=["-c", script], **fields).session.id

    def send(self, **order):
        print(json.dumps(order), file=self.process.stdin, flush=True)

    def receive(self, number):
        while not self._replies[number]:
            line = self.process.stdout.readline()
            assert line, "the driver has died"
            reply = json.loads(line)
            self._replies[reply["call"]].append(reply)
        return self._replies[number].popleft()

    def close(self):
        """Close the client, and check that its process then exits by itself."""
        if self.process.returncode is None:
            try:
                self.process.communicate(timeout=30)
                assert self.process.returncode == 0
            finally:
                self.process.kill()

    def crash(self):
        self.process.kill()
        self.process.communicate()
