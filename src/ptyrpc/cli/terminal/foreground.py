"""`run` and `attach`: output, input, window size and signals, until one of them ends it all."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any

from ptyrpc.cli.messages import say
from ptyrpc.cli.results import exit_status
from ptyrpc.cli.terminal import tty
from ptyrpc.cli.terminal.display import Display
from ptyrpc.cli.terminal.typist import Typist
from ptyrpc.client import (
    AsyncClient,
    Cause,
    ErrorReason,
    FailedPreconditionError,
    Mode,
    NotFoundError,
    PtyrpcError,
    Session,
    UnavailableError,
)
from ptyrpc.client.descriptions import state_of
from ptyrpc.v1.pty_service_pb2 import SpawnResponse

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
_SPAWN_GRACE_SECONDS = 1.0
_CLEANUP_RETRY_SECONDS = 5.0


class _Crew:
    """Tasks that work side by side. The first result or failure is the outcome for all."""

    def __init__(self) -> None:
        self.outcome: asyncio.Future[Session | int] = asyncio.get_running_loop().create_future()
        self.tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Session | int | None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finished)

    def settle(self, outcome: Session | int) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.tasks.remove(task)
        if task.cancelled():
            return
        if error := task.exception():
            if not self.outcome.done():
                self.outcome.set_exception(error)
        elif task.result() is not None:
            self.settle(task.result())


@asynccontextmanager
async def _crew() -> AsyncIterator[_Crew]:
    """A crew whose outcome is an exit status if a signal tells us to stop."""
    crew, loop = _Crew(), asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup
            loop.add_signal_handler(number, crew.settle, 128 + number)
    try:
        yield crew
    finally:
        for task in crew.tasks:
            task.cancel()
        await asyncio.gather(*crew.tasks, return_exceptions=True)


async def run_to_end(client: AsyncClient, spawning: Awaitable[SpawnResponse]) -> int:
    """See a new session through, remove it whatever happens, and return our exit status."""
    async with _crew() as crew:
        started = asyncio.ensure_future(spawning)
        either: list[asyncio.Future[Any]] = [started, crew.outcome]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        # A spawn that is under way must be seen out, to be undone. One that is held is dropped.
        await asyncio.wait([started], timeout=_SPAWN_GRACE_SECONDS)
        if started.cancel():
            return _status(crew.outcome.result())
        session = started.result().session
        try:
            outcome = await _relay(client, session, crew)
        finally:
            await _remove(client, session.id)
    if isinstance(outcome, Session) and outcome.exit.cause != Cause.CAUSE_FINISHED:
        say(f"the command did not finish: {state_of(outcome)}")
        return exit_status(outcome) or 1
    return _status(outcome)


async def _relay(client: AsyncClient, session: Session, crew: _Crew) -> Session | int:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(
                number, lambda n: crew.start(_pass_on(client, session, n)), number
            )
    with ExitStack() as stack:
        if session.mode != Mode.MODE_PIPES:
            crew.start(_follow_window(client, session.id))
        if session.mode != Mode.MODE_PIPES and not tty.in_background():
            typist = Typist(client, session.id)
            if os.isatty(0) and os.isatty(1):
                stack.enter_context(tty.raw_mode())
                crew.start(_then(typist.from_keyboard(None), 128 + signal.SIGINT))
            else:
                crew.start(typist.from_stream())
        display = stack.enter_context(Display(plain_newlines=True))
        crew.start(_show(client, session.id, 0, display))
        return await crew.outcome


async def attach_to(client: AsyncClient, session_id: str, control_key: str) -> int:
    """Share a session's terminal until it ends or Ctrl and `control_key` are pressed."""
    await _resize(client, session_id)
    screen = await client.screen(session_id)
    say(f"attaching to {session_id}; Ctrl-{control_key} detaches")
    async with _crew() as crew:
        with tty.raw_mode(), Display() as display:
            # What was on screen scrolls into the history, where the redraw would erase it.
            display.write(b"\r\n" * tty.window_size()[0] + screen.ansi)
            detach_key = bytes([ord(control_key) & 0x1F])
            crew.start(_then(Typist(client, session_id).from_keyboard(detach_key), 0))
            crew.start(_follow_window(client, session_id))
            crew.start(_show(client, session_id, screen.position, display))
            outcome = await crew.outcome
    with suppress(OSError):
        tty.write_all(1, b"\n")
    say(f"{session_id}: {state_of(outcome) if isinstance(outcome, Session) else 'detached'}")
    return _status(outcome)


def _status(outcome: Session | int) -> int:
    return exit_status(outcome) if isinstance(outcome, Session) else outcome


async def _then(work: Awaitable[None], status: int) -> int:
    await work
    return status


async def _show(client: AsyncClient, session_id: str, position: int, display: Display) -> Session:
    async with aclosing(client.watch(session_id, position=position)) as events:
        async for event in events:
            await tty.in_thread(partial(display.show, event))
    return event.exit.session


async def _follow_window(client: AsyncClient, session_id: str) -> None:
    changed = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, changed.set)
    while await changed.wait():
        changed.clear()
        with suppress(NotFoundError):
            await _resize(client, session_id)


async def _resize(client: AsyncClient, session_id: str) -> None:
    rows, columns = tty.window_size()
    if rows and columns:
        with suppress(FailedPreconditionError):  # It has ended, or has no terminal.
            await client.resize(session_id, rows=rows, columns=columns)


async def _pass_on(client: AsyncClient, session: Session, number: int) -> int | None:
    try:
        async with asyncio.timeout(_CLEANUP_RETRY_SECONDS):
            await client.signal(session.id, signal.Signals(number).name)
    except (TimeoutError, UnavailableError):
        return 128 + number  # The command cannot be told, and the user wants out.
    except PtyrpcError as error:
        if error.reason != ErrorReason.NOT_RUNNING:
            raise
    return None


async def _remove(client: AsyncClient, session_id: str) -> None:
    client.retry_for = _CLEANUP_RETRY_SECONDS
    try:
        await client.kill(session_id, cleanup=True)
    except NotFoundError:
        pass
    except PtyrpcError as error:
        say(f"{session_id} could not be removed: {error}")
