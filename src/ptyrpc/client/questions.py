"""Putting the asks of one call to a person as one question.

The command line and the viewer share this, and it is not part of the SDK's public API.
"""

from collections.abc import Iterable, Sequence

from ptyrpc.client import Ask
from ptyrpc.text import visible


def questions_of(asks: Iterable[Ask]) -> list[list[Ask]]:
    """Group asks by the call that raised them, in the order of each call's first ask."""
    calls: dict[str, list[Ask]] = {}
    for ask in asks:
        # An older server gives no `call_id`, and raises a call's asks one after another.
        calls.setdefault(ask.call_id or ask.id, []).append(ask)
    return list(calls.values())


def describe_question(asks: Sequence[Ask]) -> list[str]:
    """Return lines with everything that an approver needs to judge a call. Nothing is cut short."""
    first = asks[0]
    resources = [(ask.action, resource) for ask in asks for resource in ask.resources]
    context = [
        ("command", "" if ("spawn", first.command) in resources else first.command),
        ("workdir", first.workdir),
        ("purpose", first.description),
        ("labels", ", ".join(f"{name}={value}" for name, value in sorted(first.labels.items()))),
        *(("note", message) for message in dict.fromkeys(ask.message for ask in asks)),
    ]
    lines = [f"{first.id} from {first.principal}, owner {first.owner}"]
    lines += [f"  {name}: {value}" for name, value in resources]
    lines += [f"  {name}: {value}" for name, value in context if value]
    return [visible(line) for line in lines]
