"""What a keeper does for its command's sandbox, from the command's start to the session's end."""

from contextlib import suppress
from typing import NamedTuple

from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.spawn.call_broker import CallBroker
from ptyrpc.keeper.spawn.mount_guard import MountGuard
from ptyrpc.keeper.spawn.preforked_child import PreforkedChild
from ptyrpc.linux.remove_tree import remove_tree
from ptyrpc.sandbox.apply import Confined


class SandboxUpkeep(NamedTuple):
    child: PreforkedChild
    confined: Confined
    # The temporary directory of a sandbox without namespaces. Any other has a tmpfs.
    temporary: str | None

    def begin(self, loop: Loop) -> None:
        descriptors, views = self.confined.descriptors, self.confined.views
        if not self.temporary:
            MountGuard(loop, descriptors, views, self.confined.absent)
        elif descriptors:
            CallBroker(loop, descriptors[0], views)

    def wait_for_exec(self) -> None:
        self.child.wait_for_exec()

    def end(self) -> None:
        """Call this once the session's processes have gone."""
        if self.temporary:
            with suppress(OSError):
                remove_tree(self.temporary)
