"""`ptyrpc approve` lists and answers asks, which are calls that wait for approval."""

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.approval_prompt import ApprovalPrompt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import print_json
from ptyrpc.client import AsyncClient, Decision
from ptyrpc.client.descriptions import describe_ask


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
    """Show asks as they come and take your answers, or allow the ask ASK once."""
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
    with target.connect() as client:
        if ask_id:
            name = "REJECT" if reject else "ALWAYS" if always else "ONCE"
            decision = Decision.Value(f"DECISION_{name}")
            stored = client.answer_ask(ask_id, decision, message=message, save=save)
            if as_json:
                print_json({"approval": stored})
            elif stored:
                print(stored.id)
        elif as_json:
            print_json(client.list_asks())
        else:
            for ask in client.list_asks():
                print(*describe_ask(ask), sep="\n")


async def _prompt_for_answers(client: AsyncClient) -> None:
    await ApprovalPrompt(client).run()
