"""`ptyrpc approve` lists and answers asks, which are calls that wait for approval."""

from dataclasses import replace
from functools import partial

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.approval_prompt import ApprovalPrompt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.format import print_json
from ptyrpc.cli.session_table import report_single_node
from ptyrpc.client import Approval, AsyncClient, Decision
from ptyrpc.client.questions import answer_question, describe_question, questions_of
from ptyrpc.names import node_of
from ptyrpc.text import quoted


@click.command()
@click.argument("ask_id", metavar="[ASK]", required=False)
@opt.flag("--always", help="Also store an approval, so that the same action is not asked again.")
@click.option(
    "--save",
    multiple=True,
    metavar="PATTERN",
    help="Like --always, but approve everything that matches this pattern. Repeatable.",
)
@opt.flag("--reject", help="Refuse the call.")
@click.option("--message", default="", help="With --reject: tell the caller what to do instead.")
@opt.flag("--list", "only_list", help="Print the pending asks.")
@opt.as_json
@opt.server_target
def approve(
    ask_id: str | None,
    always: bool,
    save: tuple[str, ...],
    reject: bool,
    message: str,
    only_list: bool,
    as_json: bool,
    target: Target,
) -> None:
    """Answer asks, which are the requests for permission of calls that the rules hold.

    With no ASK, show each ask as it comes and read your answer. With an ask's id, allow it once.

    The id of a call answers all of that call's asks.
    """
    always = always or bool(save)
    if (always and reject) or (message and not reject):
        raise CommandError(
            "--reject cannot go with --always or --save, and --message needs --reject", 2
        )
    if ask_id and only_list:
        raise CommandError("give an ask's id or --list, not both", 2)
    if (always or reject) and not ask_id:
        raise CommandError("name the ask to answer; `ptyrpc approve --list` shows them", 2)
    if not (ask_id or only_list or as_json):
        target.run(_prompt_for_answers)
        return
    if ask_id:
        name = "REJECT" if reject else "ALWAYS" if always else "ONCE"
        answer = partial(_answer, ask_id, Decision.Value(f"DECISION_{name}"), message, save)
        stored = replace(target, node=node_of(ask_id) or target.node).run(answer)
        if as_json and _is_call(ask_id):
            print_json({"approvals": stored})
        elif as_json:
            print_json({"approval": stored[0] if stored else None})
        else:
            for approval in stored:
                print(approval.id)
        return
    with target.connect() as client:
        asks = client.list_asks()
        if as_json:
            print_json(asks)
        else:
            for question in questions_of(asks):
                print(*describe_question(question), sep="\n")
        report_single_node(client.node, target.node)


def _is_call(identifier: str) -> bool:
    return identifier.startswith("call_")


async def _answer(
    identifier: str,
    decision: Decision.ValueType,
    message: str,
    save: tuple[str, ...],
    client: AsyncClient,
) -> list[Approval]:
    """Answer one ask, or all of a call's. An ask's id never answers more than that ask."""
    asks = await client.list_asks()
    if _is_call(identifier):
        if not (question := [ask for ask in asks if ask.call_id == identifier]):
            raise CommandError(
                f"the call {quoted(identifier)} has no pending ask; "
                "`ptyrpc approve --list` shows the pending ones"
            )
        return await answer_question(client, question, decision, message=message, save=save)
    stored = await client.answer_ask(identifier, decision, message=message, save=save)
    call = next((ask.call_id for ask in asks if ask.id == identifier and ask.call_id), None)
    if decision != Decision.DECISION_REJECT and sum(ask.call_id == call for ask in asks) > 1:
        print_diagnostic(f"its call has more asks; `ptyrpc approve {call}` allows them all")
    return [stored] if stored else []


async def _prompt_for_answers(client: AsyncClient) -> None:
    await ApprovalPrompt(client).run()
