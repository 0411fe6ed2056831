"""Reading the words of one simple command, within the syntax on which bash and zsh agree.

tree-sitter finds where a command starts, but it is made for highlighting, and splits some words
differently from a shell. These patterns accept only what is understood, and fail on the rest.
"""

import re
import shlex
from typing import NamedTuple

# The limit keeps a loop over many values from repeating a huge name.
NAME = r"[A-Za-z_][A-Za-z0-9_]{0,127}+(?![A-Za-z0-9_])"
# zsh reads a subscript or a modifier after a parameter, and either can evaluate arithmetic. That
# in turn runs any command substitution in a variable's value.
_PARAMETER = rf"""
    \$ (?: {NAME} | [0-9]++ | [?$!@*\#] (?![({{'$]) | \{{ {NAME} (?: :?- [\w./:@%+,-]* )? \}} )
    (?! :[A-Za-z&] | [^\x00-\x7f] | [^\ \n]*\[ )
"""
_PIECE = re.compile(
    rf"""
      (?P<bare> [^\ \t\n'"\\$`;&|<>()]+ )
    | ' (?P<single> [^']* ) '
    | \\ (?P<escaped> [^\n] )
    | " (?P<double> (?> (?: [^"\\$`]++ | \\[^\n] | {_PARAMETER} | \$(?=["\ |)]) )* ) ) "
    | (?P<parameter> {_PARAMETER} )
    """,
    re.VERBOSE | re.ASCII,
)
_DOUBLE_ESCAPE = re.compile(r"""\\([\\$`"])""")
_DOUBLE_LITERAL = re.compile(r"""(?>(?:[^\\$]++|\\.|\$(?=[ |)]|\Z))*)""")
# The shell expands `~`, and zsh expands `=`, at the start of a word or of an entry in a value.
_PATH_EXPANSION = re.compile(r"(?:^|[=:])(?:~|=[^=])")
# This is a valid word, but before a redirection it names a variable to assign.
_DESCRIPTOR_VARIABLE = re.compile(r"\{\w+\}")
_NUMERIC_PARAMETERS = ("$?", "$#", "$$", "$!")

_SEPARATOR = re.compile(r"[ \t](?>(?:[ \t]|\\\n)*)")
_END = re.compile(r"[;|)\n]|&(?!>)|\Z")
_HARMLESS_REDIRECTION = re.compile(
    r"(?:[0-2]?>&[0-2-]|(?:[0-2]?<|[0-2&]?>>?)[ \t]*/dev/null)(?=[ \t;&|)\n]|\Z)"
)
_FILE_REDIRECTION = re.compile(r"(?:[0-9]?<|[0-9&]?>>?)[ \t]*")


class Word(NamedTuple):
    # The word as it is written.
    raw: str
    # The word without its quotes, or None if the shell expands it.
    value: str | None
    # Whether it is sure to remain exactly one word.
    is_single: bool

    @property
    def shown(self) -> str:
        """The word as rules see it: quoted as in a Spawn, or as written if the shell expands it."""
        if self.value is None or self.raw in ("[", "]"):
            return self.raw
        return shlex.quote(self.value)


class SimpleCommand(NamedTuple):
    words: list[Word]
    end: int
    has_redirection: bool
    redirects_to_file: bool


def read_command(script: str, position: int) -> SimpleCommand | None:
    """Read from `position` to the end of the command, or return None if it is not understood."""
    words: list[Word] = []
    has_redirection = redirects_to_file = False
    while True:
        if harmless := _HARMLESS_REDIRECTION.match(script, position):
            has_redirection, end = True, harmless.end()
        else:
            to_file = _FILE_REDIRECTION.match(script, position)
            start = to_file.end() if to_file else position
            if not (word := read_word(script, start)):
                return None
            end = start + len(word.raw)
            if to_file:
                has_redirection = redirects_to_file = True
            else:
                words.append(word)
        separator = _SEPARATOR.match(script, end)
        position = separator.end() if separator else end
        if _END.match(script, position) or (separator and script[position] == "#"):
            return SimpleCommand(words, end, has_redirection, redirects_to_file)
        if not separator:
            return None


def read_word(script: str, start: int = 0) -> Word | None:
    """Read as much of a word as is understood. The caller must check what follows it."""
    values: list[str] = []
    # This is the word with an `x` in place of each quoted piece or parameter.
    unquoted: list[str] = []
    is_literal = is_single = True
    end = start
    while piece := _PIECE.match(script, end):
        kind, end = piece.lastgroup or "", piece.end()
        text = piece[kind]
        if text:
            unquoted.append(text if kind == "bare" else "x")
        if kind == "parameter":
            is_literal = False
            is_single &= text in _NUMERIC_PARAMETERS
        elif kind == "double":
            is_literal &= bool(_DOUBLE_LITERAL.fullmatch(text))
            is_single &= "$@" not in text
            text = _DOUBLE_ESCAPE.sub(r"\1", text)
        values.append(text)
    raw, bare = script[start:end], "".join(unquoted)
    if not raw or not _has_balanced_braces(bare) or _DESCRIPTOR_VARIABLE.fullmatch(raw):
        return None
    if raw not in ("[", "[[", "{}") and any(char in bare for char in "*?[{"):
        is_literal = is_single = False
    if _PATH_EXPANSION.search(bare):
        is_literal = False
    return Word(raw, "".join(values) if is_literal else None, is_single)


def word_from(text: str) -> Word:
    """Make a word of text that tree-sitter takes for one. What is not understood is not literal."""
    word = read_word(text)
    return word if word and word.raw == text else Word(text, None, False)


def _has_balanced_braces(text: str) -> bool:
    """In zsh, a brace with no partner opens or closes a group, even in the middle of a command."""
    depth = 0
    for brace in re.findall(r"[{}]", text):
        depth += 1 if brace == "{" else -1
        if depth < 0:
            return False
    return depth == 0
