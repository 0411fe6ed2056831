"""What a keeper does for its command's sandbox, from the command's start to the session's end."""

import itertools
import os
from contextlib import suppress
from typing import NamedTuple

from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.spawn.call_broker import CallBroker
from ptyrpc.keeper.spawn.mount_guard import MountGuard
from ptyrpc.sandbox.apply import Confined


class SandboxUpkeep(NamedTuple):
    confined: Confined
    # The temporary directory of a sandbox without namespaces. Any other has a tmpfs.
    temporary: str | None

    def begin(self, loop: Loop) -> None:
        descriptors, views = self.confined.descriptors, self.confined.views
        if not self.temporary:
            MountGuard(loop, descriptors, views, self.confined.absent)
        elif descriptors:
            CallBroker(loop, descriptors[0], views)

    def end(self) -> None:
        """Call this once the session's processes have gone."""
        if self.temporary:
            with suppress(OSError):
                _remove_tree(self.temporary)


def _remove_tree(top: str) -> None:
    """Remove a tree of any depth and with any modes, which `shutil.rmtree` cannot do.

    Each directory is moved to the top before it is emptied, so that no path grows long.
    """
    unused = (path for n in itertools.count() if not os.path.lexists(path := f"{top}/{n}"))
    os.chmod(top, 0o700)
    pending, emptied = [top], []
    while pending:
        emptied.append(directory := pending.pop())
        for entry in list(os.scandir(directory)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry)
                continue
            os.chmod(entry, 0o700)
            pending.append(entry.path if directory == top else next(unused))
            os.rename(entry, pending[-1])
    for directory in reversed(emptied):
        os.rmdir(directory)
