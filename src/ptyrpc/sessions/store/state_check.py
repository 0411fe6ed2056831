"""Noticing that the state directory has been removed, made read-only or replaced."""

import os
from collections.abc import Callable
from pathlib import Path

from ptyrpc.errors import Reason, Refusal, StartupError
from ptyrpc.sessions.store.state_dir import StateDir


class StateCheck:
    """Each check asks the file system again, which takes a few microseconds."""

    def __init__(self, state_dir: StateDir, on_replaced: Callable[[], None]) -> None:
        """`on_replaced` is called once a new directory at the same path has been claimed."""
        self._state_dir = state_dir
        self._on_replaced = on_replaced
        self._claimed = state_dir.path.stat()

    def problem(self, *, writing: bool = True) -> Refusal | None:
        """Return why the directory cannot be used, if it cannot."""
        state_dir = self._state_dir
        try:
            found = os.stat(state_dir.path)
            if not os.path.samestat(found, self._claimed):
                state_dir.claim()
                self._on_replaced()
                self._claimed = found
            for folder in (state_dir.path, state_dir.sessions):
                if not os.access(folder, os.X_OK | (os.W_OK if writing else 0)):
                    os.stat(folder)  # This raises if the folder is missing.
                    return self._unusable(folder, "is read-only or not accessible to this user")
        except FileNotFoundError as error:
            return self._unusable(Path(error.filename), "is missing")
        except OSError as error:
            return self._unusable(state_dir.path, f"cannot be used ({error.strerror})")
        except StartupError as error:
            return Refusal(Reason.STATE_DIR_UNUSABLE, str(error))
        return None

    def require_usable(self, *, writing: bool = True) -> None:
        if problem := self.problem(writing=writing):
            raise problem

    def _unusable(self, folder: Path, how: str) -> Refusal:
        part = "" if folder == self._state_dir.path else f"the folder {folder.name} in "
        return Refusal(
            Reason.STATE_DIR_UNUSABLE,
            f"{part}the server's state directory {self._state_dir.path} {how}; "
            "the server works again once it is there and writable",
        )
