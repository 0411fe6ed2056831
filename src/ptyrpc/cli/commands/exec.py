"""`ptyrpc exec` runs a command in a shell session."""

import os
import shlex
from itertools import count

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.session_names import find_session
from ptyrpc.cli.terminal.shell_command import run_in_shell
from ptyrpc.cli.terminal.tty import read_whole_stdin, warn_of_piped_input
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import Until


class _ExecCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take options on both sides of the session, but leave a program's own options to it."""
        with_value = {
            name
            for option in self.params
            if isinstance(option, click.Option) and not option.is_flag
            for name in option.opts
        }
        words, positionals = enumerate(args), count(1)
        for index, word in words:
            if word == "--":
                break
            if word in with_value:
                next(words, None)
            elif not word.startswith("-") and next(positionals) == 2:
                # A word with spaces is a whole script, so what follows it is not part of it.
                if len(word.split()) == 1:
                    args = [*args[:index], "--", *args[index:]]
                break
        return super().parse_args(ctx, args)


@click.command("exec", cls=_ExecCommand)
@opt.session()
@click.argument(
    "words", metavar="[SCRIPT | COMMAND...]", nargs=-1, shell_complete=opt.complete_file
)
@waiting(default_limit="no limit", without=["command_done", "control_released"])
@opt.as_json
@opt.target
def exec_in_shell(
    name: str, words: tuple[str, ...], until: Until | None, as_json: bool, target: Target
) -> int:
    """Run a command in a session from `spawn --shell`, print its output, and exit with its status.

    One argument is a script for the shell, as in 'cd src && make'. Several are a program and its
    arguments, which the shell does not expand. With none, the script is read from stdin. If a
    waiting option ends the wait first, the command runs on.
    """
    if words:
        script = words[0] if len(words) == 1 else shlex.join(words)
        warn_of_piped_input("put it in a file, and redirect from that in the script")
    elif os.isatty(0):
        script = ""
    else:
        script = os.fsdecode(read_whole_stdin(limits.SCRIPT_BYTES, "script"))
    if not script:
        raise CommandError("give a script or a command to run, or pipe a script in", 2)
    target, session = find_session(target, name, prefer_running=True)
    return target.run(
        lambda client: run_in_shell(client, session, script, until or Until(), as_json)
    )
