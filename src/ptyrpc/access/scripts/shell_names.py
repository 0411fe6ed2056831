"""The commands and variables to which bash or zsh gives a meaning of its own.

Many builtins run code that is in their arguments: `trap` openly, and `unset 'a[$(rm x)]'` by way
of a subscript. So a builtin is plain only in the forms that are listed here. A test compares these
tables with what the shells themselves list.
"""

import re
from collections.abc import Callable, Sequence

from ptyrpc.access.scripts.words import NAME, Word

# These run the command that follows them.
PREFIXES = frozenset({"-", "builtin", "command", "coproc", "exec", "nocorrect", "noglob", "time"})
DECLARATIONS = frozenset({"declare", "export", "local", "readonly", "typeset"})

_BUILTIN_OR_KEYWORD = re.compile(
    r"""
      [-.:!\[{}] | \[\[ | \]\] | alias | autoload | bg | bind | bindkey | break | builtin | bye
    | caller | case | cd | chdir | command | continue | coproc | declare | dirs | disable | disown
    | comp(?:add|arguments|call|ctl|describe|files|gen|groups|lete|opt|quote|set|tags|try|values)
    | do | done | echo | echot[ci] | elif | else | emulate | enable | end | esac | eval | exec
    | exit | export | false | fc | fg | fi | float | for | foreach | functions? | getln | getopts
    | hash | help | history | if | in | integer | jobs | kill | let | limit | local | log | logout
    | mapfile | nocorrect | noglob | popd | printf? | private | pushd | pushln | pwd | r | read
    | readarray | readonly | rehash | repeat | return | run-help | sched | select | set | setopt
    | shift | shopt | source | suspend | test | then | times? | trap | true | ttyctl | type
    | typeset | ulimit | umask | unalias | unfunction | unhash | unlimit | unset | unsetopt | until
    | vared | wait | whence | where | which | which-command | while | zcompile | zformat | zle
    | zmodload | zparseopts | zregexparse | zstyle
    # `%1` resumes a job, zsh takes more words for assignments than bash does, and the functions
    # of the session's own hooks start with an underscore.
    | [%_].* | .*=.* | (?:)
    """,
    re.VERBOSE | re.DOTALL,
)

# Assigning to one of these runs code, evaluates the value as arithmetic, changes how the shell
# reads commands, or sets another variable, as zsh's `path` sets PATH.
_SPECIAL_VARIABLE = re.compile(
    r"""
      (?:_|BASH|COMP_|HIST|MAIL|PROMPT|READLINE_|TRY_BLOCK_|ZLE_|ZSH_|dis_|zle_|zsh_).*
    | .*_functions | R?PS[0-9] | RPROMPT2? | SPROMPT | ARGC | ARGV0 | BAUD | COLUMNS | DIRSTACKSIZE
    | E?[GU]ID | ENV | ERRNO | FCEDIT | FPATH | FUNCNEST | INPUTRC | KEYBOARD_HACK | KEYTIMEOUT
    | LINENO | LINES | LISTMAX | LOGCHECK | MODULE_PATH | (?:READ)?NULLCMD | OPTIND | PERIOD | PPID
    | POSIXLY_CORRECT | S?RANDOM | REPORT(?:MEMORY|TIME) | SAVEHIST | SECONDS | SHELLOPTS | SHLVL
    | STTY | TMOUT | TMPPREFIX | TTYIDLE | USERNAME | WATCH(?:FMT)? | [gs]?aliases | argv
    | auto_resume | builtins | (?:cd|f|mail|man|module_)?path | commands | dirstack | fignore
    | func(?:filetrace|sourcetrace|stack|trace) | functions(?:_source)? | history(?:words)?
    | job(?:dirs|states|texts) | keymaps | modules | nameddirs | options | parameters | patchars
    | (?:pipe)?status | prompt | psvar | reswords | signals | term(?:cap|info) | user(?:dirs|groups)
    | watch | widgets | histchars
    """,
    re.VERBOSE,
)

