"""The two forms of a script: the one that the shell reads, and the one that the terminal shows."""

import re

_UNUSUAL = re.compile(r"[^\t\n -~]")
# Ways to make an unset variable an error: `set -u`, and `${NAME?}` with or without a colon.
_GUARDS_VARIABLES = re.compile(r"\bset\s[^\n;]{0,80}?-[a-zA-Z]{0,20}u|nounset|\$\{\w{1,200}:?\?")
_CHANGES_SYNTAX = re.compile(r"\b(?:alias|extglob)\b")
_ONLY_COMMENTS = re.compile(r"(?:\s|#.*+)*+")


def for_shell(script: str, options: str, *, resumes_after_errors: bool) -> bytes:
    """`options` is the shell's `$-`. The script's line numbers stay as they are."""
    # After an unset variable, an interactive bash goes on with the next line, where a script would
    # stop. Braces make all lines one command. But bash then parses them all before it runs any, so
    # braces are used only where they matter, and where no line changes how later ones are parsed.
    if (
        resumes_after_errors
        and ("u" in options or _GUARDS_VARIABLES.search(script))
        and "\n" in script.strip()
        and not _ONLY_COMMENTS.fullmatch(script)
        and not _CHANGES_SYNTAX.search(script)
    ):
        script = f"{{ {script}\n\n}}"
    # The hooks have turned tracing off, so that their own commands stay out of the output.
    return (rb"\builtin set -x; " if "x" in options else b"") + script.encode()


def for_terminal(echo: bytes, trigger: bytes, script: str) -> bytes:
    """Return the output since the trigger was typed, with the script where the trigger was."""
    text = _UNUSUAL.sub(_as_text, script.removesuffix("\n")).replace("\n", "\r\n").encode()
    before, found, after = echo.rpartition(trigger)
    if found and b"\n" in after:
        # zsh draws the first character alone, and then goes back over it.
        return before.removesuffix(trigger[:1] + b"\b") + text + after
    # The echo is missing, or is broken up by the edge of the screen or by colours.
    return echo + text + b"\r\n"


def _as_text(character: re.Match[str]) -> str:
    return character[0] if character[0].isprintable() else ascii(character[0])[1:-1]
