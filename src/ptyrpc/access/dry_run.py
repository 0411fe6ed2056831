"""Deciding by the rules alone, and saying why, for `ptyrpc policy check`."""

import os
import re
import shlex
from dataclasses import dataclass
from typing import NamedTuple

from ptyrpc import limits
from ptyrpc.access import resources
from ptyrpc.access.principals import Policy
from ptyrpc.access.rules import Action, Effect, explain
from ptyrpc.access.scripts.checking import checks_for
from ptyrpc.access.scripts.parsing import is_short, parse_in_subprocess
from ptyrpc.access.scripts.syntax import find_parts
from ptyrpc.access.scripts.words import read_command
from ptyrpc.errors import StartupError
from ptyrpc.protocol.input_line import InputLine


class Finding(NamedTuple):
    effect: Effect
    action: Action
    resource: str
    reasons: tuple[str, ...]

    def because(self, why_checked: str) -> "Finding":
        return self._replace(reasons=(why_checked, *self.reasons))


@dataclass
class DryRun:
    policy: Policy
    principal: str
    # The command line of the session that input or a script goes to.
    command: str

    def action(self, action: Action, words: list[str]) -> list[Finding]:
        """Decide what the server would check if a call had these words."""
        return self._decide(action, _resources(action, words), self.command)

    def command_line(self, line: str) -> list[Finding]:
        """Decide a line as a Spawn of its words, or as a script if it takes a shell to run it."""
        line = line.strip()
        if not re.search(r"[\s;&|<>]", line):
            return self.action("spawn", [line])
        found = read_command(line, 0)
        if found and found.end == len(line) and not found.has_redirection:
            argv = [word.value for word in found.words if word.value is not None]
            if len(argv) == len(found.words) and "=" not in argv[0]:
                return self.action("spawn", argv)
        return self.script(line)

    def script(self, script: str) -> list[Finding]:
        if len(script.encode()) > limits.SCRIPT_BYTES:
            raise StartupError(f"the script is over the limit of {limits.SCRIPT_BYTES} bytes")
        parts = find_parts(script) if is_short(script) else parse_in_subprocess(script)
        wanted = checks_for(script, parts, self.policy.rules_for(self.principal))
        command = self.command or "bash"
        findings = [
            finding.because(wanted.why_whole) if action == "script" else finding
            for action, texts in wanted.resources.items()
            for finding in self._decide(action, texts, command)
        ]
        typed = self._decide("input", wanted.typed, command)
        return findings + [finding for finding in typed if finding.effect == "deny"]

    def _decide(self, action: Action, texts: list[str], command: str) -> list[Finding]:
        has_rules = self.policy.has_rules
        return [
            Finding(r.effect, action, r.resource, (explain(r, action, has_rules=has_rules),))
            for r in self.policy.rulings(self.principal, action, texts, command)
        ]


def _resources(action: Action, words: list[str]) -> list[str]:
    if action == "input":
        return resources.of_input(InputLine(), os.fsencode(" ".join(words)))
    if action == "external_directory":
        return [resources.of_path(os.path.realpath(os.fsencode(word))) for word in words]
    words = [word.encode(errors="replace").decode() for word in words]
    if action in ("spawn", "kill"):
        return [shlex.join(words)]
    if action == "network":
        return [_destination(word) for word in words]
    return [" ".join(words)] if action == "script" else words


def _destination(word: str) -> str:
    if not re.fullmatch(r".+:[0-9]+", word):
        raise StartupError("--action network takes HOST:PORT, such as pypi.org:443")
    return word.lower()
