"""Parsing wait conditions and patterns, which several requests have."""

from collections.abc import Sequence

from ptyrpc import limits
from ptyrpc.errors import invalid
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.server.requests import fields
from ptyrpc.sessions.waiting import Condition
from ptyrpc.v1.wait_pb2 import WaitCondition


def parse_condition(wait: WaitCondition) -> Condition:
    timeout = fields.seconds_up_to("wait.timeout", wait.timeout, limits.WAIT_SECONDS)
    budget = fields.up_to("wait.max_text_bytes", wait.max_text_bytes, limits.TEXT_BYTES)
    return Condition(
        pattern=parse_pattern("wait.", wait.pattern, wait.literals),
        idle=fields.seconds_up_to("wait.idle", wait.idle, limits.WAIT_SECONDS),
        input_wanted=wait.input_wanted,
        timeout=timeout or limits.DEFAULT_WAIT_SECONDS,
        max_text_bytes=budget or limits.DEFAULT_TEXT_BYTES,
        rendered=wait.rendered,
        command_done=wait.command_done,
        listening=wait.listening,
        control_released=wait.control_released,
    )


def parse_pattern(
    prefix: str, pattern: str, literals: Sequence[str] = (), *, ignore_case: bool = False
) -> Pattern | None:
    """Return None if there is nothing to match. Errors put `prefix` before the field's name."""
    if not pattern and not literals:
        return None
    fields.within_characters(f"{prefix}pattern", pattern, limits.PATTERN_CHARACTERS)
    fields.within_count(f"{prefix}literals", literals, limits.LITERALS)
    for index, literal in enumerate(literals):
        field = f"{prefix}literals[{index}]"
        fields.within_characters(field, literal, limits.LINE_CHARACTERS)
        if not literal or "\n" in literal:
            raise invalid(
                field, "is empty or contains a line break; a literal must match within one line"
            )
    return Pattern(pattern, literals, ignore_case=ignore_case, field=f"{prefix}pattern")
