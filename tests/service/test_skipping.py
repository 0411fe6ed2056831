"""Skipping a flood never changes the screen, whether it is live or replayed."""

import os
import signal
import subprocess
import tempfile
import uuid
from random import Random

import pytest

from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.terminal import plain, screen_tracker
from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.keeper.terminal.replay import replay_screen
from ptyrpc.keeper.terminal.screen_tracker import ScreenTracker
from ptyrpc.limits import KIB
from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.protocol.messages import Replay
from tests.harness import Server, parent_of

# The keeper's emulator may lag by four segments.
SEGMENT_BYTES = 8 * KIB

STATES = [
    *("\x1b)0\x0e", "\x0e", "\x0f", "\x1b(0", "\x1b(B", "\x1b*0\x1bN", "\x1b+0\x1bo"),
    *("\x1b[2;4r", "\x1b[1;3r", "\x1b[3;99r", "\x1b[r", "\x1b[2;3r\x1b[99H", "\x1b[4;5r\x1b[H"),
    *("\x1b[?69h\x1b[3;9s", "\x1b[?69l", "\x1b[?6h", "\x1b[?45h", "\x1b[?1045h", "\x1b[?7l"),
    *("\x1b[4h", "\x1b[20h", "\x1b7", "\x1b8", "\x1b[?1049h", "\x1b[?1049l", "\x1b[?47h"),
    *("\x1b[H", "\x1b[3;7H", "\x1b[2J", "\x1b[3b", "\x1b[3g\x1b[5G\x1bH", "\x1bM", "\x1bc"),
    *("\x1b[44m", "\x1b[1;3;4m", "\x1b[6n", "\x1b[?40h\x1b[?3h", "\x1b[?2026;2027h", '\x1b[1"q'),
    *("\x1b]0;title", "\x1bPq", "\x1b_", "\x1b[", "\x1b[3", "\x1b", "\x07", "\x1b\\", "word"),
    *("\x1b]8;;http://a\x1b\\", "\x1bc\x1b]133;A\x07", "\x1b[" + "0" * 300 + "2H"),
]
WORDS = [
    "q",
    "lqk",
    "word ",
    "漢字",
    "e\u0301",
    "😀",
    "\t",
    "\b\b",
    "\r",
    "x" * 33,
    "\udce6",
    "\x9b",
]
STYLES = [
    *("", "0", "0;1", ";4", "1", "2", "22", "3", "23", "4", "4:3", "24", "7", "27", "9", "53"),
    *("31", "92", "39", "42", "105", "49", "1;34", "39;49;00", "38;5;{}", "48;5;{}", "58;5;{}"),
    *("38;2;{};0;0", "48:2::0:{}:0", "38;5", "38;5;999", "038;5;31", "{}", "0" + ";1" * 40),
    *("38;2;1", "38;2;1;3", "48;5;", "1;", "38;5;1;3", "48;2;1;2;3;9", "38;7;1", "01", "38"),
]
# This shows the state that a screen does not: the saved cursor, the last character, the tab stops,
# the scroll region and the other screen.
PROBES = ["\x1b[2b", "q\tq", "\x1b8q", "\x1b[99B\n\nq", "\x1b[?1049lq"]


def encode(text):
    return text.encode(errors="surrogateescape")


def style(random):
    if random.random() < 0.2:
        parameters = ["38", "48", "58", "5", "2", "1", "3", "", "39", "4:3", "999", "70000", "101"]
        return f"\x1b[{';'.join(random.choices(parameters, k=random.randint(1, 6)))}m"
    return f"\x1b[{random.choice(STYLES).format(random.randrange(256))}m"


def noise(random):
    """Pieces of escape sequences and characters, in any order."""
    pieces = [*["\x1b", "\x1b["] * 4, *"0123;:? ![]P\\()mKHbrshlc78\r\n\x07\x18\x0e\udce6\udc9b漢"]
    return "".join(random.choices(pieces, k=random.choice([0, 0, 40])))


