"""Turning the words of simple commands into the parts that rules decide."""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from ptyrpc.access.scripts import shell_names
from ptyrpc.access.scripts.parts import Part, ScriptParts
from ptyrpc.access.scripts.words import NAME, Word, word_from
from ptyrpc.text import quoted

_NAME = re.compile(NAME)
_ASSIGNMENT = re.compile(rf"({NAME})(\+?)=(.*)", re.DOTALL)
# A loop over more values than this is checked once, as if its values were unknown.
_LOOP_VALUES = 64
# A person who is asked needs a few reasons, and not all of them.
_DOUBTS = 5


class Collector:
    """Gathers a script's parts and doubts, each once and in the order in which they are found."""

    def __init__(self) -> None:
        self._commands: dict[Part, None] = {}
        self._assignments: dict[Part, None] = {}
        self._doubts: dict[str, None] = {}

    def result(self) -> ScriptParts:
        return ScriptParts(list(self._commands), list(self._assignments), list(self._doubts))

    def doubt(self, what: str) -> None:
        if len(self._doubts) < _DOUBTS:
            self._doubts[what] = None

    def add_command(self, words: Sequence[Word], *, has_redirection: bool) -> None:
        assignments = list(takewhile(lambda word: _ASSIGNMENT.match(word.raw), words))
        for word in assignments:
            self._add_assignment(word.raw)
        if not (words := words[len(assignments) :]):
            if has_redirection:  # zsh runs `cat` or a pager for it.
                self.doubt("a redirection with no command")
            return
        # After an assignment or a redirection, a shell may not recognise a word as its own syntax.
        is_alone = not (assignments or has_redirection)
        if words[0].raw == "[[":
            if assignments or not shell_names.is_plain_condition(words[1:]):
                self.doubt("a [[ ]] test that may evaluate arithmetic")
        elif words[0].value in shell_names.DECLARATIONS:
            self._add_declaration(words, is_plain=is_alone and words[0].raw == "export")
        else:
            self._add_program(words)

    def add_loop(self, words: Sequence[Word]) -> None:
        """Add the assignments that `for NAME in WORDS` makes."""
        header = [word.raw for word in words[:3]]
        if header[::2] != ["for", "in"] or not _NAME.fullmatch(header[1]):
            self.doubt("a loop that is not of the form `for NAME in WORDS`")
        elif len(values := words[3:]) > _LOOP_VALUES:
            self._assign(header[1], Word("...", None, False))
        else:
            for value in values:
                self._assign(header[1], value)

    def _add_program(self, words: Sequence[Word]) -> None:
        self._commands[_command_part(words)] = None
        name, arguments = words[0].value, words[1:]
        if name is None:
            self.doubt(f"a command whose name is not literal, {quoted(words[0].raw, 40)}")
        elif not shell_names.is_plain_command(name, arguments):
            self.doubt(f"a use of {quoted(name, 40)} that may run or redefine other commands")
            # The command behind the prefix is checked too, so that a deny rule stops `exec rm x`.
            if name in shell_names.PREFIXES and (inner := list(dropwhile(_is_prefix, words))):
                self.add_command(inner, has_redirection=False)
        if name in ("read", "unset"):
            value = Word("", "", True) if name == "unset" else Word("...", None, False)
            for word in arguments:
                if _NAME.fullmatch(word.raw):
                    self._assign(word.raw, value)

    def _add_declaration(self, words: Sequence[Word], *, is_plain: bool) -> None:
        for word in words[1:]:
            if _ASSIGNMENT.match(word.raw):
                self._add_assignment(word.raw)
            elif found := _ASSIGNMENT.fullmatch(word.value or ""):
                self._assign(found[1], Word(found[3], None if found[2] else found[3], True))
            elif _NAME.fullmatch(word.value or ""):
                self._assign(word.value or "", Word(f"${word.value}", None, True))
            else:
                is_plain = False
        if not is_plain:
            self.doubt(f"a use of {quoted(words[0].raw, 40)} that may do more than assign")
        # The values are left out, because those of `spawn` are written to the audit log.
        if not is_plain or len(words) == 1:
            options = takewhile(lambda word: word.raw.startswith(("-", "+")), words[1:])
            self._commands[_command_part([words[0], *options])] = None

    def _add_assignment(self, text: str) -> None:
        found = _ASSIGNMENT.fullmatch(text)
        assert found
        name, appends, raw = found.groups()
        if appends:
            self._assign(name, Word(f"${{{name}}}{raw}", None, True))
        else:
            self._assign(name, word_from(raw) if raw else Word("", "", True))

    def _assign(self, name: str, value: Word) -> None:
        if value.value is None:
            self._assignments[Part(f"{name}={value.raw}", f"{name}=")] = None
        else:
            self._assignments[Part(f"{name}={value.value}")] = None
        if shell_names.is_special_variable(name):
            self.doubt(f"an assignment to {name}, which the shell itself acts on")


def _command_part(words: Sequence[Word]) -> Part:
    resource = " ".join(word.shown for word in words)
    known = list(takewhile(lambda word: word.value is not None, words))
    if len(known) == len(words):
        return Part(resource)
    return Part(resource, " ".join(word.shown for word in known))


def _is_prefix(word: Word) -> bool:
    return word.value in shell_names.PREFIXES or word.raw.startswith("-")
