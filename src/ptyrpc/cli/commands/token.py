"""`ptyrpc token` makes bearer tokens."""

import json
import secrets
from typing import Annotated

import typer

from ptyrpc.errors import StartupError
from ptyrpc.text import quoted

token = typer.Typer(help="Make bearer tokens.", no_args_is_help=True)


@token.command("new")
def new_token(
    name: Annotated[str, typer.Argument(help="The principal's name.")] = "agent",
    role: Annotated[
        list[str] | None,
        typer.Option(help="user (the default), approver, admin or proxy. Repeatable."),
    ] = None,
) -> None:
    """Make a token, and print it with the config entry that holds its hash."""
    from typing import get_args

    from ptyrpc.access.principals import Role, hash_token
    from ptyrpc.config.loading import PRINCIPAL_NAME

    roles = role or ["user"]
    if not PRINCIPAL_NAME.fullmatch(name):
        raise StartupError("the name must be 1 to 128 characters, none of them a control")
    if unknown := [given for given in roles if given not in get_args(Role)]:
        raise StartupError(f"--role {quoted(unknown[0])} is not one of {', '.join(get_args(Role))}")
    secret = f"ptyrpc_{secrets.token_urlsafe(32)}"
    # The token goes to stderr, so that the entry alone can be appended to a config file.
    typer.echo(f"The token, which is shown only now:\n\n  PTYRPC_TOKEN={secret}\n", err=True)
    typer.echo(
        f"\n[[principals]]\nname = {json.dumps(name, ensure_ascii=False)}\n"
        f'token_sha256 = "{hash_token(secret)}"\nroles = {json.dumps(roles)}'
    )
