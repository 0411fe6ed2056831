"""Resolving paths, with a record of each directory and symbolic link that they lead through."""

import os
import stat
from typing import NamedTuple

_MAX_LINKS = 40


class Resolved(NamedTuple):
    # The path without symbolic links.
    path: str
    # The real path of each entry that was looked up on the way, including the last.
    steps: tuple[str, ...]


def parent_of(path: str) -> str:
    """Return the parent of a real path. The root is its own parent."""
    return path.rpartition("/")[0] or "/"


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def split_off_absent(paths: list[str]) -> tuple[list[str], list[str]]:
    """Return the paths that may exist, and those that certainly do not.

    Most of a profile's many paths are absent, and this is much quicker than resolving each.
    """
    present, absent = [], []
    for path in paths:
        try:
            os.lstat(path)
        except FileNotFoundError:
            absent.append(path)
            continue
        except OSError:
            pass
        present.append(path)
    return present, absent


class PathResolver:
    """Looks at each directory entry only once, since a profile's paths share most of theirs."""

    def __init__(self) -> None:
        # The `st_mode` of each step. It is 0 for one that is missing or out of reach.
        self.modes: dict[str, int] = {"/": stat.S_IFDIR}
        # What each symbolic link among the steps contains.
        self.links: dict[str, str] = {}
        self._resolved = {"": Resolved("/", ())}

    def resolve(self, path: str, depth: int = 0) -> Resolved:
        """Resolve an absolute path, which need not exist."""
        names = []
        while path not in self._resolved:
            path, _, name = path.rpartition("/")
            names.append(name)
        result = self._resolved[path]
        for name in reversed(names):
            path = f"{path}/{name}"
            result = self._resolved[path] = self._step(result, name, depth)
        return result

    def real(self, path: str) -> str:
        """Return what `os.path.realpath` would for an absolute path."""
        return self.resolve(path).path

    def _step(self, start: Resolved, name: str, depth: int) -> Resolved:
        directory, steps = start
        if name in ("", ".", ".."):
            return Resolved(parent_of(directory) if name == ".." else directory, steps)
        entry = f"{directory.rstrip('/')}/{name}"
        if not stat.S_ISLNK(self.mode_of(entry)) or depth >= _MAX_LINKS:
            return Resolved(entry, (*steps, entry))
        target = self.resolve(os.path.join(directory, self.links[entry]), depth + 1)
        return Resolved(target.path, tuple(dict.fromkeys((*steps, entry, *target.steps))))

    def mode_of(self, entry: str) -> int:
        if entry not in self.modes:
            try:
                mode = os.lstat(entry).st_mode if self.modes.get(parent_of(entry), 1) else 0
                if stat.S_ISLNK(mode):
                    self.links[entry] = os.readlink(entry)
            except OSError:
                mode = 0
            self.modes[entry] = mode
        return self.modes[entry]
