"""A short fault run, and proof that each checker notices a broken promise."""

from zlib import crc32

import pytest
from msgspec.structs import replace

from tests.durability.faults import history as h
from tests.durability.faults.checkers import CHECKERS, violations
from tests.durability.faults.run import DECK, DECK_SIZE, run_faults

TOTAL, FIRST = 100_000, 32_768
GAP = h.Piece(10, FIRST, None)


def piece(start, end):
    return h.Piece(start, end, crc32(h.true_output(pipes=False)[start:end]))


def sound_history():
    """A history that breaks no promise.

    Its events have names, so that a case in BREAKAGES can change or drop one. A name whose value
    is None is a place where a case can add an event.
    """
    ended = h.Seen("a", "EXITED", "FINISHED", 3, FIRST, TOTAL)
    return {
        "plan": h.Planned("a", "owner", pipes=False, notify=True, code=3),
        "spawn": h.Spawned("a", "pty_a"),
        "plan b": h.Planned("b", "owner", pipes=False, notify=False, code=0),
        "spawn b": h.Spawned("b", "pty_b"),
        "running": h.Seen("a", "RUNNING", "UNSPECIFIED", 0, 0, 500),
        "write": h.Wrote("a", "word", 500),
        "crash": h.Fault("server", []),
        "respawn": h.Spawned("a", "pty_a"),
        "rewrite": h.Wrote("a", "word", 500),
        "keeper": h.Fault("keeper", [77]),
        "lost": h.Seen("b", "LOST", "LOST", -1, 0, 0, keeper=77),
        "end": ended,
        "finished": h.Finished("a", TOTAL),
        "list": h.Listed("owner", ["pty_a", "pty_b"]),
        "watch": watched(GAP, piece(FIRST, 50_000), piece(50_000, TOTAL)),
        "read": h.ReadLines("a", [(9000, "9000")]),
        "end again": ended,
        "stored": h.Stored("a", TOTAL - FIRST),
        "notified": h.Notified("owner", ["pty_a"]),
        "acknowledge": h.Acknowledged("a"),
        "notified again": h.Notified("owner", []),
        "ledger": h.Ledger("a", 1, ["word"]),
        "reopened": h.Reopened("state.json", "pty_c", "pty_d", ["pty_d"]),
        "ended": h.Ended("forker", "KILL", "KILL", 137, False, 1.0),
        "remains": h.Remains([], [], []),
        "format": h.NewerFormat(2, 1, "it has format 2"),
        "error": None,
    }


def watched(*pieces):
    return h.Watched("a", 10, list(pieces), TOTAL)


# For each checker, the cases that it must catch. A case maps an event's name to a new event, to
# None to drop the event, or to a dict of the fields to change.
BREAKAGES = {
    "sessions_survive": {
        "a session vanishes": {"list": {"ids": ["pty_b"]}},
        "lost with its keeper alive": {"keeper": None},
        "lost to another keeper's death": {"lost": {"keeper": 78}},
        "lost early with no keeper killed": {"keeper": None, "lost": {"keeper": 0}},
        "a wrong exit code": {"plan": {"code": 4}},
        "an end changes": {"end again": {"code": 0}},
        "killed unasked": {"lost": {"status": "KILLED", "cause": "KILL", "code": 143}},
        "timed out with no timeout": {"lost": {"status": "KILLED", "cause": "TIMEOUT"}},
        "output is not recorded": {"finished": {"total_bytes": TOTAL + 1}},
        "a session never ends": {"lost": None},
        "an internal error": {"error": h.Failed("owner", "INTERNAL")},
    },
    "watches_are_exact": {
        "a repeat": {"watch": watched(GAP, piece(FIRST, 50_000), piece(49_999, TOTAL))},
        "a skip": {"watch": watched(piece(FIRST, TOTAL))},
        "a wrong start": {"watch": {"position": 11}},
        "wrong bytes": {"watch": watched(GAP, h.Piece(FIRST, TOTAL, 0))},
        "a needless gap": {"watch": watched(h.Piece(10, TOTAL, None))},
        "an early exit": {"watch": watched(GAP, piece(FIRST, 50_000))},
    },
    "requests_happen_once": {
        "two sessions": {"spawn": {"id": "pty_b"}},
        "two starts": {"ledger": {"starts": 2}},
        "no start": {"ledger": {"starts": 0}},
        "two positions": {"rewrite": {"position": 600}},
        "typed twice": {"ledger": {"words": ["word", "word"]}},
        "never typed": {"ledger": {"words": []}},
        "a stray session": {"list": {"ids": ["pty_a", "pty_b", "pty_x"]}},
    },
    "notices_last_until_acknowledged": {
        "missing": {"notified": {"ids": []}},
        "back again": {"notified again": {"ids": ["pty_a"]}},
        "never owed": {"notified": {"ids": ["pty_a", "pty_b"]}},
        "repeated": {"notified": {"ids": ["pty_a", "pty_a"]}},
    },
    "output_is_bounded_and_never_shifts": {
        "too much kept": {"end": {"first_position": 0}},
        "too little kept": {"running": {"first_position": 1}},
        "too much on disk": {"stored": {"size": TOTAL}},
        "positions go back": {"running": {"first_position": FIRST + 1, "total_bytes": TOTAL}},
        "lines shift": {"read": {"lines": [(1, "9000")]}},
    },
    "damage_is_contained": {
        "a bystander suffers": {"reopened": {"whole": []}},
        "a newer format is opened": {"format": {"status": 0}},
        "the refusal is vague": {"format": {"message": "bad state"}},
    },
    "ending_always_wins": {
        "the keeper is given up": {"ended": {"cause": "LOST", "code": -1}},
        "a call hangs": {"ended": {"cause": "DEADLINE_EXCEEDED"}},
        "a timeout never comes": {"ended": {"wanted": "TIMEOUT", "cause": "UNSPECIFIED"}},
        "the status is unknown": {"ended": {"code": -1}},
        "a process escapes": {"ended": {"escaped": True}},
    },
    "nothing_is_left": {
        field: {"remains": {field: ["one"]}} for field in ("processes", "descriptors", "files")
    },
}


def events_of(named):
    return [event for event in named.values() if event]


def test_a_sound_history_passes_and_every_checker_has_its_breakages():
    assert violations(events_of(sound_history())) == {}
    assert list(BREAKAGES) == [checker.__name__ for checker in CHECKERS]


@pytest.mark.parametrize(
    ("checker", "case"), [(checker, case) for checker in BREAKAGES for case in BREAKAGES[checker]]
)
def test_a_broken_promise_fails_its_own_checker_alone(checker, case):
    history = sound_history()
    for name, change in BREAKAGES[checker][case].items():
        history[name] = replace(history[name], **change) if isinstance(change, dict) else change
    assert list(violations(events_of(history))) == [checker]


@pytest.mark.timeout(300)
def test_a_short_run_with_every_kind_of_fault_keeps_the_promises():
    history = run_faults(DECK_SIZE, seed=1)
    assert violations(history) == {}
    assert {fault.kind for fault in h.of_type(history, h.Fault)} >= set(DECK)
    for kind in (h.Wrote, h.Watched, h.Notified, h.Ledger, h.Reopened, h.Remains, h.NewerFormat):
        assert h.of_type(history, kind)
    assert h.of_type(history, h.Ended)
