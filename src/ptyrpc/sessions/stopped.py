"""Finding a session's stopped processes, without letting a huge process tree slow the server."""

from time import monotonic, thread_time
from weakref import WeakKeyDictionary

from ptyrpc.linux.process_tree import stopped_below
from ptyrpc.sessions.session import Session

# A search that takes longer than this is repeated only after `_REST_FACTOR` times as long.
_CHEAP_SECONDS = 0.002
_REST_FACTOR = 20


class StoppedProcesses:
    def __init__(self) -> None:
        # For each session with a huge tree: its last result, and until when that is reused.
        self._costly: WeakKeyDictionary[Session, tuple[list[str], float]] = WeakKeyDictionary()

    def names(self, session: Session) -> list[str]:
        if session.has_exited or not session.state.keeper_pid:
            return []
        names, reuse_until = self._costly.get(session, ([], 0.0))
        if monotonic() >= reuse_until:
            began = thread_time()
            names = stopped_below(session.state.keeper_pid)
            if (cost := thread_time() - began) > _CHEAP_SECONDS:
                self._costly[session] = names, monotonic() + _REST_FACTOR * cost
        return names
