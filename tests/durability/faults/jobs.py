"""The commands that clients run. Each writes to a ledger file what really happened to it.

There are three kinds, and each starts by printing a burst of numbers. A scribe writes down every
word that it reads, and prints another burst. A counter prints a fixed number of bursts and exits.
A sleeper waits for its timeout.
"""

from dataclasses import dataclass, field
from pathlib import Path

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import seconds

MOST_WORDS = 8
LAST_WORD = "end"

_PROLOGUE = """
exec 2>/dev/null; echo began >>"$0"; stty -echo; n=0
burst() { seq $((n + 1)) $((n + BURST)); n=$((n + BURST)); }
burst
"""
_SCRIPTS = {
    "scribe": f'while read w; do echo $w >>"$0"; [ $w = {LAST_WORD} ] && exit CODE; burst; done',
    "counter": "for i in $(seq ROUNDS); do sleep .1; burst; done; exit CODE",
    "sleeper": "exec sleep 600",
}


@dataclass
class Job:
    name: str
    kind: str
    pipes: bool
    notify: bool
    code: int | None
    burst: int
    # How many bursts follow the first. A scribe's count grows with each word that it is sent.
    rounds: int
    ledger: Path
    id: str = ""
    ended: bool = False
    told_to_end: bool = False
    position: int = 0
    writes: list[dict] = field(default_factory=list)

    @classmethod
    def draw(cls, name, ledgers, random):
        kind = random.choices(list(_SCRIPTS), [5, 4, 1])[0]
        return cls(
            name,
            kind,
            pipes=kind != "scribe" and random.random() < 0.5,
            notify=random.random() < 0.7,
            code=None if kind == "sleeper" else random.randrange(100),
            burst=random.choice([1, 30, 1000, 6000, 20_000]),
            rounds=random.randrange(9) if kind == "counter" else 0,
            ledger=ledgers / name,
        )

    @classmethod
    def flooding(cls, name, ledgers):
        """A scribe with the largest bursts."""
        return cls(
            name, "scribe", False, True, code=0, burst=20_000, rounds=0, ledger=ledgers / name
        )

    def spawn_request(self):
        script = _PROLOGUE + _SCRIPTS[self.kind]
        rounds = self.rounds if self.kind == "counter" else 0
        for word, value in (("BURST", self.burst), ("ROUNDS", rounds), ("CODE", self.code)):
            script = script.replace(word, str(value))
        return {
            "command": "sh",
            "args": ["-c", script, str(self.ledger)],
            "description": self.kind,
            "mode": pb.MODE_PIPES if self.pipes else pb.MODE_PTY,
            "notify_on_exit": self.notify,
            "timeout": seconds(1) if self.code is None else None,
            "request_id": self.name,
        }

    def read_ledger(self):
        """How often the command began, and the words that it read."""
        lines = self.ledger.read_text().split() if self.ledger.exists() else []
        return lines.count("began"), [line for line in lines if line != "began"]
