"""The main loop of `attach`, which shares a session's input, controls it or only watches."""

import os
from contextlib import AsyncExitStack, suppress
from enum import Enum, auto

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.holds import reporting_sandbox_holds
from ptyrpc.cli.results import exit_status, report_leftovers
from ptyrpc.cli.terminal import tty
from ptyrpc.cli.terminal.forwarding import (
    forward_output,
    forward_resizes,
    resize_to_window,
    with_status,
)
from ptyrpc.cli.terminal.output_forwarder import OutputForwarder
from ptyrpc.cli.terminal.stdin_forwarder import StdinForwarder
from ptyrpc.cli.terminal.task_race import race_with_signals
from ptyrpc.client import AsyncClient, AsyncControl, PtyrpcError, Session
from ptyrpc.client.descriptions import state_of
from ptyrpc.text import quoted
from ptyrpc.v1.session_pb2 import Size


class Access(Enum):
    """What an attached terminal may do to the session."""

    SHARED = auto()
    """It types and resizes, and so may anyone else."""
    CONTROL = auto()
    """Only it types and resizes."""
    READ_ONLY = auto()
    """It sends nothing."""


async def attach_to(
    client: AsyncClient, session: Session, access: Access, detach_letter: str
) -> int:
    """Connect this terminal to a session until it ends or the user presses Ctrl-`detach_letter`.

    Return the exit status for `ptyrpc attach`.
    """
    attachment = _Attachment(client, session, access, detach_letter)
    async with AsyncExitStack() as stack:
        control = None
        if access is Access.CONTROL:
            control = await stack.enter_async_context(client.take_control(session.id))
        outcome = await attachment.run(control)
    with suppress(OSError):
        tty.write_all(1, b"\n")
    if isinstance(outcome, Session):
        report_leftovers(outcome)
        print_diagnostic(f"{session.id}: {state_of(outcome)}")
        return exit_status(outcome)
    if attachment.lost_control:
        print_diagnostic(f"{session.id}: detached after losing control")
        return outcome or 1
    print_diagnostic(f"{session.id}: detached{', and released control' if control else ''}")
    return outcome


class _Attachment:
    def __init__(
        self, client: AsyncClient, session: Session, access: Access, detach_letter: str
    ) -> None:
        self.lost_control = False
        self._client = client
        self._session = session
        self._access = access
        self._detach_key = bytes([ord(detach_letter) & 0x1F])
        self._detach_name = f"Ctrl-{detach_letter}"

    async def run(self, control: AsyncControl | None) -> Session | int:
        """Forward keys, sizes and output. Return the ended session, or else an exit status."""
        client, session_id, token = self._client, self._session.id, control.token if control else ""
        read_only = self._access is Access.READ_ONLY
        keyboard = StdinForwarder(client, session_id, token)
        if read_only:
            keyboard.stop_sending(f"this view is read-only; {self._detach_name} or Ctrl-C detaches")
        resized = not read_only and await resize_to_window(client, session_id, token)
        screen = await client.screen(session_id)
        self._announce(screen.size)
        async with race_with_signals() as race:
            with tty.raw_mode(), OutputForwarder() as output_forwarder:
                # Scroll the terminal's current content into its scrollback first, because drawing
                # the session's screen would erase it.
                output_forwarder.write(b"\r\n" * tty.window_size()[0] + screen.ansi)
                race.start(with_status(keyboard.from_keyboard(self._detach_key), 0))
                race.start(forward_output(client, session_id, screen.position, output_forwarder))
                if not read_only:
                    race.start(forward_resizes(client, session_id, token, at_once=not resized))
                if control:
                    race.start(self._report_loss(control, keyboard))
                with reporting_sandbox_holds(client, self._session):
                    return await race.outcome

    def _announce(self, size: Size) -> None:
        session, key = self._session, self._detach_name
        if self._access is Access.CONTROL:
            print_diagnostic(f"you have control of {session.id}; {key} releases it and detaches")
        elif self._access is Access.READ_ONLY:
            print_diagnostic(f"attaching to {session.id} read-only; {key} or Ctrl-C detaches")
            columns, rows = os.get_terminal_size(1)
            if 0 < rows < size.rows or 0 < columns < size.columns:
                print_diagnostic(
                    f"the session has {size.rows} rows and {size.columns} columns, so it may not "
                    "be drawn correctly in this smaller window"
                )
        else:
            print_diagnostic(f"attaching to {session.id}; {key} detaches")
            if session.controller:
                print_diagnostic(
                    f"{quoted(session.controller)} has control, so you cannot type until they "
                    "release it"
                )

    async def _report_loss(self, control: AsyncControl, keyboard: StdinForwarder) -> None:
        """If control is lost, say so and become read-only.

        This does not detach. The user may be in the middle of a password, and the rest of it would
        then go to their own shell.
        """
        try:
            await control.ended()
        except PtyrpcError as error:
            self.lost_control = True
            way_out = (
                f"your keys are no longer sent; detach with {self._detach_name}, and take control "
                "again with `ptyrpc attach --take-control`"
            )
            keyboard.stop_sending(way_out)
            print_diagnostic(f"control was lost: {error}", own_line=True)
            print_diagnostic(way_out)
