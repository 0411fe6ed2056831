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
@opt.flag("--always", help="Also store an approval.")
@click.option(
    "--save", multiple=True, metavar="PATTERN", help="Store this pattern, not the exact resources."
)
@opt.flag("--reject", help="Refuse it.")
@click.option("--message", default="", help="With --reject: what to do instead.")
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
    """Show asks as they come and take your answers, or allow the ask ASK once.

    ASK may also be the id of a call, which stands for all the asks that the call has raised.
    """
    always = always or bool(save)
    if (always and reject) or (message and not reject):
        raise CommandError("give --always or --save, or else --reject with any --message", 2)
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
                "`ptyrpc approve --list` shows those that wait"
            )
        return await answer_question(client, question, decision, message=message, save=save)
    stored = await client.answer_ask(identifier, decision, message=message, save=save)
    call = next((ask.call_id for ask in asks if ask.id == identifier and ask.call_id), None)
    if decision != Decision.DECISION_REJECT and sum(ask.call_id == call for ask in asks) > 1:
        print_diagnostic(f"its call has more asks; `ptyrpc approve {call}` allows them all")
    return [stored] if stored else []


async def _prompt_for_answers(client: AsyncClient) -> None:
    await ApprovalPrompt(client).run()
