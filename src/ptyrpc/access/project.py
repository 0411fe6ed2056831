"""Projects, and the ids under which their approvals are stored."""

import asyncio
import hashlib
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ptyrpc.access import resources
from ptyrpc.access.principals import LOCAL, Principal
from ptyrpc.limits import REMEMBERED_PROJECTS

# git runs on threads that other work shares, and can be slow in a long history.
_LOOKUPS_AT_ONCE = 2


class Project(NamedTuple):
    # The directory, as it is shown to people.
    path: str
    id: str


class Projects:
    """The server's own project and, if `from_caller` is set, those that callers name."""

    def __init__(self, own: Path, *, from_caller: bool) -> None:
        self.own_directory = own
        self.own = Project(resources.of_path(bytes(own)), _project_id(own))
        self.from_caller = from_caller
        # This maps a directory and its repository's stamp to its id, least recently used first.
        self._lookups: dict[tuple[str, object], asyncio.Task[str]] = {}
        self._turns = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    def chosen_by(self, principal: Principal) -> bool:
        """Whether a principal may name its project. One that a config calls `local` may not."""
        return self.from_caller and principal is LOCAL

    async def identify(self, project: str) -> Project:
        """Find a project's id. Concurrent and later calls share one run of git."""
        key = project, _repository_stamp(project)
        lookup = self._lookups.pop(key, None)
        if lookup is None or (lookup.done() and lookup.exception()):
            lookup = asyncio.create_task(self._look_up(project))
        self._lookups[key] = lookup
        if len(self._lookups) > REMEMBERED_PROJECTS:
            del self._lookups[next(iter(self._lookups))]
        return Project(project, await asyncio.shield(lookup))

    async def _look_up(self, project: str) -> str:
        async with self._turns:
            return await asyncio.to_thread(_project_id, Path(project))


def _repository_stamp(project: str) -> object:
    """Return a value that changes when another repository takes a directory's place.

    Everyday git commands leave `.git/config` alone. In a worktree, `.git` is itself a file.
    """
    while True:
        for name in (".git/config", ".git"):
            with suppress(OSError):
                found = os.stat(f"{project}/{name}")
                return found.st_ino, found.st_mtime_ns
        if project == (project := os.path.dirname(project)):
            return None


def _project_id(project: Path) -> str:
    """Return the git root commit, which all clones share, or else a hash of the path."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # A confined command may have written this repository's config. To fetch a commit that is
    # missing, git would run a program that the config names, so no transport is allowed.
    env["GIT_ALLOW_PROTOCOL"] = ""
    with suppress(OSError, subprocess.SubprocessError):
        roots = subprocess.run(
            ["git", "-C", project, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--"],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=60,
        )
        return roots.stdout.decode().strip()
    return hashlib.sha256(bytes(project)).hexdigest()[:40]
