"""What is written to the stdin of a command on pipes is checked as input."""

import hashlib
import random

from ptyrpc.v1 import session_pb2
from tests.access.configs import ONCE, asks, permissions
from tests.harness import refused

PIPES = {"mode": session_pb2.MODE_PIPES, "stdin": True}


def test_lines_are_checked_across_writes_and_closing_is_not(serve):
    api = serve(permissions("allow spawn *", "allow input r*", "deny input rm *")).api()
    cat = api.spawn("cat", **PIPES)
    api.Write(id=cat, text="r")
    with refused("BLOCKED", "rm x"):
        api.Write(id=cat, text="m x\n", close_stdin=True)
    call = api.Write.future(id=cat, raw_bytes=b"un\n\x00\xff\n")
    (ask,) = asks(api)
    assert (ask.action, ask.resources) == ("input", ["run", r"\x00\xff"])
    api.AnswerAsk(id=ask.id, decision=ONCE)
    call.result()
    api.Write(id=cat, close_stdin=True)
    assert api.output(cat, position=0)[0] == b"run\n\x00\xff\n"


def test_a_binary_stream_passes_and_does_not_fill_the_audit_log(serve):
    server = serve(permissions("allow * *", "deny input rm -rf *"))
    api = server.api()
    digest, data = api.spawn("sha256sum", **PIPES), random.Random(1).randbytes(1 << 18)
    for start in range(0, len(data), 1 << 16):
        api.Write(id=digest, raw_bytes=data[start : start + (1 << 16)])
    api.Write(id=digest, close_stdin=True)
    assert api.finish(digest).text.startswith(hashlib.sha256(data).hexdigest())
    logged = [entry["resources"] for entry in server.audit() if entry["action"] == "input"]
    assert [resources[-1] for resources in logged] == ["<more>"] * 4
    assert all(len("".join(resources)) < 1100 for resources in logged)
