"""Taking over, at start-up, the sessions that earlier servers left."""

import asyncio
import logging
import time
from pathlib import Path

from ptyrpc.errors import shortage
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Cause, may_have_started
from ptyrpc.sessions.keeper_client import KeeperClient, connect_to_keeper
from ptyrpc.sessions.phases import Phase
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.store.record import load_record
from ptyrpc.sessions.store.session_files import discard_directory

log = logging.getLogger(__name__)

_GREETING_SECONDS = 3.0


async def recover(root: Path, registry: Registry, retention: float) -> None:
    """Add every session under `root` to the registry."""
    directories = [path for path in root.iterdir() if path.is_dir()]
    results = await asyncio.gather(
        *(_recover(path, registry, retention) for path in directories), return_exceptions=True
    )
    for path, error in zip(directories, results, strict=True):
        if error:
            log.error("cannot recover a session", extra={"path": str(path), "error": repr(error)})
    # The first call must already see the sessions that ended while no server was up.
    for session in list(registry.all()):
        if session.has_exited:
            await session.until_ended()


async def _recover(path: Path, registry: Registry, retention: float) -> None:
    directory = str(path)
    try:
        session = registry.new_session(load_record(directory))
    except (OSError, ValueError) as error:
        if shortage(error):
            raise
        await _end_unreachable(directory)
        if isinstance(error, FileNotFoundError) or not may_have_started(directory):
            discard_directory(directory)
        else:
            # An operator may want the output, so it is kept for as long as any other session's.
            log.error("damaged session record", extra={"path": directory, "error": str(error)})
            left = path.stat().st_mtime + retention - time.time()
            asyncio.get_running_loop().call_later(left, discard_directory, directory)
        return

    if connection := connect_to_keeper(directory):
        keeper = await session.attach(connection)
        await asyncio.wait([keeper.greeting], timeout=_GREETING_SECONDS)
        if not keeper.greeting.done():
            await session.assume_running()
    else:
        session.on_keeper_gone()
    if session.phase is Phase.STARTING:
        discard_directory(directory)  # The earlier server died before the command could start.


async def _end_unreachable(directory: str) -> None:
    """End a session that has no readable record, because no caller could ever find or kill it."""
    if connection := connect_to_keeper(directory):
        keeper = KeeperClient()
        await keeper.open(connection)
        keeper.send(messages.End(Cause.SHUTDOWN))
        await asyncio.wait([keeper.lost], timeout=_GREETING_SECONDS)
