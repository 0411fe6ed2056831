"""Questions: the asks of one call, which a front end shows together and a person answers once.

This module is not part of the SDK's public API.
"""

from collections.abc import Iterable, Sequence

from ptyrpc.client import Approval, Ask, AsyncClient, Decision, PtyrpcError
from ptyrpc.errors import Reason
from ptyrpc.text import visible

# The pending asks of one call, in the order in which they were raised.
Question = Sequence[Ask]


def question_id(ask: Ask) -> str:
    """Return the id that all the asks of a call share. An older server gives each its own."""
    return ask.call_id or ask.id


def questions_of(asks: Iterable[Ask]) -> list[list[Ask]]:
    """Group asks by the call that raised them, oldest first.

    Pass what `list_asks` returns. A stream of asks may have delivered only part of a question.
    """
    questions: dict[str, list[Ask]] = {}
    for ask in asks:
        questions.setdefault(question_id(ask), []).append(ask)
    return list(questions.values())


def describe_question(question: Question) -> list[str]:
    """Return lines with everything that an approver needs to judge a call. Nothing is cut short."""
    first = question[0]
    lines = [f"{question_id(first)} from {first.principal}, owner {first.owner}"]
    for ask in question:
        for resource in ask.resources:
            head, *rest = resource.split("\n") if ask.action == "script" else [resource]
            # The bar keeps a line of a script from passing for one of the other lines here.
            lines += [f"  {ask.action}: {head}", *(f"        | {line}" for line in rest)]
    shows_command = any(
        ask.action == "spawn" and first.command in ask.resources for ask in question
    )
    facts = [
        ("command", "" if shows_command else first.command),
        ("workdir", first.workdir),
        ("purpose", first.description),
        ("labels", ", ".join(f"{name}={value}" for name, value in sorted(first.labels.items()))),
        *(("note", message) for message in dict.fromkeys(ask.message for ask in question)),
    ]
    lines += [f"  {name}: {value}" for name, value in facts if value]
    return [visible(line) for line in lines]


async def answer_question(
    client: AsyncClient,
    question: Question,
    decision: Decision.ValueType,
    *,
    message: str = "",
    save: Sequence[str] = (),
) -> list[Approval]:
    """Give a question's asks one answer, and return the approvals that this stored.

    A pattern makes sense for only one action. So the patterns in `save` are stored for `spawn`, or
    else for the last ask, and the other asks are allowed once.
    """
    main = next((ask for ask in question if ask.action == "spawn"), question[-1])
    stored = [await client.answer_ask(main.id, decision, message=message, save=save)]
    # One rejection ends the whole call.
    rest = [] if decision == Decision.DECISION_REJECT else [a for a in question if a is not main]
    for ask in rest:
        try:
            stored.append(
                await client.answer_ask(ask.id, Decision.DECISION_ONCE if save else decision)
            )
        except PtyrpcError as error:
            # Another approver may have answered it, or the caller may have hung up.
            if error.reason != Reason.ASK_NOT_FOUND:
                raise
    return [approval for approval in stored if approval]
