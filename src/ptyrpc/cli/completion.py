"""The options that print and install click's script for shell completion."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.text import quoted

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# A completion script sets this variable when it runs `ptyrpc` to ask for completions.
REQUEST_VARIABLE = "_PTYRPC_COMPLETE"

# For each shell: the script's file, and any start-up file with the line that loads the script.
# The paths are under the home directory.
_LOCATIONS = {
    "bash": (".bash_completions/ptyrpc.sh", ".bashrc", "source '{script}'"),
    "zsh": (".zfunc/_ptyrpc", ".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit"),
    "fish": (".config/fish/completions/ptyrpc.fish", "", ""),
    "powershell": (
        ".config/powershell/ptyrpc.ps1",
        ".config/powershell/Microsoft.PowerShell_profile.ps1",
        ". '{script}'",
    ),
}


def script_for(shell: str, root: click.Command) -> str:
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    script = completer(root, {}, "ptyrpc", REQUEST_VARIABLE).source()
    if shell == "zsh":
        # When zsh autoloads click's script, that answers the first Tab but registers its function
        # only on the second, which then completes nothing.
        script += "compdef _ptyrpc_completion ptyrpc\n"
    return script


def supported_shell(name: str) -> str:
    """Return click's name for a shell. If `name` is empty, use the shell that ran this command."""
    if not name:
        import shellingham

        try:
            name = shellingham.detect_shell()[0]
        except shellingham.ShellDetectionFailure:
            raise CommandError(
                "cannot tell which shell this is; add its name, such as `bash`"
            ) from None
    name = "powershell" if name == "pwsh" else name
    if name not in _LOCATIONS:
        raise CommandError(
            f"there is no completion for {quoted(name)}; try {', '.join(_LOCATIONS)}"
        )
    return name


def _show(shell: str, script: str) -> None:
    click.echo(script)


def _install(shell: str, script: str) -> None:
    script_name, startup_name, line = _LOCATIONS[shell]
    script_file, startup_file = Path.home() / script_name, Path.home() / startup_name
    try:
        script_file.parent.mkdir(parents=True, exist_ok=True)
        script_file.write_text(script)
        if startup_name:
            with startup_file.open("a+", errors="surrogateescape") as startup:
                startup.seek(0)
                if (line := line.format(script=script_file)) not in startup.read():
                    startup.write(f"\n{line}\n")
    except OSError as error:
        raise CommandError(f"cannot install completion: {error}") from None
    click.echo(f"{shell} completion installed in {script_file}; it works in each new shell")


def _option(name: str, action: Callable[[str, str], None], help_text: str) -> _Decorator:
    def callback(ctx: click.Context, _: click.Parameter, given: str | None) -> None:
        if given is not None and not ctx.resilient_parsing:
            shell = supported_shell(given)
            action(shell, script_for(shell, ctx.command))
            ctx.exit()

    return click.option(
        name,
        is_flag=False,
        flag_value="",
        metavar="[SHELL]",
        expose_value=False,
        callback=callback,
        help=help_text,
    )


install_option = _option("--install-completion", _install, "Set up completion for your shell.")
show_option = _option("--show-completion", _show, "Print the script that does the completion.")
