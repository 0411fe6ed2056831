"""`ptyrpc approve` lists and answers asks, which are calls that wait for approval."""

from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient


def approve(
    ask_id: Annotated[
        str | None, typer.Argument(metavar="ASK", help="Answer this ask: allow it once.")
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="Also store an approval.")] = False,
    save: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Store this pattern, not the exact resources."),
    ] = None,
    reject: Annotated[bool, typer.Option("--reject", help="Refuse it.")] = False,
    message: Annotated[str, typer.Option(help="With --reject: what to do instead.")] = "",
    only_list: Annotated[bool, typer.Option("--list", help="Print the pending asks.")] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    node: opt.Node = None,
) -> None:
    """Show asks as they come and take your answers, or answer one by its id."""
    always = always or bool(save)
    if (always and reject) or (message and not reject):
        raise CommandError("give --always or --save, or else --reject with any --message", 2)
    if ask_id and only_list:
        raise CommandError("give an ask's id or --list, not both", 2)
    if (always or reject) and not ask_id:
        raise CommandError("name the ask to answer; `ptyrpc approve --list` shows them", 2)
    target = Target(address, None, node)
    if not (ask_id or only_list or as_json):
        target.run(_prompt_for_answers)
        return
    with target.connect() as client:
        from ptyrpc.cli.format import print_json
        from ptyrpc.client import Decision
        from ptyrpc.client.descriptions import describe_ask

        if ask_id:
            name = "REJECT" if reject else "ALWAYS" if always else "ONCE"
            decision = Decision.Value(f"DECISION_{name}")
            stored = client.answer_ask(ask_id, decision, message=message, save=save or ())
            if as_json:
                print_json({"approval": stored})
            elif stored:
                print(stored.id)
        elif as_json:
            print_json(client.list_asks())
        else:
            for ask in client.list_asks():
                print(*describe_ask(ask), sep="\n")


async def _prompt_for_answers(client: "AsyncClient") -> None:
    from ptyrpc.cli.approval_prompt import ApprovalPrompt

    await ApprovalPrompt(client).run()
