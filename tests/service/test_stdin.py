"""A stdin pipe for a command on pipes: feeding it with Write, and closing it."""

import hashlib
import random

import grpc
import pytest

from ptyrpc import limits
from ptyrpc.v1 import session_pb2
from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import error_info, eventually, refused

WITH_STDIN = {"mode": session_pb2.MODE_PIPES, "stdin": True}
BLOCK = bytes(limits.WRITE_BYTES)


def accepts(api, session_id, data):
    try:
        return api.Write(id=session_id, raw_bytes=data).bytes_written == len(data)
    except grpc.RpcError as error:
        if error_info(error).reason != "INPUT_FULL":
            raise
        return False


def test_every_byte_arrives_unchanged_and_then_end_of_file(api):
    data = b"\x03\x04\r\n\x1a\x00" + random.Random(1).randbytes(1_000_000)
    session_id = api.spawn("sha256sum", **WITH_STDIN)
    assert api.Get(id=session_id).session.stdin
    for start in range(0, len(data), limits.WRITE_BYTES):
        piece = data[start : start + limits.WRITE_BYTES]
        eventually(lambda piece=piece: accepts(api, session_id, piece))
    result = api.Write(id=session_id, close_stdin=True, wait={}).result
    assert (result.reason, result.text) == (
        pb.REASON_EXIT,
        f"{hashlib.sha256(data).hexdigest()}  -\n",
    )


def test_a_wait_matches_output_that_repeats_the_input(api):
    session_id = api.spawn("cat", **WITH_STDIN)
    for _ in range(2):
        result = api.type(session_id, "hello\n", pattern="hello")
        assert (result.reason, result.text) == (pb.REASON_MATCH, "hello\n")


def test_queued_input_outlives_the_server_and_a_retry_adds_nothing(serve, tmp_path):
    server = serve()
    api, gate = server.api(), tmp_path / "gate"
    session_id = api.sh(f"until [ -e {gate} ]; do sleep 0.02; done; wc -c", **WITH_STDIN)
    count = 0
    while accepts(api, session_id, BLOCK):
        count += len(BLOCK)
    assert count >= limits.UNREAD_INPUT_BYTES
    closing = {"id": session_id, "close_stdin": True, "request_id": "last"}
    api.Write(**closing)
    api = server.restart().api()
    api.Write(**closing)
    with refused("STDIN_CLOSED", "close_stdin"):
        api.Write(id=session_id, text="more")
    gate.touch()
    assert api.finish(session_id).text == f"{count}\n"


def test_a_repeated_request_id_writes_once(api):
    session_id = api.spawn("cat", **WITH_STDIN)
    for _ in range(2):
        api.Write(id=session_id, text="once\n", close_stdin=True, request_id="same")
    assert api.finish(session_id).text == "once\n"


def test_a_command_that_has_closed_its_stdin_refuses_more(api):
    session_id = api.sh("exec <&-; echo closed; exec sleep 100", **WITH_STDIN)
    api.expect(session_id, "closed")
    with refused("STDIN_CLOSED", "the command has closed"):
        api.Write(id=session_id, text="unread")


def test_a_leftover_reader_gets_end_of_file_when_the_command_exits(api):
    result = api.run("exec 3<&0; (cat <&3; echo ended) &", **WITH_STDIN)
    assert (result.text, result.session.exit.leftovers) == ("ended\n", [])


@pytest.mark.parametrize("field", [{"keys": ["Enter"]}, {"paste": True}], ids=["keys", "paste"])
def test_what_needs_a_terminal_is_refused(api, field):
    with refused("INVALID_FIELD", *field, "terminal"):
        api.Write(id=api.spawn("cat", **WITH_STDIN), text="a", **field)


def test_other_sessions_have_no_stdin_to_close(api):
    with refused("INVALID_FIELD", "close_stdin", "C-d"):
        api.Write(id=api.spawn("cat"), close_stdin=True)
    with refused("NO_TERMINAL", "stdin"):
        api.Write(id=api.spawn("sleep", "100", mode=session_pb2.MODE_PIPES), close_stdin=True)
    with refused("INVALID_FIELD", "stdin", "MODE_PIPES"):
        api.spawn("cat", stdin=True)