def flood(random):
    """Plain lines, with some styles that are used all the time and some that are used once."""
    usual = [style(random) for _ in range(random.choice([0, 0, 1, 3]))]
    usual += random.sample([*WORDS, "\x1b[K", "\x1b[1K"], random.choice([0, 2, 5, 5]))
    endings = random.choice([["\r\n"]] * 4 + [["\n"], ["\n", "\n", "\r\n"]])
    kinds = [
        "".join(random.choices(usual, k=random.randrange(12) if usual else 0))
        + random.choice(endings)
        for _ in range(30)
    ]
    size = random.choice([12, 40, 90]) * KIB
    lines = random.choices(kinds, k=size * len(kinds) // len(encode("".join(kinds))))
    for _ in range(random.randrange(4)):
        once = random.choice([style(random)] * 3 + ["once", "\x0e", "\x0f"])
        lines.insert(random.randrange(len(lines)), once)
    return encode("".join(lines))


class Comparison:
    """Gives the same output to a keeper's tracker, and to an emulator that is fed every byte."""

    def __init__(self, directory, random):
        self.directory, self.random = directory, random
        self.size = self.random_size()
        self.every_byte = Emulator(*self.size, lambda reply: None)
        self.log = LogWriter(directory, SEGMENT_BYTES, self.size)
        self.loop, self.paused = Loop(), False
        self.tracker = ScreenTracker(
            self.loop, directory, SEGMENT_BYTES, self.size, lambda reply: None, self.set_paused
        )

    def random_size(self):
        return self.random.randint(5, 12), self.random.randint(10, 40)

    def set_paused(self, paused):
        self.paused = paused

    def take_a_turn(self):
        self.loop.after(0, self.loop.stop)
        self.loop.run()
        self.loop._running = True

    def write(self, data):
        self.every_byte.feed(data)
        while data:
            size = self.random.choice([1, 3, 700, SEGMENT_BYTES, SEGMENT_BYTES])
            batch, data = data[:size], data[size:]
            self.log.append(batch, TERMINAL)
            self.tracker.on_output(batch, self.log.extent)
            while self.paused:
                self.take_a_turn()

    def resize(self):
        self.size = self.random_size()
        self.every_byte.resize(*self.size)
        self.log.record_resize(*self.size)
        self.tracker.resize(*self.size)

    def expected(self):
        return self.every_byte.screen(self.log.extent.total_bytes)

    def check_live(self):
        shown = []
        self.tracker.show(lambda draw: shown.append(draw()))
        while not shown:
            self.take_a_turn()
        assert shown == [self.expected()]

    def check_replay(self):
        self.tracker.close()
        job = Replay(self.directory, SEGMENT_BYTES, self.log.extent, *self.size)
        assert replay_screen(job, lambda: True) == self.expected()


def compare(seed):
    random = Random(seed)
    with tempfile.TemporaryDirectory() as directory:
        both = Comparison(directory, random)
        for _ in range(random.randint(1, 3)):
            both.write(encode("".join(random.choices(STATES, k=random.randrange(4)))))
            both.write(encode(noise(random)) + flood(random))
            if random.random() < 0.3:
                both.resize()
            if random.random() < 0.4:
                both.check_live()
        for probe in random.sample(PROBES, random.randrange(3)):
            both.write(encode(probe))
        both.check_replay()


@pytest.mark.parametrize("turn_seconds", [0, 10], ids=["interrupted", "uninterrupted"])
def test_the_screen_is_the_same_as_if_every_byte_were_fed(monkeypatch, turn_seconds):
    # With no time for a last turn, the checkpoint is taken wherever the emulator happens to be.
    monkeypatch.setattr(screen_tracker, "_LAST_TURN_SECONDS", turn_seconds)
    for seed in range(50):
        print("seed", turn_seconds + 100 * seed)  # pytest shows this if the comparison fails.
        compare(turn_seconds + 100 * seed)


def test_a_few_sequences_leave_the_same_pen_as_a_whole_stretch(monkeypatch):
    monkeypatch.setattr(plain, "_WORTH_A_PATTERN_BYTES", 600)
    for seed in range(150):
        random, scanner, log = Random(seed), plain.PlainScanner(), bytearray()
        whole, summed_up = (Emulator(2, 5, lambda reply: None) for _ in range(2))
        usual = [style(random) for _ in range(random.randint(1, 3))] + ["some plain text"]
        for _ in range(5):
            items = random.choices(usual, k=400)
            for _ in range(random.choice([0, 0, 1, 2])):
                items.insert(random.randrange(400), style(random))
            start = len(log)
            log += (stretch := encode("".join(items)))
            assert scanner.is_plain(stretch, len(log))
            pen = scanner.pen_changes(lambda a, b, log=log: bytes(log[a:b]), start, len(log))
            whole.feed(stretch + b"\x1b[2J\x1b[Hx")
            summed_up.feed(pen + b"\x1b[2J\x1b[Hx")
            assert summed_up.screen(0) == whole.screen(0), seed


SMALL = {"rows": 6, "columns": 20}


@pytest.fixture(scope="module")
def small_log():
    """A server that drops old output soon, so that a replay has to rely on its checkpoint."""
    server = Server('[limits]\noutput_bytes = "256KiB"')
    try:
        yield server.start()
    finally:
        server.close()


def test_a_shift_in_before_a_flood_is_not_skipped(api):
    script = r"""stty -echo; printf '\033)0\016q'; read x
        printf '\017'; seq 60000; echo hello; read x"""
    session_id = api.prompt("sh", "-c", script, size=SMALL)
    assert api.GetScreen(id=session_id).lines[0] == "─"
    api.type(session_id, "\n")
    assert api.GetScreen(id=session_id).lines[3:] == ["60000", "hello", ""]


@pytest.mark.parametrize(
    "before",
    [r"\033[1;44m", r"\033[3;5r\033[H", r"\033[2;3r\033[6H", r"\033[?69h\033[2;9s\033[31m"],
    ids=["colours", "above a region", "below a region", "margins"],
)
def test_a_real_flood_leaves_the_screen_that_every_byte_would(small_log, before):
    api = small_log.api(owner=uuid.uuid4().hex)
    script = rf"printf '{before}a long first line\n'; seq 40000; printf '\033[4m'; seq 40000"
    output = subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout
    every_byte = Emulator(*SMALL.values(), lambda reply: None)
    every_byte.feed(output.replace(b"\n", b"\r\n"))
    expected = every_byte.screen(0)
    running = api.prompt("sh", "-c", f"{script}; read x", size=SMALL)
    for session_id in (running, api.run(script, size=SMALL).session.id):
        screen = api.GetScreen(id=session_id)
        assert (screen.lines, screen.ansi) == (expected.lines, expected.ansi)


def test_a_terminal_that_grows_after_a_flood_shows_the_earlier_lines(api):
    session_id = api.prompt("sh", "-c", "seq 300000; read x", size=SMALL)
    api.Resize(id=session_id, size={"rows": 150, "columns": 30})
    live = api.GetScreen(id=session_id)
    assert live.lines == [*map(str, range(299_852, 300_001)), ""]
    api.Kill(id=session_id)
    assert api.GetScreen(id=session_id) == live


def test_a_lost_sessions_screen_goes_on_from_the_whole_state_at_its_checkpoint(api):
    script = r"""stty -echo; printf 'first\0337\033[?1049hother\033[3'; read x
        printf '1m\033[?1049l second'; read x"""
    session_id = api.prompt("sh", "-c", script, size=SMALL)
    api.Resize(id=session_id, size={"rows": 5, "columns": 30})
    api.type(session_id, "\n")
    live = api.GetScreen(id=session_id)
    os.kill(parent_of(api.Get(id=session_id).session.pid), signal.SIGKILL)
    api.finish(session_id)
    assert (live.lines[0], api.GetScreen(id=session_id)) == ("first second", live)
