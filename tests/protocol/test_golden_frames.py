"""Today's messages against the bytes that keepers and servers of earlier releases send."""

from pathlib import Path
from typing import get_args

import msgspec
import pytest

from ptyrpc.output.log.format import Extent
from ptyrpc.output.log.timeline import Size
from ptyrpc.output.rendering.budget import RenderedText
from ptyrpc.output.rendering.switches import Span
from ptyrpc.protocol import messages
from ptyrpc.protocol.commands import CommandEnd, ShellCommand
from ptyrpc.protocol.frames import encode_frame, report_reader, request_reader
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.state import Cause, Exit, Screen, State
from ptyrpc.sandbox.confinement import Confinement

CALL = 7
EXTENT, LINE = Extent(1, 2, 3, True), InputLine(b"half", True)
STATE = State(
    24, 80, 100, 99, True, Exit(143, "SIGTERM", Cause.KILL, 1234, EXTENT, ["sleep"], [101], 5)
)
CONFINEMENT = Confinement(write=["/w"], protect=["/w/p"], hide=["/h"], network="rules", processes=9)

# What each golden frame means, by its tag.
MEANINGS = {
    "Start": messages.Start("/d", ["sh"], {"A": "b"}, False, 24, 80, 1.5, 60.0, 1024),
    "ExtendedStart": messages.ExtendedStart(
        "/d", ["sh"], {"A": "b"}, False, 24, 80, 1.5, 60.0, 1024, True, True, CONFINEMENT
    ),
    "Replay": messages.Replay("/d", 1024, EXTENT, 24, 80),
    "Render": messages.Render(
        "/d", 1024, EXTENT, [Size(0, 24, 80)], True, 1, 2, Span(1, 2, True), 100, 1.5
    ),
    "Write": messages.Write(b"ls", [b"\x1b[A"], [b"\x1bOA"], True, b"key", b"digest"),
    "Run": messages.Run("ls", b"key", b"digest"),
    "Probe": messages.Probe(True),
    "Resize": messages.Resize(24, 80),
    "Signal": messages.Signal(2),
    "Show": messages.ShowScreen(),
    "Rest": messages.PauseOutput(0.5),
    "End": messages.End(Cause.KILL),
    "Hello": messages.Hello(1, STATE, EXTENT, LINE, b"ring"),
    "Grew": messages.OutputGrew(EXTENT),
    "Changed": messages.StateChanged(STATE),
    "Written": messages.Written(10, 2, True, LINE),
    "RunStarted": messages.RunStarted(10),
    "Command": messages.CommandChanged(
        ShellCommand(1, "ls", "/w", 10, 1234, CommandEnd(2, 20, 1235, 21)), [99]
    ),
    "Probed": messages.Probed(True, True),
    "Shown": messages.ScreenShown(Screen(24, 80, 10, ["a"], 1, 2, True, b"\x1b[m")),
    "Rendered": messages.Rendered(RenderedText("a", 1, 2, 3), True, 4),
    "Done": messages.Done(),
    "Failed": messages.Failed("NOT_RUNNING", "why", True),
}
# The requests that each version of the protocol added.
REQUESTS_ADDED = {
    1: {"Start", "Replay", "Write", "Probe", "Resize", "Signal", "Show", "End"},
    2: {"Rest"},
    3: {"Render"},
    4: {"ExtendedStart", "Run"},
}

GOLDEN = {
    line.split()[0]: bytes.fromhex(line.split()[1])
    for line in Path(__file__).with_name("golden_frames.txt").read_text().splitlines()
    if not line.startswith("#")
}


def tag_of(message_type):
    return message_type.__struct_config__.tag


def as_an_older_peer_reads_it(value, golden):
    """Drop the fields that the golden frame lacks, since an older peer ignores those."""
    if isinstance(golden, dict):
        return {key: as_an_older_peer_reads_it(value[key], golden[key]) for key in golden}
    if isinstance(golden, list):
        return [as_an_older_peer_reads_it(*pair) for pair in zip(value, golden, strict=True)]
    return value


def test_every_message_has_a_golden_frame():
    tags = {tag_of(kind) for kind in get_args(messages.Request | messages.Report)}
    assert tags == GOLDEN.keys() == MEANINGS.keys()


def test_each_request_has_the_version_that_added_it():
    found = {}
    for kind in get_args(messages.Request):
        found.setdefault(kind.since, set()).add(tag_of(kind))
    assert found == REQUESTS_ADDED
    assert max(REQUESTS_ADDED) == messages.VERSION


@pytest.mark.parametrize("tag", GOLDEN)
def test_a_golden_frame_is_read_however_it_is_split(tag):
    reader = request_reader() if isinstance(MEANINGS[tag], messages.Request) else report_reader()
    read = []
    for byte in GOLDEN[tag] * 2:
        reader.feed(bytes([byte]))
        read += reader
    assert read == [(CALL, MEANINGS[tag])] * 2


@pytest.mark.parametrize("tag", GOLDEN)
def test_an_older_peer_finds_all_that_it_expects_in_todays_frame(tag):
    frame = encode_frame(MEANINGS[tag], CALL)
    assert int.from_bytes(frame[:4], "little") == len(frame) - 4
    golden = msgspec.msgpack.decode(GOLDEN[tag][4:])
    assert as_an_older_peer_reads_it(msgspec.msgpack.decode(frame[4:]), golden) == golden
