"""A shell session's commands, and the journal in which its keeper stores them.

The journal has an entry for each start and each end of a command. An entry is two lengths, the
command without its script as JSON, and the script. So a reader can skip the scripts that it does
not need. When a file has all the commands that must be kept, it replaces the previous file.
"""

import os
import struct
import time
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ptyrpc.errors import shortage
from ptyrpc.limits import REMEMBERED_WRITES, SCRIPT_BYTES, WORKDIR_BYTES

_FILE, _PREVIOUS_FILE = "commands", "commands.previous"
_LENGTHS = struct.Struct("<II")
# A repeated Run finds its command here, so a file holds as many as there are receipts.
_COMMANDS_PER_FILE = REMEMBERED_WRITES
# JSON can take six bytes for one, and replacing bytes that are not UTF-8 can take three.
_MAX_HEAD_BYTES, _MAX_SCRIPT_BYTES = 7 * WORKDIR_BYTES, 4 * SCRIPT_BYTES


class CommandEnd(Struct):
    exit_code: int
    position: int
    time_ns: int
    # Where the output after the command starts. None if the session ended with the command.
    next_position: int | None


class ShellCommand(Struct):
    """One command. The proto message of the same name describes the fields."""

    number: int
    script: str
    workdir: str
    start_position: int
    start_time_ns: int
    end: CommandEnd | None = None
    # Whether the shell had started a background job by the command's end.
    may_have_job_notices: bool = False

    def ended(
        self, exit_code: int, workdir: str, position: int, next_position: int | None
    ) -> "ShellCommand":
        end = CommandEnd(exit_code, position, time.time_ns(), next_position)
        return replace(self, workdir=workdir, end=end)

    def is_valid(self) -> bool:
        """Return False if damage has left a number that would not fit in a reply's field."""
        numbers = [self.number, self.start_position, self.start_time_ns]
        if end := self.end:
            numbers += [end.position, end.time_ns, end.next_position or 0]
        fits = all(0 <= number < 2**63 for number in numbers)
        return fits and (end is None or -1 <= end.exit_code < 2**31)


class CommandJournal:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._size = 0
        self._first_number = 1
        self._last_written = (0, "")

    def add(self, command: ShellCommand) -> None:
        """Store a command's start or end. A full disk loses the entry, and the shell goes on."""
        path = f"{self._directory}/{_FILE}"
        head = msgspec.json.encode(replace(command, script=""))
        is_stored = self._last_written == (command.number, command.script)
        script = b"" if is_stored else command.script.encode()
        entry = _LENGTHS.pack(len(head), len(script)) + head + script
        with suppress(OSError):
            if command.number >= self._first_number + _COMMANDS_PER_FILE:
                os.replace(path, f"{self._directory}/{_PREVIOUS_FILE}")
                self._size, self._first_number = 0, command.number
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                if os.pwrite(descriptor, entry, self._size) == len(entry):
                    self._size += len(entry)
                    self._last_written = (command.number, command.script)
                else:
                    os.ftruncate(descriptor, self._size)
            finally:
                os.close(descriptor)


class _Entry(NamedTuple):
    command: ShellCommand
    file: BinaryIO
    script_offset: int
    script_bytes: int


class JournalReader:
    """The commands in a journal, up to any damage. Close it after use."""

    def __init__(self, directory: str) -> None:
        self._files: list[BinaryIO] = []
        self._entries: dict[int, _Entry] = {}
        try:
            # In this order, no command is missed if the keeper starts a new file meanwhile.
            for name in (_FILE, _PREVIOUS_FILE):
                self._read(f"{directory}/{name}")
        except OSError:
            self.close()
            raise

    def commands(self) -> list[ShellCommand]:
        """Return the commands without their scripts, oldest first."""
        return [self._entries[number].command for number in sorted(self._entries)]

    def with_script(self, number: int) -> ShellCommand:
        command, file, offset, size = self._entries[number]
        return replace(
            command, script=os.pread(file.fileno(), size, offset).decode(errors="replace")
        )

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _read(self, path: str) -> None:
        try:
            self._files.append(file := open(path, "rb"))  # noqa: SIM115
            while True:
                head_bytes, script_bytes = _LENGTHS.unpack(file.read(_LENGTHS.size))
                if head_bytes > _MAX_HEAD_BYTES or script_bytes > _MAX_SCRIPT_BYTES:
                    return
                command = msgspec.json.decode(file.read(head_bytes), type=ShellCommand)
                if not command.is_valid():
                    return
                entry = _Entry(command, file, file.tell(), script_bytes)
                if not script_bytes and (start := self._entries.get(command.number)):
                    entry = start._replace(command=command)
                self._entries[command.number] = entry
                file.seek(script_bytes, os.SEEK_CUR)
        except (struct.error, ValueError, msgspec.DecodeError):
            return
        except OSError as error:
            if shortage(error):
                raise
