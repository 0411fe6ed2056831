"""`ptyrpc policy` shows how the permission rules would decide an action."""

import os
import shlex
from pathlib import Path

import click

from ptyrpc.cli import options as opt
from ptyrpc.errors import StartupError
from ptyrpc.text import quoted, visible


@click.group()
def policy() -> None:
    """Try out permission rules."""


@policy.command("check")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@opt.config_file
@click.option("--principal", metavar="NAME", help="Add this principal's rules.")
@click.option(
    "--action",
    default="spawn",
    metavar="ACTION",
    help="spawn (the default), input, env, external_directory or kill.",
)
@click.option("--command", default="", help="For input: the session's command line.")
def check_policy(
    words: tuple[str, ...],
    config_file: Path | None,
    principal: str | None,
    action: str,
    command: str,
) -> int:
    """Say which rule decides, and why. Exits with 0 for allow, 3 for ask and 4 for deny."""
    from ptyrpc.access.rules import ACTIONS, explain, strictest
    from ptyrpc.config.loading import find_config, load_config

    in_force = load_config(find_config(config_file)).policy()
    checked = next((known for known in ACTIONS if known == action), None)
    if checked is None:
        raise StartupError(f"--action {quoted(action)} is not one of {', '.join(ACTIONS)}")
    if principal and not in_force.named(principal):
        raise StartupError(f"--principal {quoted(principal)} is not in the config")
    rulings = in_force.rulings(principal or "", checked, _resources(checked, list(words)), command)
    if not rulings:
        click.echo("allow: empty input adds to no line, so nothing is checked")
        return 0
    for ruling in rulings:
        click.echo(visible(f"{ruling.effect}: {checked} {ruling.resource}"))
        click.echo(visible(f"  {explain(ruling, checked, has_rules=in_force.has_rules)}"))
    return {"allow": 0, "ask": 3, "deny": 4}[strictest(rulings).effect]


def _resources(action: str, words: list[str]) -> list[str]:
    """Return what the server would check if a call had these words."""
    from ptyrpc.access import resources
    from ptyrpc.protocol.input_line import InputLine

    if action == "input":
        return resources.of_input(InputLine(), os.fsencode(" ".join(words)))
    if action == "external_directory":
        return [resources.of_path(os.path.realpath(os.fsencode(word))) for word in words]
    words = [word.encode(errors="replace").decode() for word in words]
    return words if action == "env" else [shlex.join(words)]
