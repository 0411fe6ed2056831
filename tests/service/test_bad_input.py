"""A value at its limit is accepted. One over it is refused, with the field and the limit named."""

import grpc
import pytest
from google.protobuf.duration_pb2 import Duration

from tests.harness import refused, seconds


def entries(count, value=""):
    return {f"K{number}": value for number in range(count)}


SPAWN = [
    ({"command": ""}, "command", "required"),
    ({"description": " "}, "description", "required"),
    ({"command": "x" * 4097}, "command", 4096),
    ({"command": "a\0"}, "command", "NUL"),
    ({"args": ["ok", "a\0b"]}, "args[1]", "NUL"),
    ({"args": ["é" * 8193]}, "args[0]", 16_384),
    ({"args": [""] * 129}, "args", 128),
    ({"args": ["x" * 16_384] * 4 + ["x"]}, "args", 65_536),
    ({"args": ["x" * 5_000_000]}, "args[0]", 16_384),
    ({"workdir": "/" * 4097}, "workdir", 4096),
    ({"workdir": "/\0"}, "workdir", "NUL"),
    ({"title": "é" * 501}, "title", 500),
    ({"description": "é" * 2001}, "description", 2000),
    ({"env": entries(257)}, "env", 256),
    ({"env": entries(2, "x" * 33_000)}, "env", 65_536),
    ({"env": {"A=B": ""}}, "env", "="),
    ({"env": {"": "x"}}, "env", "empty"),
    ({"env": {"A": "\0"}}, "env", "NUL"),
    ({"labels": entries(33)}, "labels", 32),
    ({"labels": {"k": "x" * 257}}, "labels", 256),
    ({"labels": {"k" * 257: ""}}, "labels", 256),
    ({"size": {"rows": 1001}}, "size.rows", 1000),
    ({"size": {"columns": -1}}, "size.columns", 1000),
    ({"timeout": seconds(0.5)}, "timeout", 2_147_483),
    ({"timeout": seconds(2_147_484)}, "timeout", 2_147_483),
    ({"timeout": seconds(-1)}, "timeout", "negative"),
    ({"timeout": Duration(seconds=2**62)}, "timeout", 2_147_483),
    ({"mode": 7}, "mode", "MODE_PIPES"),
    ({"request_id": "x" * 129}, "request_id", 128),
    ({"wait": {"pattern": "("}}, "wait.pattern", "RE2"),
]
ON_A_SESSION = [
    ("Write", {"text": "é" * 32_769}, "text", 65_536),
    ("Write", {"escaped": r"\u20ac" * 21_846}, "escaped", 65_536),
    ("Write", {"escaped": r"\ud83d"}, "escaped", "surrogate"),
    ("Write", {"text": "a", "raw_bytes": b"b"}, "raw_bytes", "text"),
    ("Write", {"text": "a", "keys": ["Enter"] * 257}, "keys", 256),
    ("Write", {"text": "a", "keys": ["Up", "Entr"]}, "keys[1]", "Entr"),
    ("Write", {"keys": [""]}, "keys[0]", "not a key"),
    ("Write", {"keys": ["C-é"]}, "keys[0]", "not a key"),
    ("Write", {"text": "\x1b[201~", "paste": True}, "text", "paste"),
    ("Write", {"text": "a", "wait": {"timeout": seconds(3601)}}, "wait.timeout", 3600),
    ("Read", {"limit": 2001}, "limit", 2000),
    ("Read", {"offset": -1}, "offset", "0 or more"),
    ("Read", {"context": 101}, "context", 100),
    ("Read", {"pattern": "a" * 501}, "pattern", 500),
    ("Read", {"pattern": r"(a)\1"}, "pattern", "back-references"),
    ("Read", {"pattern": "\x1b[" + "😀" * 490}, "pattern", r"RE2"),
    ("Read", {"pattern": r"\pL{1000}" * 50}, "pattern", "too large"),
    ("Wait", {"position": -1}, "position", "0 or more"),
    ("Wait", {"wait": {"literals": ["a"] * 33}}, "wait.literals", 32),
    ("Wait", {"wait": {"literals": [""]}}, "wait.literals[0]", "empty"),
    ("Wait", {"wait": {"idle": seconds(-1)}}, "wait.idle", "negative"),
    ("Wait", {"wait": {"max_text_bytes": 2**20 + 1}}, "wait.max_text_bytes", 2**20),
    ("Watch", {"notices": True}, "id", "notices"),
    ("Watch", {"id": ""}, "id", "notices"),
    ("Watch", {"position": 1, "from_now": True}, "position", "from_now"),
    ("Get", {"id": ""}, "id", "required"),
    ("Resize", {}, "size", "required"),
    ("Resize", {"size": {"rows": 70_000}}, "size.rows", 1000),
    ("Signal", {"signal": "9"}, "signal", "SIGTERM"),
    ("Signal", {"signal": "_IGN"}, "signal", "SIGTERM"),
]


@pytest.mark.parametrize(("fields", "field", "hint"), SPAWN, ids=[f"{f} {h}" for _, f, h in SPAWN])
def test_a_bad_spawn_is_refused_and_leaves_nothing(api, fields, field, hint):
    with refused("INVALID_FIELD", field, hint):
        api.Spawn(**{"command": "true", "description": "a test", **fields})
    assert (api.ids(), api.GetServerInfo().usage.running_sessions) == ([], 0)


def test_a_bad_request_on_a_session_is_refused_and_does_nothing(api):
    session_id = api.prompt("cat")
    for method, fields, field, hint in ON_A_SESSION:
        with refused("INVALID_FIELD", field, hint) as caught:
            next(getattr(api, method)(**{"id": session_id, **fields}))
        assert caught.value.details().isprintable()
    assert api.type(session_id, "first\n").session.total_bytes == len("first\r\n") * 2


def test_everything_at_its_limit_is_accepted(api):
    reply = api.Spawn(
        command="true",
        args=["\x01" * 512] * 128,
        title="é" * 500,
        description="😀" * 2000,
        env={f"K{number:03}": "x" * 252 for number in range(256)},
        labels={f"{number:0256}": "x" * 256 for number in range(32)},
        size={"rows": 1000, "columns": 1000},
        timeout=seconds(1),
        request_id="x" * 128,
        wait={"pattern": "a" * 500, "literals": ["b" * 2000] * 32, "max_text_bytes": 2**20},
    )
    assert (reply.session.HasField("exit"), reply.session.exit.code) == (True, 0)
    assert len(api.Get(id=api.spawn("true", "é" * 1000)).session.title) == 500


@pytest.mark.parametrize("session_id", ["nonsense", "pty_00000000", "a/b", "\x1b[2J" * 9000])
def test_an_unknown_id_is_not_found(api, session_id):
    with refused("SESSION_NOT_FOUND"):
        api.Get(id=session_id)


def test_bad_metadata_tokens_and_bytes(api, server):
    with refused("INVALID_FIELD", "ptyrpc-owner", 128):
        server.api("x" * 129).List()
    with refused("INVALID_FIELD", "page_token"):
        api.List(page_token="²" * 19)
    with refused("INVALID_FIELD", "statuses"):
        api.List(statuses=[99])
    with refused("INVALID_FIELD", "protobuf"):
        api.channel.unary_unary("/ptyrpc.v1.PtyService/Get")(b"\x0a\x01\xff")
    with pytest.raises(grpc.RpcError) as caught:
        api.channel.unary_unary("/ptyrpc.v1.PtyService/Absent")(b"")
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
