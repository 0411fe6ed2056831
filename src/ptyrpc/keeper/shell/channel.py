"""The side channel between a keeper and its shell. Nothing on the terminal can pass for a report.

The shell inherits four descriptors, and its hooks then mark them to be closed on exec:

3. The script file, which is in memory. It holds the hooks at first, and then each script.
4. A pipe for reports. A report is a series of fields that each end with NUL: `dDIRECTORY`, perhaps
   `sTEXT`, such as a typed command, and last `!KIND STATUS TOKEN`.
5. A pipe for answers. The shell waits until it reads its token there, on a line of its own. It
   prints nothing meanwhile, so the keeper can find the report's exact position in the output.
6. A pipe for answers to bash's subshells, in which some hooks run. After Ctrl-C such a subshell
   may still be reading while the shell goes on, and on one pipe each could take the other's answer.
"""

import os
import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ptyrpc.errors import exhausted
from ptyrpc.keeper.shell.script_text import for_bash, for_zsh
from ptyrpc.keeper.spawn.command import Command, CommandStarter
from ptyrpc.limits import SCRIPT_BYTES, WORKDIR_BYTES
from ptyrpc.protocol.messages import Start

_LAST_FIELD = re.compile(rb"!([a-z-]{1,20}) (-?\d{1,9}) ([\w-]{1,40})")
_FIELD_BYTES = SCRIPT_BYTES + 32
_DAY = 86_400


class Dialect(NamedTuple):
    """How one shell is started, and made to load its hooks."""

    hooks: bytes
    arguments: list[str]
    env: dict[str, str]
    # A line to type first, for a shell that cannot be told through its environment.
    first_line: bytes
    # The line that makes the shell run the script file.
    trigger: bytes
    # What the shell puts before the text of a typed command.
    text_prefix: re.Pattern[bytes]
    # Makes the script file's contents from a script and the shell's options.
    script_file: Callable[[str, str], bytes]


_DIALECTS = {
    "bash": Dialect(
        Path(__file__).with_name("hooks.bash").read_bytes(),
        ["--norc", "--noprofile", "-i"],
        {"PROMPT_COMMAND": ". /dev/fd/3", "HISTFILE": ""},
        b"",
        rb'\builtin eval "$__ptyrpc"&&:',
        re.compile(rb"\A *\d+[ *] "),
        for_bash,
    ),
    "zsh": Dialect(
        Path(__file__).with_name("hooks.zsh").read_bytes(),
        ["-f", "-i", "+Z", "+o", "promptsp", "+o", "promptcr"],
        {"PS1": ""},
        b". /dev/fd/3",
        rb'\builtin eval "$__ptyrpc"',
        re.compile(rb"\A"),
        for_zsh,
    ),
}


class Report(NamedTuple):
    """`kind` is one of these:

    - `typed`: a line that was typed is about to run.
    - `script`: the script file is about to be read. The text is the shell's options, as in `$-`.
    - `end`: a command has ended. After a script the text is `$!`, if any job has been started.
    - `prompt`: the prompt is about to be shown. This ends a command too, if no `end` has.
    - `unhooked-prompt`: the same, but the shell needs one more prompt to put all its hooks back.
    - `blank-line`: a hook is about to print an empty line, which is no command's output.
    """

    kind: str
    status: int
    workdir: str
    text: str
    token: bytes


class Channel:
    def __init__(self, start: Start) -> None:
        self.dialect = _DIALECTS[os.path.basename(start.argv[-1])]
        self._script = os.memfd_create("script")
        self.reports, self._shells_reports = os.pipe()
        self._shells_answers, self._answers = os.pipe()
        self._subshells_answers, self._answers_to_subshells = os.pipe()
        for descriptor in (self.reports, self._answers, self._answers_to_subshells):
            os.set_blocking(descriptor, False)
        self._unfinished = self._workdir = self._text = b""
        self._stamp = 0
        if not self.set_script(self.dialect.hooks):
            raise exhausted("memory")

    def start_shell(self, starter: CommandStarter, start: Start, workdir: int) -> Command:
        argv, env = start.argv + self.dialect.arguments, start.env | self.dialect.env
        pipes = {4: self._shells_reports, 5: self._shells_answers, 6: self._subshells_answers}
        extra = {3: self._script, **pipes}
        command = starter.start(replace(start, argv=argv, env=env), workdir, extra)
        for descriptor in pipes.values():
            os.close(descriptor)
        return command

    def set_script(self, script: bytes) -> bool:
        """Fill the script file. If there is no room, leave it empty and return False.

        To bash, a file that is not empty also looks like new mail.
        """
        os.ftruncate(self._script, 0)
        with suppress(OSError):
            if os.pwrite(self._script, script, 0) == len(script):
                self._stamp = max(self._stamp + 1, int(time.time()) + _DAY)
                os.utime(self._script, (0, self._stamp))
                return True
        os.ftruncate(self._script, 0)
        return False

    def has_report(self) -> bool:
        return bool(select.select([self.reports], [], [], 0)[0])

    def read(self) -> Iterator[Report]:
        """Yield the reports that have arrived. Raise EOFError if there can be no more."""
        try:
            data = os.read(self.reports, 65_536)
        except BlockingIOError:
            return
        if not data:
            raise EOFError
        *fields, rest = (self._unfinished + data).split(b"\0")
        self._unfinished = rest[:_FIELD_BYTES]
        for field in fields:
            if field.startswith(b"d"):
                self._workdir, self._text = field[1:], b""
            elif field.startswith(b"s"):
                self._text = self.dialect.text_prefix.sub(b"", field[1:]).removesuffix(b"\n")
            elif last := _LAST_FIELD.fullmatch(field):
                workdir = self._workdir[:WORKDIR_BYTES].decode(errors="replace")
                text = self._text[:SCRIPT_BYTES].decode(errors="replace")
                yield Report(last[1].decode(), int(last[2]) & 0xFF, workdir, text, last[3])

    def answer(self, report: Report) -> None:
        is_subshell = report.token.startswith(b"subshell")
        with suppress(OSError):  # The shell has gone, or it did not send this report.
            os.write(
                self._answers_to_subshells if is_subshell else self._answers, report.token + b"\n"
            )
