"""Matching permission rules. This module does no I/O.

The last rule that matches a resource decides it. Among several resources deny beats ask, and ask
beats allow.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

import re2

Action = Literal[
    "spawn", "input", "env", "external_directory", "kill", "script", "sandbox", "network"
]
Effect = Literal["allow", "ask", "deny"]

ACTIONS: tuple[Action, ...] = get_args(Action)
# These would let a command out of its sandbox, so only a rule or an approver can allow them.
SANDBOX_ACTIONS: tuple[Action, ...] = ("sandbox", "network")

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
_LITERAL_START = re.compile(r"[^*?]+")
_FIRST_WORD = re.compile(r"""\s*((?:'[^']*'|"[^"\\]*"|[^\s'"\\])+)""")
_CONTROL_BYTE = re.compile(r"[\x00-\x1f\x7f]")
# This matches up to the last Ctrl-C or Ctrl-U, which make a shell discard the line so far.
_LINE_RESET = re.compile(r".*\\x(?:03|15)", re.DOTALL)


@dataclass(frozen=True)
class Rule:
    action: str
    resource: str
    effect: Effect
    command: str | None = None
    # Where the rule is in the config, such as `permissions.rules[2]`.
    source: str = field(default="", compare=False)

    def applies(self, action: Action, resource: str, command: str) -> bool:
        if not matches(self.action, action):
            return False
        if self.command is not None and not (
            action == "input" and self._matches(self.command, "spawn", command)
        ):
            return False
        return self._matches(self.resource, action, resource)

    def _matches(self, pattern: str, action: Action, text: str) -> bool:
        if action == "network":
            # Host names ignore letter case, and a pattern with no port stands for every port.
            return matches(pattern.lower(), text) or matches(pattern.lower(), _host(text))
        spellings = _spellings(action, text) if self.effect == "deny" else [text]
        return any(matches(pattern, spelling) for spelling in spellings)


class Ruling(NamedTuple):
    """The effect for one resource, and the rule that gave it. That is None if no rule matched."""

    effect: Effect
    resource: str
    rule: Rule | None


def decide(rules: Sequence[Rule] | None, action: Action, resource: str, command: str) -> Ruling:
    """Decide one resource. `rules` is None if the config has no rules for anyone."""
    for rule in reversed(rules or ()):
        if rule.applies(action, resource, command):
            return Ruling(rule.effect, resource, rule)
    is_open = action == "kill" or (rules is None and action not in SANDBOX_ACTIONS)
    return Ruling("allow" if is_open else "ask", resource, None)


def names_host(rules: Sequence[Rule] | None, destination: str) -> bool:
    """Return whether a rule spells out the host of a `HOST:PORT`, and does not deny it."""
    host = _host(destination)
    naming = [rule for rule in rules or () if host in (p := rule.resource.lower(), _host(p))]
    ruling = decide(naming, "network", destination, "")
    return ruling.rule is not None and ruling.effect != "deny"


def strictest(rulings: Iterable[Ruling]) -> Ruling:
    return max(rulings, key=lambda ruling: _STRICTNESS[ruling.effect])


def explain(ruling: Ruling, action: Action, *, has_rules: bool) -> str:
    if rule := ruling.rule:
        how = (
            ""
            if matches(rule.resource, ruling.resource)
            else ", taking the program by its base name"
        )
        return f'{rule.source} is the last rule that matches{how}: {rule.action} "{rule.resource}"'
    if not has_rules and action not in SANDBOX_ACTIONS:
        return "the config has no rules, so everything is allowed"
    return (
        f"no rule matches, and then {action} is {'allowed' if action == 'kill' else 'asked about'}"
    )


def matches(pattern: str, text: str) -> bool:
    """Match all of `text`. `*` is any text, `?` is one character, and a final ` *` is optional."""
    if pattern in ("*", text):
        return True
    # Most patterns that do not match can be ruled out by their first characters, with no regex.
    if (start := _LITERAL_START.match(pattern.removesuffix(" *"))) and not text.startswith(
        start[0]
    ):
        return False
    return _compile(pattern).fullmatch(text.encode()) is not None


def input_resource(line: bytes) -> str:
    """Return a typed line as rules see it, with control bytes and invalid UTF-8 as `\\xNN`."""
    text = line.decode(errors="backslashreplace")
    return _CONTROL_BYTE.sub(lambda control: f"\\x{ord(control[0]):02x}", text)


def _host(destination: str) -> str:
    return destination.rpartition(":")[0]


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> Any:
    stem = pattern.removesuffix(" *")
    body = "".join({"*": ".*", "?": "."}.get(char) or re2.escape(char) for char in stem)
    return re2.compile(f"(?s){body}{'' if stem == pattern else '(?: .*)?'}".encode())


def _spellings(action: Action, text: str) -> list[str]:
    """Return the forms of a resource that a deny rule is tried on, such as `rm` for `/bin/rm`."""
    if action in ("env", "external_directory", "sandbox"):
        return [text]
    spellings = [text]
    if action == "input" and (reset := _LINE_RESET.match(text)):
        spellings.append(text := text[reset.end() :])
    if (word := _FIRST_WORD.match(text)) and not word[0].isalnum():
        program = shlex.split(word[1])[0].rpartition("/")[2]
        spellings.append(shlex.quote(program) + text[word.end() :])
    return spellings
