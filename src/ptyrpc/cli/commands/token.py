"""`ptyrpc token` makes bearer tokens."""

import json
import secrets
from typing import get_args

import click

from ptyrpc.access.principals import Role, hash_token
from ptyrpc.config.loading import PRINCIPAL_NAME
from ptyrpc.errors import StartupError
from ptyrpc.text import quoted


@click.group()
def token() -> None:
    """Make bearer tokens."""


@token.command("new", short_help="Make a token, and print its entry for the config.")
@click.argument("name", default="agent")
@click.option(
    "--role",
    multiple=True,
    metavar="ROLE",
    help="user (the default), observer, approver, admin or proxy. Repeatable.",
)
def new_token(name: str, role: tuple[str, ...]) -> None:
    """Make a token for the principal NAME, and print it with its entry for the config."""
    roles = role or ["user"]
    if not PRINCIPAL_NAME.fullmatch(name):
        raise StartupError("the name must be 1 to 128 characters, with no control characters")
    if unknown := [given for given in roles if given not in get_args(Role)]:
        raise StartupError(f"--role {quoted(unknown[0])} is not one of {', '.join(get_args(Role))}")
    secret = f"ptyrpc_{secrets.token_urlsafe(32)}"
    # The token goes to stderr, so that the entry alone can be appended to a config file.
    click.echo(f"The token, which is shown only now:\n\n  PTYRPC_TOKEN={secret}\n", err=True)
    click.echo(
        f"\n[[principals]]\nname = {json.dumps(name, ensure_ascii=False)}\n"
        f'token_sha256 = "{hash_token(secret)}"\nroles = {json.dumps(roles)}'
    )
