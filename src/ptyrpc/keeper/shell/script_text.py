"""The two forms of a script: the one that the shell reads, and the one that the terminal shows."""

import re
import shlex

_UNUSUAL = re.compile(r"[^\t\n -~]")
# Ways to make an unset variable an error: `set -u`, and `${NAME?}` with or without a colon.
_GUARDS_VARIABLES = re.compile(r"\bset\s[^\n;]{0,80}?-[a-zA-Z]{0,20}u|nounset|\$\{\w{1,200}:?\?")
_SETS_ERREXIT = re.compile(r"\bset\s[^\n;]{0,80}?-[a-zA-Z]{0,20}e|(?i:err_?exit)")
# Where the ERR trap cannot stand in for `set -e`: code that may change the trap, turn off errtrace,
# or run other code that does. Nor does `!` exempt a function's commands from the trap.
# bash uses this pattern too, so it is also a POSIX regular expression.
_DEFEATS_TRAP = re.compile(
    "(^|[^A-Za-z0-9_./-])(ERR|errtrace|source|eval)([^A-Za-z0-9_./-]|$)"
    "|trap [^;]{0,200} err|[+][a-zA-Z]{0,20}E"
    "|(^|[;&|({\n]|then|do|else)[ \t]{0,200}[.!][ \t]"
)
_CHANGES_SYNTAX = re.compile(r"\b(?:alias|extglob)\b")
_ONLY_COMMENTS = re.compile(r"(?>(?:\s++|#.*+)*)")


def for_bash(script: str, options: str) -> bytes:
    """`options` is the shell's `$-`. The script's line numbers stay as they are."""
    is_strict = _may_use_errexit(script, options)
    trap_suffices = "E" in options and not _DEFEATS_TRAP.search(script)
    # After an unset variable, an interactive bash goes on with the next line, where a script would
    # stop. Braces make all lines one command. But bash then parses them all before it runs any, so
    # braces are used only where they matter, and where no line changes how later ones are parsed.
    if (
        ("u" in options or _GUARDS_VARIABLES.search(script))
        and "\n" in script.strip()
        and not _ONLY_COMMENTS.fullmatch(script)
        and not _CHANGES_SYNTAX.search(script)
    ):
        script = f"{{ {script}\n\n}}"
    script = _with_tracing(script, options)
    if is_strict and trap_suffices:  # hooks.bash explains this.
        script = (
            f'__ptyrpc_choose_eval "$?" {_quote(_DEFEATS_TRAP.pattern)} {_quote(script)}; '
            r'"$__ptyrpc_eval" eval "$__ptyrpc_strict_run" && { \builtin true; } 2>/dev/null'
        )
    return script.encode()


def for_zsh(script: str, options: str) -> bytes:
    is_strict = _may_use_errexit(script, options)
    catch = r'__ptyrpc_catch_interrupt "$?" && \builtin true; ' if is_strict else ""
    return (catch + _with_tracing(script, options)).encode()


def _may_use_errexit(script: str, options: str) -> bool:
    return "e" in options or bool(_SETS_ERREXIT.search(script))


def _quote(text: str) -> str:
    """Quote text for bash, on one line."""
    return shlex.quote(text).replace("\n", r"'$'\n''")


def _with_tracing(script: str, options: str) -> str:
    """The hooks have turned tracing off, so that their own commands stay out of the output."""
    return rf"\builtin set -x; {script}" if "x" in options else script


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
