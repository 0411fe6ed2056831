"""Choosing what to check for a script. The server and `ptyrpc policy check` both use this."""

from collections.abc import Sequence
from typing import NamedTuple

from ptyrpc.access.rules import Action, Rule, input_resource, stricter_rule_possible
from ptyrpc.access.scripts.parts import Part, ScriptParts
from ptyrpc.text import quoted


class ScriptChecks(NamedTuple):
    # The resources that must be allowed, by action. No list is empty.
    resources: dict[Action, list[str]]
    # The resources that no `input` rule may deny. They need not be allowed.
    typed: list[str]
    # Why the script is also checked as a whole, as a sentence, or "" if it is not.
    why_whole: str


def checks_for(script: str, parts: ScriptParts, rules: Sequence[Rule] | None) -> ScriptChecks:
    by_action: tuple[tuple[Action, list[Part]], ...] = (
        ("env", parts.assignments),
        ("spawn", parts.commands),
    )
    resources = {
        action: list(dict.fromkeys(part.resource for part in found))
        for action, found in by_action
        if found
    }
    doubts = parts.doubts or _expansion_doubts(by_action, rules)
    if doubts:
        resources["script"] = [script]
    # The lines count too, so that Run is no way around a rule that stops them from being typed.
    texts = [*resources.get("spawn", ()), *resources.get("env", ())]
    texts += filter(None, (line.strip() for line in script.split("\n")))
    typed = [input_resource(text.encode()) for text in dict.fromkeys(texts)]
    return ScriptChecks(resources, typed, f"the script has {'; '.join(doubts)}" if doubts else "")


def _expansion_doubts(
    by_action: Sequence[tuple[Action, list[Part]]], rules: Sequence[Rule] | None
) -> list[str]:
    """A variable or a glob is plain only if its value cannot matter to the rules.

    `git $x` is plain under `git *` alone, but not if a later rule denies `git push *`.
    """
    for action, found in by_action:
        for part in found:
            start = part.known_start
            if start is not None and stricter_rule_possible(rules, action, part.resource, start):
                return [f"an expansion after {quoted(start, 40)} that a stricter rule may match"]
    return []
