"""Write: every byte arrives, or the write is refused whole."""

import hashlib
import random

import grpc
import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import SHELL, error_info, refused

RAW = "stty raw -echo; "


def hex_dump(api, count, setup=""):
    return api.prompt("sh", "-c", f"{RAW}{setup}head -c{count} | od -An -v -tx1")


def dumped(api, session_id):
    return bytes.fromhex(api.finish(session_id).text)


@pytest.mark.parametrize(
    ("fields", "typed"),
    [
        ({"escaped": r"\x80\\n"}, b"\x80\\n"),
        ({"escaped": r"\n\r\t\u20ac\ud83d\ude00é"}, "\n\r\t€😀é".encode()),
        ({"escaped": r"\d\x4\u12\x5cn" + "\\"}, rb"\d\x4\u12\n" + b"\\"),
        ({"text": r"\n\x03é"}, r"\n\x03é".encode()),
        ({"raw_bytes": bytes(range(256))}, bytes(range(256))),
        ({"text": "a", "keys": ["enter", "TAB", "Escape", "BSpace", "Space"]}, b"a\r\t\x1b\x7f "),
        ({"keys": ["C-c", "Ctrl+C", "c-D", "^a", "C-Space", "C-\\"]}, b"\x03\x03\x04\x01\x00\x1c"),
        ({"keys": ["M-x", "Alt+X", "C-M-a", "q", "Q", "-"]}, b"\x1bx\x1bx\x1b\x01qQ-"),
        ({"keys": ["Up", "End", "F1", "F5", "PageDown"]}, b"\x1b[A\x1b[F\x1bOP\x1b[15~\x1b[6~"),
        ({"keys": ["C-Left", "S-F5", "Shift+Tab", "DC"]}, b"\x1b[1;5D\x1b[15;2~\x1b[Z\x1b[3~"),
        ({"text": "not bracketed", "paste": True}, b"not bracketed"),
    ],
)
def test_input_arrives_as_these_bytes(api, fields, typed):
    session_id = hex_dump(api, len(typed))
    assert api.Write(id=session_id, **fields).bytes_written == len(typed)
    assert dumped(api, session_id) == typed


def test_keys_and_paste_follow_the_programs_modes(api):
    typed = b"\x1b[200~a\nb\x1b[201~\x1bOA"
    session_id = hex_dump(api, len(typed), r"printf '\033[?1h\033[?2004h'; ")
    api.Write(id=session_id, text="a\nb", paste=True, keys=["Up"])
    assert dumped(api, session_id) == typed


def test_a_key_is_not_merged_with_the_text_before_it(api):
    session_id = api.prompt("sh", "-c", f"{RAW}dd bs=100 count=2 2>&1 >/dev/null")
    api.Write(id=session_id, text="hello", keys=["Enter"])
    assert "0+2 records in" in api.finish(session_id).text


def test_a_line_that_the_terminal_would_cut_is_refused(api):
    session_id = api.prompt("sh", "-c", "head -1 | wc -c")
    with refused("LINE_TOO_LONG", 5000, 4095):
        api.Write(id=session_id, text="a" * 5000, keys=["Enter"])
    api.Write(id=session_id, text="a" * 4000)
    with refused("LINE_TOO_LONG", 4096):
        api.Write(id=session_id, text="a" * 96)
    api.Write(id=session_id, text="a" * 95 + "\n")
    assert api.finish(session_id).text.endswith("\n4096\n")


def test_what_the_terminal_discards_does_not_count_towards_a_line(api):
    session_id = api.prompt("sh", "-c", "stty -echo; head -1 | wc -c")
    api.Write(id=session_id, text="a" * 4000 + "\x15" + "b" * 4095 + "\x7f" * 5 + "c" * 5 + "\r")
    assert api.finish(session_id).text == "4096\n"


def test_many_short_lines_pass_through_a_canonical_terminal(api):
    text = "".join(f"{number:099}\n" for number in range(600))
    session_id = api.prompt("sh", "-c", "stty -echo; sha256sum")
    api.Write(id=session_id, text=text, keys=["C-d"])
    assert hashlib.sha256(text.encode()).hexdigest() in api.finish(session_id).text


def test_a_long_line_reaches_a_line_editor_whole(api):
    shell = api.prompt(*SHELL)
    assert "\n60001\n" in api.type(shell, f"echo {'a' * 60_000} | wc -c\n").text


def test_a_long_line_survives_the_terminal_turning_canonical(api):
    shell = api.prompt(*SHELL)
    text = f"head -1 | tr -d '\\n' | wc -c | sed s/^/count=/\n{'a' * 20_000}\n"
    assert api.type(shell, text, pattern=r"count=(\d+)").groups == ["20000"]


def test_a_program_that_never_reads_fills_its_input_and_no_more(api):
    session_id = api.sh("stty raw; echo up; sleep 30")
    api.expect(session_id, "up")
    accepted, reasons = 0, set()
    for _ in range(16):
        try:
            accepted += api.Write(id=session_id, text="a" * 65_536).bytes_written
        except grpc.RpcError as error:
            reasons.add(error_info(error).reason)
    assert (accepted, reasons) == (256 * 1024, {"INPUT_FULL"})
    assert api.Kill(id=session_id).session.status == pb.STATUS_KILLED


def test_queued_input_arrives_whole_and_in_order(api, tmp_path):
    data, gate = random.Random(1).randbytes(200_000), tmp_path / "gate"
    wait = f"echo up; until [ -e {gate} ]; do sleep .01; done"
    session_id = api.sh(f"{RAW}{wait}; head -c {len(data)} | sha256sum")
    api.expect(session_id, "up")
    for start in range(0, len(data), 50_000):
        api.Write(id=session_id, raw_bytes=data[start : start + 50_000])
    gate.touch()
    assert hashlib.sha256(data).hexdigest() in api.finish(session_id).text


def test_position_is_where_the_output_stood(api):
    session_id = api.prompt("sh", "-c", "echo before; cat")
    assert api.Write(id=session_id, text="x").position == len("before\r\n")


def test_signal_reaches_the_foreground_job_and_not_the_shell(api):
    shell = api.prompt(*SHELL)
    job = api.type(shell, "sh -c 'echo run$((1+1)); exec sleep 30'\n", pattern="run2")
    api.Signal(id=shell, signal="term")
    api.expect(shell, "Terminated", job.position)
    pipes = api.spawn("sleep", "30", mode=pb.MODE_PIPES)
    api.Signal(id=pipes, signal="SIGINT")
    assert api.finish(pipes).session.exit.signal == "SIGINT"


def test_resize_tells_the_program(api):
    session_id = api.prompt("sh", "-c", "trap 'stty size' WINCH; read x; read x")
    resized = api.Resize(id=session_id, size={"rows": 11, "columns": 57}).session
    assert (resized.size.rows, resized.size.columns) == (11, 57)
    api.expect(session_id, "^11 57$")
