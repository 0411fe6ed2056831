"""Working out how each part of the file system is to look to a confined command.

This only reads the file system. `mount_tree` and `landlock_rules` put the result into effect.
"""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

from ptyrpc.errors import Reason, Refusal
from ptyrpc.linux.landlock import UNIX_SOCKET_ABI
from ptyrpc.sandbox.confinement import Confinement
from ptyrpc.sandbox.paths import PathResolver, Resolved, parent_of, split_off_absent
from ptyrpc.text import quoted

# A "private" directory is a new, writable one. A "rebuilt" directory is a new, read-only one that
# has only those entries of the real directory which have a view of their own.
View = Literal["read", "write", "hide", "private", "rebuilt"]
_Wish = View | Literal["protect"]

# The views that show nothing of the real directory.
COVERED = ("hide", "private", "rebuilt")

_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]
_MAX_REBUILT_ENTRIES = 256


class Layout:
    """The view of each path, for one confinement on the file system as it is now."""

    def __init__(
        self, confinement: Confinement, needed: Sequence[str] = (), runtime_dirs: Sequence[str] = ()
    ) -> None:
        """`needed` has the workdir and the like, which a private /tmp must not put out of sight."""
        self._resolver = resolver = PathResolver()
        self._wishes: dict[str, set[_Wish]] = {}
        self.modes = resolver.modes
        # The paths whose view differs from their parent's. Parents come before their children.
        self.views: dict[str, View] = {}

        self.shown = self._wish(confinement.read, "read") + self._wish(confinement.write, "write")
        protect, _ = split_off_absent(confinement.protect)
        self.protected = self._wish(protect, "protect")
        # No mount can cover a path that is absent, so the keeper watches for those to appear.
        # Landlock needs no such help, if its rules leave them out from the start.
        hide, self.absent = confinement.hide, list[str]()
        if confinement.kernel.namespaces:
            hide, self.absent = split_off_absent(hide)
        self.hidden = self._wish(hide, "hide")
        self.server = self._wish(confinement.server_files + confinement.server_sockets, "hide")
        self._wish(_DEVICES, "write")
        self._wish(["/dev"], "rebuilt")
        self._wish(["/proc", "/sys"], "protect")
        reached = self.shown + [resolver.resolve(path) for path in needed]
        if confinement.kernel.namespaces:
            self._replace_shared_directories(reached, runtime_dirs, confinement.kernel.landlock_abi)
            if confinement.network == "open":
                reached += self._wish(["/etc/resolv.conf"], "read")
        self._decide_views()
        self._check_links()

        # Whether the server's socket can only be kept out of reach by refusing all Unix sockets.
        self.refuses_unix_sockets = confinement.kernel.landlock_abi < UNIX_SOCKET_ABI and not (
            confinement.kernel.namespaces
            and all(self._leave_out(path, reached) for path in confinement.server_sockets)
        )
        # The symbolic links that have to be made again, in directories that are covered.
        self.links = {
            step: resolver.links[step]
            for step in _steps_of(reached)
            if step in resolver.links and self.view_of(parent_of(step)) in COVERED
        }
        restricted = _steps_of(self.protected + self.hidden + self.server)
        # Renaming one of these would move a restricted path out from under its restriction.
        self.pinned = {
            step
            for step in restricted
            if self.modes.get(step) and step not in self.views and self.view_of(step) == "write"
        }
        self._check_modes(restricted | _steps_of([*map(resolver.resolve, protect)]))

    def view_of(self, path: str) -> View:
        """Return the view of a real path."""
        while path not in self.views and path != "/":
            path = parent_of(path)
        return self.views.get(path, "read")

    def within_writable(self, paths: list[Resolved]) -> list[Resolved]:
        """Return those that a command could change or replace, unless a mount prevented it."""
        return [
            resolved
            for resolved in paths
            if any(self.view_of(parent_of(step)) == "write" for step in resolved.steps)
        ]

    def _wish(self, paths: Iterable[str], wish: _Wish) -> list[Resolved]:
        """Only what is hidden counts before it exists, because a mount needs something to cover."""
        found = map(self._resolver.resolve, paths)
        kept = [resolved for resolved in found if self.modes[resolved.path] or wish == "hide"]
        for resolved in kept:
            self._wishes.setdefault(resolved.path, set()).add(wish)
        return kept

    def _replace_shared_directories(
        self, reached: list[Resolved], runtime_dirs: Sequence[str], abi: int
    ) -> None:
        for path in ("/run", "/var/run", *runtime_dirs):
            if self._resolver.resolve(path).path not in ("/", *self._wishes):
                self._wish([path], "hide")
        self._wish(["/dev/shm"], "private")
        for temporary, _ in self._wish(["/tmp"], "private"):
            if "hide" in self._wishes[temporary]:
                continue
            # A project under /tmp often uses files beside it, so its whole top directory stays.
            view: View = "write" if "write" in self._wishes.get("/", ()) else "read"
            tops = _tops_under(temporary, reached)
            if abi < UNIX_SOCKET_ABI:
                # A caller must not get at tmux or an SSH agent by naming it as the workdir.
                chosen = tops - _tops_under(temporary, self.shown)
                tops -= {top for top in chosen if _has_socket(top)}
            self._wish(tops, view)

    def _decide_views(self) -> None:
        self.views = {}
        for path in sorted(self._wishes):
            outer = self.view_of(path)
            view = _decide(self._wishes[path], outer)
            is_covered_already = view == "hide" and outer in COVERED
            if view and not is_covered_already and (view != outer or view in COVERED):
                self.views[path] = view
        if self.views.get("/") == "hide":
            raise Refusal(Reason.SANDBOX_UNAVAILABLE, "a sandbox cannot hide the root directory")

    def _check_links(self) -> None:
        """Refuse a link that one command could point elsewhere, to widen the next one's sandbox."""
        for path, steps in self.shown:
            for link in steps if path in self.views else ():
                if link in self._resolver.links and self.view_of(parent_of(link)) == "write":
                    raise Refusal(
                        Reason.SANDBOX_UNAVAILABLE,
                        f"the sandbox would allow access to {quoted(path, 500)} through the "
                        f"symbolic link {quoted(link, 500)}, which a confined command can change; "
                        "remove the link, or name its target in the profile",
                    )

    def _check_modes(self, steps: set[str]) -> None:
        """Refuse a directory that one command could shut, to make what is in it seem absent.

        The next command could open it again, and would find nothing in it protected or hidden.
        """
        for path in steps:
            if (
                stat.S_ISDIR(mode := self.modes.get(path, 0))
                and not mode & stat.S_IXUSR
                and self.view_of(path) == "write"
            ):
                raise Refusal(
                    Reason.SANDBOX_UNAVAILABLE,
                    f"the sandbox cannot look into {quoted(path, 500)} for what it must protect or "
                    "hide; run `chmod u+x` on that directory",
                )

    def _leave_out(self, socket: str, reached: list[Resolved]) -> bool:
        """Rebuild a socket's directory without it, and return whether that is possible.

        A mount on the socket itself would be gone as soon as the next server had replaced it.
        """
        directory = parent_of(self._resolver.resolve(socket).path)
        if self.view_of(directory) in COVERED:
            return True
        if self.view_of(directory) == "write" or directory == "/":
            return False
        try:
            entries = [f"{directory}/{name}" for name in os.listdir(directory)]
        except OSError:
            return False
        if len(entries) > _MAX_REBUILT_ENTRIES:
            return False
        self._wish([directory], "rebuilt")
        for entry in entries:
            mode = self._resolver.mode_of(entry)
            if stat.S_ISLNK(mode):
                reached.append(Resolved(entry, (entry,)))
            elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                self._wish([entry], "read")
        self._decide_views()
        return True


