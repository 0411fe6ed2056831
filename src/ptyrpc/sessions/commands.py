"""What the server knows of a shell session's commands."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import closing

from ptyrpc.limits import LISTED_COMMANDS, PAYLOAD_BYTES
from ptyrpc.protocol.commands import JournalReader, ShellCommand
from ptyrpc.protocol.messages import CommandChanged

# Waits are nearly always about one of the latest commands, so those are kept in memory.
_RECENT = 4
# More than a command's numbers, times and framing take in a reply.
_OVERHEAD_BYTES = 128


class CommandHistory:
    """The latest commands come from the keeper's reports, and the others from its journal."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        # These are consecutive, and the last is the session's latest command.
        self._recent: deque[ShellCommand] = deque(maxlen=_RECENT)
        self._is_current = False
        # The inodes of the sockets that were already open when the latest command began.
        self.old_sockets: frozenset[int] = frozenset()
        # This grows whenever a command starts or ends.
        self.changes = 0

    @property
    def latest(self) -> ShellCommand | None:
        """The latest command that the keeper has reported to this server."""
        return self._recent[-1] if self._recent else None

    def on_hello(self, latest: CommandChanged | None) -> None:
        self._is_current = True
        if latest:
            self.update(latest)

    def on_keeper_lost(self) -> None:
        """Note that the keeper has gone without reporting the exit, and perhaps other things."""
        self._is_current = False
        self.changes += 1

    def update(self, report: CommandChanged) -> None:
        if self._recent and self._recent[-1].number == report.command.number:
            self._recent.pop()
        self._recent.append(report.command)
        self.old_sockets = frozenset(report.old_sockets)
        self.changes += 1

    async def first_from(self, position: int) -> ShellCommand | None:
        """Return the first command that is still running, or that ends at `position` or later."""
        recent = self._recent
        if self._is_current and (
            not recent or recent[0].number == 1 or recent[0].start_position <= position
        ):
            return next((command for command in recent if _reaches(command, position)), None)
        return await asyncio.to_thread(self._stored_first_from, position, [*recent])

    async def page(self, first_number: int) -> tuple[list[ShellCommand], int | None]:
        """Return the listed commands from a number on that fit in a reply, and the next number."""
        return await asyncio.to_thread(self._stored_page, first_number, [*self._recent])

    def ended_after(self, number: int) -> Iterator[ShellCommand]:
        """Yield the commands after this number that have ended, oldest first.

        This reads the journal only if the keeper has not reported them all to this server.
        """
        recent = [*self._recent]
        if self._is_current and (not recent or recent[0].number <= number + 1):
            yield from (command for command in recent if command.end and command.number > number)
            return
        with closing(JournalReader(self._directory)) as journal:
            ended = (each for each in _merged(journal, recent) if each.end and each.number > number)
            yield from _with_scripts(journal, ended, recent)

    def _stored_first_from(self, position: int, recent: list[ShellCommand]) -> ShellCommand | None:
        with closing(JournalReader(self._directory)) as journal:
            commands = _merged(journal, recent)
            # A command that has a successor has ended, even if a full disk has lost that entry.
            ended = [command for command in commands[:-1] if command.end]
            found = (command for command in ended + commands[-1:] if _reaches(command, position))
            return next(_with_scripts(journal, found, recent), None)

    def _stored_page(
        self, first_number: int, recent: list[ShellCommand]
    ) -> tuple[list[ShellCommand], int | None]:
        page: list[ShellCommand] = []
        size = 0
        with closing(JournalReader(self._directory)) as journal:
            listed = _merged(journal, recent)[-LISTED_COMMANDS:]
            wanted = (command for command in listed if command.number >= first_number)
            for command in _with_scripts(journal, wanted, recent):
                size += len((command.script + command.workdir).encode()) + _OVERHEAD_BYTES
                if size > PAYLOAD_BYTES:
                    return page, command.number
                page.append(command)
        return page, None


def _reaches(command: ShellCommand, position: int) -> bool:
    return command.end is None or command.end.position >= position


def _merged(journal: JournalReader, recent: list[ShellCommand]) -> list[ShellCommand]:
    """Return every known command, oldest first. A full disk can leave gaps in the journal."""
    commands = {command.number: command for command in journal.commands()}
    for command in recent:
        if command.end or command.number not in commands:
            commands[command.number] = command
    return [commands[number] for number in sorted(commands)]


def _with_scripts(
    journal: JournalReader, commands: Iterator[ShellCommand], recent: list[ShellCommand]
) -> Iterator[ShellCommand]:
    for command in commands:
        yield command if command in recent else journal.with_script(command.number)
