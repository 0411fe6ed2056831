"""A shell session, as its keeper sees it: it starts scripts, and turns reports into commands.

A script is never typed. The keeper types a trigger at an empty prompt, which makes the shell read
the script from the side channel. In the log, the trigger's echo is then replaced by the script.
"""

import os
import signal
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from ptyrpc.errors import exhausted
from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.keeper.recorder import Recorder
from ptyrpc.keeper.server_connection import Reply
from ptyrpc.keeper.shell.channel import Channel, Report
from ptyrpc.keeper.shell.script_text import for_terminal
from ptyrpc.keeper.terminal.terminal import Terminal
from ptyrpc.limits import SCRIPT_BYTES, SHELL_READY_SECONDS
from ptyrpc.linux.listening import sockets_below
from ptyrpc.linux.process_tree import signal_group
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.protocol import messages
from ptyrpc.protocol.commands import CommandJournal, ShellCommand

# These keys empty the line, in a shell that has been told to ignore Ctrl-C.
_CLEAR_LINE = b"\x05\x15"
_INTERRUPT_SECONDS = 1.0
# A Run that follows a Write at once gives that input, such as Ctrl-C, time to end its command.
_INPUT_GRACE_SECONDS = 0.1
_DISK_RETRY_SECONDS = _BLANK_LINE_SECONDS = 0.1


@dataclass
class _PendingRun:
    """A Run whose script has not started yet."""

    request: messages.Run
    reply: Reply
    began: float
    interrupted_at: float | None = None
    triggered_at: float | None = None


