"""`ptyrpc policy` shows how the permission rules would decide an action."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ptyrpc.cli import options as opt
from ptyrpc.errors import StartupError
from ptyrpc.projects import project_of
from ptyrpc.text import quoted, visible

if TYPE_CHECKING:
    from ptyrpc.access.dry_run import DryRun, Finding

_EXIT_STATUSES = {"allow": 0, "ask": 3, "deny": 4}


@click.group()
def policy() -> None:
    """Try out permission rules."""


@policy.command("check")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@opt.config_file
@click.option("--principal", metavar="NAME", help="Also apply the rules of this principal.")
@click.option(
    "--action",
    default="spawn",
    metavar="ACTION",
    help="spawn (the default), input, env, external_directory, kill, script, sandbox or network.",
)
@opt.flag("--script", help="Check COMMAND as a shell session's script. With -, read it from stdin.")
@click.option(
    "--workdir",
    "-C",
    metavar="DIR",
    shell_complete=opt.complete_directory,
    help="Where the command starts. Default: this directory, or the project with --principal.",
)
@click.option("--command", default="", help="For input and --script: the session's command line.")
def check_policy(
    words: tuple[str, ...],
    config_file: Path | None,
    principal: str | None,
    action: str,
    script: bool,
    workdir: str | None,
    command: str,
) -> int:
    """Show which rule decides, and why. The exit status is 0 for allow, 3 for ask and 4 for deny.

    COMMAND may be several words, or one quoted command line.
    """
    from ptyrpc.access.dry_run import DryRun
    from ptyrpc.access.rules import ACTIONS
    from ptyrpc.config.loading import find_config, load_config

    config = load_config(find_config(config_file))
    in_force = config.policy()
    checked = next((known for known in ACTIONS if known == action), None)
    if checked is None:
        raise StartupError(f"--action {quoted(action)} is not one of {', '.join(ACTIONS)}")
    if principal and not in_force.named(principal):
        raise StartupError(f"--principal {quoted(principal)} is not in the config")
    if checked != "spawn" and (script or workdir):
        raise StartupError(f"--script and --workdir cannot be used with --action {checked}")

    dry_run = DryRun(in_force, principal or "", command)
    findings: list[Finding] = []
    # A script is run by a shell that has already started, so its directory is not checked again.
    if checked == "spawn" and (workdir or not script):
        from_caller = config.server.project_from_caller and not in_force.principals
        project = None if from_caller else config.server.project
        findings += _check_workdir(dry_run, workdir, project, in_project=bool(principal))
    if script:
        text = sys.stdin.buffer.read() if words == ("-",) else os.fsencode(" ".join(words))
        findings += dry_run.script(text.decode(errors="replace"))
    elif checked == "spawn" and len(words) == 1 and not shutil.which(words[0]):
        findings += dry_run.command_line(words[0].encode(errors="replace").decode())
    else:
        findings += dry_run.action(checked, list(words))

    for finding in findings:
        click.echo(visible(f"{finding.effect}: {finding.action} {finding.resource}"))
        for reason in finding.reasons:
            click.echo(visible(f"  {reason}"))
    if not findings:
        why = "empty input adds to no line" if checked == "input" else "this runs no command"
        click.echo(f"allow: {why}, so nothing is checked")
    return max((_EXIT_STATUSES[finding.effect] for finding in findings), default=0)


def _check_workdir(
    dry_run: "DryRun", workdir: str | None, project: Path | None, *, in_project: bool
) -> Iterator["Finding"]:
    """If the config fixes no `project`, it is this directory's, as it is for `ptyrpc run`."""
    try:
        root = project.resolve() if project else project_of(".")
        start = Path(root if in_project else ".", workdir or ".").resolve()
    except OSError as error:
        raise StartupError(f"cannot find the current directory: {error.strerror}") from None
    if not start.is_relative_to(root):
        for finding in dry_run.action("external_directory", [str(start)]):
            yield finding.because(f"the workdir is outside the project, {root}")
