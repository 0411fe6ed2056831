"""Walking a script's syntax tree. Run as a program, this reads a script and prints its parts.

The parser is not trusted to agree with the shell. Every character of a plain script belongs to a
simple command that `words` has read, to a listed keyword or operator, to a comment, or to the white
space between those.
"""

import re
import resource
import sys
from collections.abc import Iterator

import msgspec
import tree_sitter
import tree_sitter_bash

from ptyrpc import limits
from ptyrpc.access.scripts.commands import Collector
from ptyrpc.access.scripts.parts import ScriptParts
from ptyrpc.access.scripts.words import Word, read_command, word_from
from ptyrpc.text import quoted

_BASH = tree_sitter.Language(tree_sitter_bash.language())

_STRUCTURES = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "for_statement"),
    *("do_group", "redirected_statement"),
}
_SIMPLE_COMMANDS = {
    *("command", "declaration_command", "unset_command", "test_command"),
    *("variable_assignment", "variable_assignments"),
}
_KEYWORD = r"(?<![^ \t\n;&|()])(?:if|then|elif|else|fi|while|until|do|done|[{}!])(?![^ \t\n;&|)])"
_COMMENT = r"(?<![^ \t\n;])#[^\n]*"
_TOKEN = re.compile(rf"{_KEYWORD}|{_COMMENT}|&&|\|[|&]?|&(?!>)|;(?![;&|])|\((?![()])|\)")
_WHITE_SPACE = re.compile(r"(?>(?:[ \t\n]|(?<=[ \t])\\\n)*)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_DESCRIPTIONS = {
    "command_substitution": "a command substitution",
    "process_substitution": "a process substitution",
    "arithmetic_expansion": "arithmetic",
    "c_style_for_statement": "arithmetic",
    "((": "arithmetic",
    "heredoc_redirect": "a heredoc",
    "herestring_redirect": "a here-string",
    "function_definition": "a function definition",
    "case_statement": "a case statement",
    "array": "an array",
}
# A command's text includes that of the commands within it, so depth multiplies a script's size.
_NESTED_COMMANDS = 8


def find_parts(script: str) -> ScriptParts:
    """Parse a script in this process. See `parsing` for when that is safe."""
    return _Walk(script).run()


class _Walk:
    def __init__(self, script: str) -> None:
        self._script = script
        self._found = Collector()
        # Everything before this position has been accounted for.
        self._position = 0
        # Where the first syntax is that was not understood.
        self._unknown_at: int | None = None

    def run(self) -> ScriptParts:
        if _CONTROL_CHARACTER.search(self._script):
            self._found.doubt("a control character")
        # With one byte for each character, the tree's offsets are indexes into the script.
        root = tree_sitter.Parser(_BASH).parse(self._script.encode("ascii", "replace")).root_node
        if root.has_error:
            self._found.doubt("a syntax error")
        stack = [(root, 0)]
        while stack:
            node, depth = stack.pop()
            if node.end_byte > self._position and not self._visit(node):
                depth += node.type in _SIMPLE_COMMANDS
                if depth < _NESTED_COMMANDS:
                    stack += ((child, depth) for child in reversed(node.children))
        self._advance(len(self._script), len(self._script))
        parts = self._found.result()
        if self._unknown_at is not None and not parts.doubts:
            near = quoted(self._script[self._unknown_at :].lstrip(), 40)
            parts.doubts.append(f"syntax that is not understood, in {near}")
        return parts

    def _visit(self, node: tree_sitter.Node) -> bool:
        """Return True if the node is accounted for, or False if its children must be visited."""
        kind, start = node.type, node.start_byte
        if kind in _SIMPLE_COMMANDS:
            return self._visit_command(node)
        if kind in ("file_redirect", "for"):
            return self._visit_header(node)
        if kind == "redirected_statement" and not node.child_by_field_name("body"):
            self._found.doubt("a redirection with no command")
        if kind in _STRUCTURES:
            return False
        token = _TOKEN.match(self._script, start)
        if kind in _DESCRIPTIONS:
            self._found.doubt(_DESCRIPTIONS[kind])
        elif token and token.end() == node.end_byte and (kind == "comment" or not node.is_named):
            self._advance(start, token.end())
            return True
        self._mark_unknown(start)
        return False

    def _visit_command(self, node: tree_sitter.Node) -> bool:
        command = read_command(self._script, node.start_byte)
        if command:
            self._advance(node.start_byte, command.end)
            if command.redirects_to_file:
                self._found.doubt("a redirection to a file")
            self._found.add_command(command.words, has_redirection=command.has_redirection)
            if command.end >= node.end_byte:
                return True
        else:
            # The script is not plain, but a deny rule should still see what the parser has found.
            self._found.add_command(list(self._words_of(node)), has_redirection=False)
        self._mark_unknown(node.start_byte)
        return False

    def _visit_header(self, node: tree_sitter.Node) -> bool:
        """Read the first line of a `for` loop, or the redirections after a compound command."""
        header = read_command(self._script, node.start_byte)
        is_loop = node.type == "for"
        if header is None or (header.has_redirection if is_loop else header.words):
            self._mark_unknown(node.start_byte)
            return False
        self._advance(node.start_byte, header.end)
        if header.redirects_to_file:
            self._found.doubt("a redirection to a file")
        if is_loop:
            self._found.add_loop(header.words)
        return header.end >= node.end_byte

    def _words_of(self, node: tree_sitter.Node) -> Iterator[Word]:
        for child in [node] if node.type == "variable_assignment" else node.children:
            if not child.type.endswith("_redirect") and child.end_byte > child.start_byte:
                yield word_from(self._script[child.start_byte : child.end_byte])

    def _advance(self, start: int, end: int) -> None:
        """Account for a piece of the script. Only white space may lie between it and the last."""
        follows_on = _WHITE_SPACE.fullmatch(self._script, self._position, start)
        if start < self._position or not follows_on:
            self._mark_unknown(self._position)
        self._position = end

    def _mark_unknown(self, position: int) -> None:
        if self._unknown_at is None:
            self._unknown_at = position


def _main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (limits.PARSE_SECONDS, limits.PARSE_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (limits.PARSE_MEMORY_BYTES, limits.PARSE_MEMORY_BYTES))
    sys.stdout.buffer.write(msgspec.json.encode(find_parts(sys.stdin.buffer.read().decode())))


if __name__ == "__main__":
    _main()