def _decide(wishes: set[_Wish], outer: View) -> View | None:
    """Return the view of a path with these wishes, or None if its parent's view `outer` stays."""
    is_shown = "read" in wishes or "write" in wishes
    if "private" in wishes and "rebuilt" not in wishes and ("hide" in wishes or not is_shown):
        return "private"
    if "hide" in wishes:
        return "hide"
    if "rebuilt" in wishes:
        return "rebuilt"
    if "protect" in wishes:
        return "read" if is_shown or outer == "write" else None
    return "write" if "write" in wishes or outer == "write" else "read"


def _steps_of(paths: list[Resolved]) -> set[str]:
    return {step for resolved in paths for step in resolved.steps}


def _tops_under(directory: str, paths: list[Resolved]) -> set[str]:
    """Return the entries of a directory that these paths are in."""
    depth = directory.count("/") + 2
    inside = (path for path, _ in paths if path.startswith(f"{directory}/"))
    return {"/".join(path.split("/")[:depth]) for path in inside}


def _has_socket(path: str) -> bool:
    """Return whether a path is a socket, or a directory with one among its own entries."""
    with suppress(OSError):
        if not stat.S_ISDIR(mode := os.stat(path).st_mode):
            return stat.S_ISSOCK(mode)
        with os.scandir(path) as entries:
            others = (entry for entry in entries if not entry.is_file() and not entry.is_dir())
            return any(stat.S_ISSOCK(entry.stat(follow_symlinks=False).st_mode) for entry in others)
    return True
