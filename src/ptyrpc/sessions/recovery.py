"""Finding, at start-up, the sessions that earlier servers left."""

import asyncio
import logging
import time
from pathlib import Path

from ptyrpc.errors import shortage
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Cause, load_state, may_have_started
from ptyrpc.sessions.keeper_client import KeeperClient, connect_to_keeper
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.record import load_record
from ptyrpc.sessions.store.session_files import discard_directory, is_valid, measure_log

log = logging.getLogger(__name__)

_GREETING_SECONDS = 3.0


async def recover(root: Path, registry: Registry, retention: float) -> None:
    directories = [path for path in root.iterdir() if path.is_dir()]
    results = await asyncio.gather(
        *(_recover(path, registry, retention) for path in directories), return_exceptions=True
    )
    for path, error in zip(directories, results, strict=True):
        if error:
            log.error("cannot recover a session", extra={"path": str(path), "error": repr(error)})
    # Ends that came while there was no server are visible, with their notices, from the start.
    for session in list(registry.all()):
        while session.exiting and not session.ended:
            await session.changed.wait()


async def _recover(path: Path, registry: Registry, retention: float) -> None:
    directory = str(path)
    try:
        session = Session(load_record(directory), directory)
        if not is_valid(session.record):
            raise ValueError("it holds values that no server writes")
    except (OSError, ValueError) as error:
        if shortage(error):
            raise
        await _end_unknown(directory)
        if isinstance(error, FileNotFoundError) or not may_have_started(directory):
            discard_directory(directory)
        else:
            # Its output stays for an operator to look at, as long as any other session's.
            log.error("damaged session record", extra={"path": directory, "error": str(error)})
            left = path.stat().st_mtime + retention - time.time()
            asyncio.get_running_loop().call_later(left, discard_directory, directory)
        return

    if connection := connect_to_keeper(directory):
        link = await session.attach(connection, registry)
        await asyncio.wait([link.greeting], timeout=_GREETING_SECONDS)
        if not link.greeting.done():
            # The keeper is stopped or busy. Its files will do until it speaks, but only it
            # knows the unfinished line and the last writes, so new ones wait.
            await session.write_lock.acquire()
            link.greeting.add_done_callback(lambda _: session.write_lock.release())
            session.state = load_state(directory) or session.state
            session.state.exit = None
            session.extent = measure_log(directory, session.record)
            registry.add(session)
    else:
        registry.keeper_gone(session)
    if not registry.get(session.id):
        discard_directory(directory)


async def _end_unknown(directory: str) -> None:
    """Nobody can reach a session that has no record, so its command must not run on."""
    if connection := connect_to_keeper(directory):
        link = KeeperClient()
        await link.open(connection)
        link.send(messages.End(Cause.SHUTDOWN))
        await asyncio.wait([link.lost], timeout=_GREETING_SECONDS)
