"""Answering the completion scripts that earlier releases installed.

Those scripts came from typer. They ask with `complete_SHELL` where click's own scripts ask with
`SHELL_complete`, and they pass the words and read the answer in other forms.
"""

import os
import shlex
import sys

import click
from click.shell_completion import ShellComplete, split_arg_string

from ptyrpc.cli.completion import REQUEST_VARIABLE, script_for

_SHELLS = ("bash", "zsh", "fish", "powershell")


def answer_legacy_request(root: click.Command) -> None:
    """If such a script has run this process, answer it and exit."""
    request, _, shell = os.environ[REQUEST_VARIABLE].partition("_")
    shell = "powershell" if shell == "pwsh" else shell
    if shell not in _SHELLS:
        return
    if request == "source":
        print(script_for(shell, root))
        sys.exit()
    completer = ShellComplete(root, {}, "ptyrpc", REQUEST_VARIABLE)
    # These scripts complete file names by themselves, when they are offered nothing.
    offers = {
        item.value: item.help or ""
        for item in completer.get_completions(*_typed_words(shell))
        if item.type == "plain"
    }
    if os.environ.get("_TYPER_COMPLETE_FISH_ACTION") == "is-args":
        sys.exit(not offers)
    print(_answer(shell, offers))
    sys.exit()


def _typed_words(shell: str) -> tuple[list[str], str]:
    """Return the complete arguments, and the word that the cursor is in."""
    if shell == "bash":
        words, index = split_arg_string(os.environ["COMP_WORDS"]), int(os.environ["COMP_CWORD"])
        return words[1:index], "".join(words[index : index + 1])
    line = os.environ.get("_TYPER_COMPLETE_ARGS", "")
    words = split_arg_string(line)[1:]
    if shell == "powershell":
        in_word = bool(os.environ.get("_TYPER_COMPLETE_WORD_TO_COMPLETE"))
    else:
        in_word = not line.endswith(" ")
    return (words[:-1], words[-1]) if words and in_word else (words, "")


def _answer(shell: str, offers: dict[str, str]) -> str:
    """Return the answer for a shell. `offers` has each completion with its description."""
    if shell == "zsh":  # Its script evaluates the answer as shell code.
        pairs = (f"{word.replace(':', chr(92) + ':')}:{about}" for word, about in offers.items())
        described = f"local -a offers; offers=({shlex.join(pairs)}); _describe ptyrpc offers"
        return described if offers else "_files"
    line = {"bash": "{}", "fish": "{}\t{}", "powershell": "{}:::{} "}[shell]
    return "\n".join(line.format(*offer) for offer in offers.items())