class Shell:
    def __init__(
        self,
        loop: Loop,
        channel: Channel,
        terminal: Terminal,
        recorder: Recorder,
        log: LogWriter,
        directory: str,
        on_change: Callable[[messages.CommandChanged], None],
    ) -> None:
        self._loop = loop
        self._channel = channel
        self._terminal = terminal
        self._recorder = recorder
        self._log = log
        self._journal = CommandJournal(directory)
        self._on_change = on_change
        self._reports: deque[Report] = deque()
        self._pending: _PendingRun | None = None
        self._workdir = ""
        self._input_at = 0.0
        self._is_typed = self._blank_line_is_due = self._has_started_jobs = False
        # Whether the last report was a prompt. If so, these say who had the terminal, how long the
        # output was, and how many times input had been sent. That is None if some was still unread.
        self._at_prompt = False
        self._group = self._prompt_position = 0
        self._deliveries: int | None = None
        # The latest command, for Hello.
        self.latest: messages.CommandChanged | None = None
        loop.watch(channel.reports, READ, self._on_readable)
        if line := channel.dialect.first_line:
            terminal.send(line + b"\n")
            recorder.release(lambda echo: echo.replace(line + b"\r\n", b"", 1))

    @property
    def _running(self) -> ShellCommand | None:
        return self.latest.command if self.latest and not self.latest.command.end else None

    def run(self, request: messages.Run, reply: Reply) -> None:
        """Answer once the script has started, or cannot."""
        self._on_readable()
        if self._pending:
            reply(
                messages.shell_busy(
                    "another script is about to start; wait for it with command_done"
                )
            )
        else:
            self._pending = _PendingRun(request, reply, time.monotonic())
            self._advance()

    def on_input(self, typed: bytes) -> None:
        """Look at input that is about to be typed. It may start a command that a wait is about."""
        self._input_at = time.monotonic()
        if self.latest and not self._running and (b"\r" in typed or b"\n" in typed):
            self.latest = messages.CommandChanged(self.latest.command, sockets_below(os.getpid()))
            self._on_change(self.latest)

    def close(self, exit_code: int) -> None:
        """End the running command with the session. All output must have been stored."""
        self._refuse(messages.ENDED)
        if command := self._running:
            position = self._log.extent.total_bytes
            self._publish(command.ended(exit_code, command.workdir, position, None))

    # Getting the shell to start a script

    def _advance(self) -> None:
        """Take the pending Run's next step. The kernel has no event for these, so this polls."""
        if (pending := self._pending) is None:
            return
        waited = time.monotonic() - pending.began
        command = self._running
        if command and time.monotonic() > self._input_at + _INPUT_GRACE_SECONDS:
            self._refuse(messages.still_running(command))
        elif waited > SHELL_READY_SECONDS:
            self._refuse(_NO_PROMPT if self._group else _NO_REPORTS)
        else:
            # The reply to a query in the last command's output must not reach the next command.
            owes_reply = self._terminal.screen.busy and waited < _INTERRUPT_SECONDS
            if self._trigger_is_lost(pending):
                pending.triggered_at = pending.interrupted_at = None
            if not (pending.triggered_at or command or owes_reply):
                self._prepare(pending)
            self._loop.after(0.1 if pending.triggered_at else min(waited / 4, 0.05), self._advance)

    def _prepare(self, pending: _PendingRun) -> None:
        terminal = self._terminal
        if self._at_prompt and self._deliveries == terminal.deliveries:
            # Input that came before the line editor is ready would be echoed twice.
            if terminal.is_raw() or terminal.is_idle():
                self._trigger(pending)
        elif self._group == terminal.foreground_group() and self._is_idle():
            # Part of a command may have been typed, perhaps on several lines. Ctrl-C discards it.
            if pending.interrupted_at is None:
                pending.interrupted_at = time.monotonic()
                signal_group(self._group, signal.SIGINT)
            elif time.monotonic() - pending.interrupted_at > _INTERRUPT_SECONDS:
                self._trigger(pending, _CLEAR_LINE)

    def _trigger_is_lost(self, pending: _PendingRun) -> bool:
        """Ctrl-C can discard the trigger without a new prompt: bash may note it and read on."""
        if pending.triggered_at is None:
            return False
        return time.monotonic() - pending.triggered_at > _INTERRUPT_SECONDS and self._is_idle()

    def _is_idle(self) -> bool:
        """Whether the shell has read all input, and waits for more without having run a command."""
        return self._terminal.is_idle() and not self._channel.has_report()

    def _trigger(self, pending: _PendingRun, before: bytes = b"") -> None:
        pending.triggered_at = time.monotonic()
        self._recorder.hold()
        self._terminal.send(before + self._channel.dialect.trigger + b"\n")

    def _refuse(self, failure: messages.Failed) -> None:
        if pending := self._pending:
            self._pending = None
            self._recorder.release()
            pending.reply(failure)

    # Reports

    def _on_readable(self) -> None:
        try:
            self._reports += self._channel.read()
        except EOFError:
            self._loop.unwatch(self._channel.reports)
        self._handle_reports()

    def _handle_reports(self) -> None:
        while self._reports:
            if self._recorder.stalled:
                # The position is not known until the disk has room. The shell waits meanwhile.
                self._loop.after(_DISK_RETRY_SECONDS, self._handle_reports)
                return
            report = self._reports[0]
            if report.kind == "typed" and self._is_trigger(report.text):
                self._at_prompt = False
            elif not self._handle(report):
                continue
            self._channel.answer(self._reports.popleft())
            self._advance()

    def _is_trigger(self, text: str) -> bool:
        is_expected = bool(self._pending and self._pending.triggered_at)
        return is_expected or text.encode().endswith(self._channel.dialect.trigger)

    def _handle(self, report: Report) -> bool:
        """Act on a report. Return False if a full disk has prevented that."""
        pending = self._pending
        is_script = report.kind == "script"
        if is_script and pending and pending.triggered_at:
            trigger, script = self._channel.dialect.trigger, pending.request.script
            # A program that was killed, or binary output, must not spoil this script's text.
            resets = self._terminal.screen.take_resets()
            self._recorder.release(lambda echo: resets + for_terminal(echo, trigger, script))
        elif self._blank_line_is_due:
            self._drop_blank_line()
        else:
            self._recorder.release()
        if self._recorder.stalled and not is_script:
            return False
        was_at_prompt, self._at_prompt = self._at_prompt, False
        self._workdir = report.workdir
        if is_script:
            self._on_script(options=report.text)
        elif report.kind == "typed":
            self._on_typed(report.text)
        elif report.kind == "blank-line":
            self._blank_line_is_due = True
            self._recorder.hold()
            self._loop.after(_BLANK_LINE_SECONDS, self._drop_blank_line)
        elif report.kind == "end":
            self._has_started_jobs |= bool(report.text)
            self._end(report.status)
        elif report.kind == "prompt":
            self._on_prompt(report, ran_nothing=was_at_prompt)
        elif report.kind == "unhooked-prompt":
            self._on_prompt(report, ran_nothing=False)
            if self._deliveries is not None:
                self._at_prompt = False
                self._terminal.send(b"\n")
        return True

    def _drop_blank_line(self) -> None:
        self._loop.cancel(self._drop_blank_line)
        self._blank_line_is_due = False
        self._recorder.release(lambda output: output.removeprefix(b"\r\n"))

    def _on_script(self, options: str) -> None:
        pending = self._pending
        if not (pending and pending.triggered_at):
            self._channel.set_script(b"\n")  # Its Run has been refused, so it must not run now.
            return
        request = pending.request
        script = self._channel.dialect.script_file(request.script, options)
        if not self._channel.set_script(script):
            refusal = exhausted("memory")
            self._refuse(messages.Failed(refusal.reason, refusal.message))
            return
        self._pending = None
        position = self._log.extent.total_bytes + self._recorder.held_bytes
        started = messages.RunStarted(position)
        if request.request_key:
            self._terminal.receipts.add(request.receipt(started))
        self._start(request.script, position, is_typed=False)
        pending.reply(started)

    def _on_typed(self, text: str) -> None:
        self._channel.set_script(b"\n")
        if (command := self._running) is None:
            self._start(text, self._log.extent.total_bytes, is_typed=True)
        elif self._is_typed and not command.script.endswith(text):
            # bash reports each line of a paste. They count as one command, as they do in zsh.
            command.script = f"{command.script}\n{text}"[:SCRIPT_BYTES]

    def _on_prompt(self, report: Report, *, ran_nothing: bool) -> None:
        pending = self._pending
        is_own = self._is_trigger(report.text.strip()) or (pending and pending.interrupted_at)
        if ran_nothing and report.text.strip() and not is_own:
            # The shell has rejected a typed line. Its complaint is somewhere after the last prompt.
            self._start(report.text, self._prompt_position, is_typed=True)
        self._end(report.status)
        self._channel.set_script(b"")
        self._at_prompt = True
        self._group = self._terminal.foreground_group()
        self._prompt_position = self._log.extent.total_bytes
        self._deliveries = None if self._terminal.has_unread() else self._terminal.deliveries
        if pending:
            # If the trigger had been typed, a Ctrl-C has discarded it.
            pending.triggered_at = pending.interrupted_at = None

    def _start(self, script: str, position: int, *, is_typed: bool) -> None:
        self._is_typed = is_typed
        number = self.latest.command.number + 1 if self.latest else 1
        command = ShellCommand(number, script, self._workdir, position, time.time_ns())
        self._publish(command, sockets_below(os.getpid()))

    def _end(self, status: int) -> None:
        if command := self._running:
            position = self._log.extent.total_bytes
            # The prompt gets a line of its own. And as at least one byte follows the end, a wait's
            # position always says whether that wait has seen the end.
            on_new_line = position == command.start_position or self._recorder.last_byte == b"\n"
            separator = b"\r" if on_new_line else b"\r\n"
            command = command.ended(status, self._workdir, position, position + len(separator))
            self._publish(replace(command, may_have_job_notices=self._has_started_jobs))
            self._recorder.add(separator)

    def _publish(self, command: ShellCommand, old_sockets: list[int] | None = None) -> None:
        if old_sockets is None:
            old_sockets = self.latest.old_sockets if self.latest else []
        self._journal.add(command)
        self.latest = messages.CommandChanged(command, old_sockets)
        self._on_change(self.latest)


_NO_PROMPT = messages.shell_busy(
    f"it did not get to an empty prompt in {SHELL_READY_SECONDS} s; read its output"
)
_NO_REPORTS = messages.shell_busy(
    f"its hooks have not reported in {SHELL_READY_SECONDS} s; read its output, and check that any "
    "wrapper passes on its environment and descriptors 3 to 6"
)