_UNARY_TEST = re.compile(r"-[bcdefghknprsuwxzGLNOS]")
_TEXT_COMPARISONS = ("=", "==", "!=", "-ef", "-nt", "-ot")
_NUMBER_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?|\$[?#]")
# zsh evaluates the argument of a numeric conversion as arithmetic, and `%n` assigns to a variable.
_FORMAT = r"(?!-)(?>(?:[^%\\]|\\[\\abefnrtv\"']|\\033|%%|%[-+ #0-9.]*[{}])*)"
_TEXT_FORMAT = re.compile(_FORMAT.format("bcqs"))
_NUMBER_FORMAT = re.compile(_FORMAT.format("bcqsdefgiouxX"))

Arguments = Sequence[Word]


def is_plain_command(name: str, arguments: Arguments) -> bool:
    """Return whether a command can do no more than run the program or builtin that it names."""
    if is_plain := _PLAIN_BUILTINS.get(name):
        return is_plain(arguments)
    return not _BUILTIN_OR_KEYWORD.fullmatch(name)


def is_special_variable(name: str) -> bool:
    return bool(_SPECIAL_VARIABLE.fullmatch(name))


def is_plain_condition(arguments: Arguments) -> bool:
    """Judge the words after `[[`, which splits no word but takes a number for arithmetic."""
    if not arguments or arguments[-1].raw != "]]":
        return False
    operands = arguments[:-1]
    if any(word.raw in _NUMBER_COMPARISONS for word in operands):
        return len(operands) == 3 and _are_numbers(operands[::2])
    return _is_simple_test(operands)


def _is_plain_test(arguments: Arguments) -> bool:
    """No word may be able to turn into `-v`, whose operand can have a subscript."""
    return all(word.is_single for word in arguments) and _is_simple_test(arguments)


def _is_simple_test(arguments: Arguments) -> bool:
    words = [word.raw for word in arguments]
    match words[1:] if words[:1] == ["!"] else words:
        case [_]:
            return True
        case [operator, _]:
            return bool(_UNARY_TEST.fullmatch(operator))
        case [_, operator, _]:
            return operator in _TEXT_COMPARISONS + _NUMBER_COMPARISONS
    return False


def _is_plain_printf(arguments: Arguments) -> bool:
    if not arguments or arguments[0].value is None:
        return False
    allowed = _NUMBER_FORMAT if _are_numbers(arguments[1:]) else _TEXT_FORMAT
    return bool(allowed.fullmatch(arguments[0].value))


def _are_numbers(arguments: Arguments) -> bool:
    return all(_NUMBER.fullmatch(word.raw) for word in arguments)


def _written_as(pattern: str) -> Callable[[Arguments], bool]:
    """Return a test that the arguments, each with a space before it, match a pattern."""
    compiled = re.compile(pattern)
    return lambda arguments: bool(compiled.fullmatch("".join(f" {w.raw}" for w in arguments)))


_PLAIN_BUILTINS: dict[str, Callable[[Arguments], bool]] = {
    **dict.fromkeys((":", "cd", "echo", "false", "kill", "pwd", "true"), lambda _: True),
    **dict.fromkeys(("popd", "pushd", "type", "which"), lambda _: True),
    **dict.fromkeys(("break", "continue", "exit", "return", "shift"), _are_numbers),
    **dict.fromkeys(("bg", "disown", "fg", "wait"), _written_as(r"(?: %?[0-9]+| \$!)*")),
    **dict.fromkeys(("dirs", "jobs", "times"), _written_as(r"(?: -[lprsv]+)*")),
    **dict.fromkeys(("ulimit", "umask"), _written_as(r"(?: -[A-Za-z]+| [0-9]+| unlimited)*")),
    "[": lambda words: bool(words) and words[-1].raw == "]" and _is_plain_test(words[:-1]),
    "command": lambda words: bool(words) and words[0].raw in ("-v", "-V"),
    "printf": _is_plain_printf,
    "read": _written_as(rf"(?: -r)?(?: {NAME})+"),
    "set": _written_as(r"(?: [-+][eux]+| [-+][eux]*o (?:errexit|nounset|pipefail|xtrace))*"),
    "test": _is_plain_test,
    "unset": _written_as(rf"(?: {NAME})+"),
}
