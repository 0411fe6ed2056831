"""`ptyrpc logs` prints a session's output as clean text, and can follow it."""

import sys
from functools import cached_property

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.session_names import find_session
from ptyrpc.client import Client
from ptyrpc.client.descriptions import counted, escape_controls
from ptyrpc.v1.pty_service_pb2 import Line

# A long line is fetched in parts, and the server cleans it from its start for each one.
_LONGEST_LINE_CHARACTERS = 256 * limits.KIB


def _line_count(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise ValueError(f"{text!r} is not a number of lines, or `all`")
    return None if text == "all" else int(text)


@click.command()
@opt.session()
@opt.flag("--follow", "-f", help="Keep printing new output until the session ends.")
@click.option(
    "--tail", "-n", type=_line_count, metavar="N", help="Start with the last N lines. Default: all."
)
@opt.target
def logs(name: str, follow: bool, tail: int | None, target: Target) -> None:
    """Print a session's output as clean text. `read` searches it, and `watch` gives raw bytes."""
    target, session = find_session(target, name)
    with target.connect() as client:
        printer = _LinePrinter(client, session.id)
        if tail is not None:
            printer.offset = max(session.total_lines - tail, 0)
        position = printer.catch_up()
        # The events only tell when there is more to read.
        for event in client.watch(session.id, position=position) if follow else ():
            if event.HasField("exit") or event.output.position + len(event.output.data) > position:
                position = printer.catch_up()
        printer.end_line()


class _LinePrinter:
    """Prints a session's lines from `offset` on, each of them once."""

    def __init__(self, client: Client, session_id: str) -> None:
        self.offset = 0
        self._client = client
        self._session_id = session_id
        # What has been printed of a line that is not finished, such as a prompt.
        self._started = ""

    def catch_up(self) -> int:
        """Print the lines that exist now, and return the position that the output had reached."""
        page = first = self._client.read(
            self._session_id, offset=self.offset, limit=limits.READ_LINES
        )
        while True:
            if (lost := page.first_offset - self.offset) > 0:
                self.end_line()
                print_diagnostic(f"{counted(lost, 'line')} of output are no longer kept")
            for line in page.lines:
                self._print(self._whole(line), finished=line.number <= page.next_offset)
            sys.stdout.flush()
            self.offset = max(self.offset, page.next_offset)
            # Without this bound, a program that keeps printing would keep `logs` running for ever.
            if not page.has_more or self.offset >= first.total_lines:
                return first.position
            page = self._client.read(self._session_id, offset=self.offset, limit=limits.READ_LINES)

    def end_line(self) -> None:
        if self._started:
            print(flush=True)
        self._started = ""

    def _print(self, text: str, finished: bool) -> None:
        if not text.startswith(self._started):
            # The program redraws this line, as for a progress bar. Only its last state is added.
            if not finished:
                return
            self.end_line()
        print(text.removeprefix(self._started), end="\n" if finished else "")
        self._started = "" if finished else text

    @cached_property
    def _reads_columns(self) -> bool:
        return "column" in self._client.server_info().features

    def _whole(self, line: Line) -> str:
        """Return a line's text, with the parts that a page leaves out of a long line."""
        text, cut = line.text, line.truncated
        while cut and len(text) < _LONGEST_LINE_CHARACTERS and self._reads_columns:
            rest = self._client.read(
                self._session_id, offset=line.number - 1, limit=1, column=len(text)
            ).lines
            if not rest or rest[0].number != line.number:
                break
            text, cut = text + rest[0].text, rest[0].truncated
        return escape_controls(text) + " [line cut]" * cut
