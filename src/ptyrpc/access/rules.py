"""Matching permission rules. This module does no I/O.

The last rule that matches a resource decides it. Among several resources deny beats ask, and ask
beats allow.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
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
_FIRST_WORD = re.compile(r"""\s*((?:'[^']*'|"[^"\\]*"|[^\s'"\\])+)""")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
# Decoding turns each byte that is not UTF-8 into a surrogate, whose low byte is that byte.
_ESCAPES = {c: f"\\x{c & 0xFF:02x}" for c in (*range(0x20), 0x7F, *range(0xDC80, 0xDD00))}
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

    @cached_property
    def actions(self) -> frozenset[Action]:
        return frozenset(action for action in ACTIONS if matches(self.action, action))

    def applies(self, action: Action, resource: str, command: str) -> bool:
        if action not in self.actions:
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


def stricter_rule_possible(
    rules: Sequence[Rule] | None, action: Action, resource: str, known_start: str
) -> bool:
    """Return whether a resource could get a stricter effect once the shell has expanded it.

    `known_start` is an assignment's `NAME=`, or a command's literal words, after which the shell
    may put any number of words.
    """
    as_written = _STRICTNESS[decide(rules, action, resource, "").effect]
    unknown_rest = known_start + (" " if action == "spawn" else "")
    for rule in reversed(rules or ()):
        if rule.command is not None or action not in rule.actions:
            continue
        pattern = rule.resource
        if _STRICTNESS[rule.effect] > as_written:
            starts = _spellings(action, unknown_rest) if rule.effect == "deny" else [unknown_rest]
            if rule.applies(action, known_start, "") or any(_may_match(pattern, s) for s in starts):
                return True
        # If the final `*` takes in whatever may follow, then no earlier rule counts.
        elif pattern.endswith("*") and all(
            matches(pattern, text) for text in (known_start, f"{unknown_rest}\0")
        ):
            return False
    return rules is not None and as_written < _STRICTNESS["ask"]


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
            if action == "network" or matches(rule.resource, ruling.resource)
            else ", taking the program by its base name"
        )
        return f'{rule.source} is the last rule that matches{how}: {rule.action} "{rule.resource}"'
    if not has_rules and action not in SANDBOX_ACTIONS:
        return "the config has no rules that restrict commands, so everything is allowed"
    return f"no rule matches, so {action} is {'allowed' if action == 'kill' else 'asked about'}"


def matches(pattern: str, text: str) -> bool:
    """Match all of `text`. `*` is any text, `?` is one character, and a final ` *` is optional."""
    if pattern in ("*", text):
        return True
    # Most patterns that do not match can be ruled out by their first characters, with no regex.
    if not text.startswith(_literal_start(pattern)):
        return False
    return _compile(pattern).fullmatch(text.encode()) is not None


def input_resource(line: bytes) -> str:
    """Return a typed line as rules see it, with control bytes and invalid UTF-8 as `\\xNN`."""
    text = line.decode(errors="surrogateescape")
    return text if text.isprintable() else text.translate(_ESCAPES)


def _may_match(pattern: str, start: str) -> bool:
    """Return whether a pattern matches some text that begins with `start`."""
    head, star, _ = pattern.partition("*")
    if not star and len(start) > len(head):
        return False
    return all(wanted in ("?", char) for wanted, char in zip(head, start, strict=False))


def _host(destination: str) -> str:
    return destination.rpartition(":")[0]


@lru_cache(maxsize=4096)
def _literal_start(pattern: str) -> str:
    return re.split(r"[*?]", pattern.removesuffix(" *"), maxsplit=1)[0]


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
        program = _QUOTED.sub(r"\1\2", word[1]).rpartition("/")[2]
        spellings.append(shlex.quote(program) + text[word.end() :])
    return spellings
