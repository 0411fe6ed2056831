"""Finding what git must write in a project, and what would make git run a command.

A confined command may have written any of the files that are read here. So a pointer to a
directory outside the project is believed only if that directory points back at the project.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ptyrpc.limits import KIB

# The most submodules, worktrees, hooks and includes that one repository may have.
GIT_ENTRIES = 1000

# The entries of a git directory that hold commands, or that say where git looks for them.
_CONTROL_FILES = ("config", "config.worktree", "hooks", "commondir", "gitdir")
_CONFIG_BYTES = 256 * KIB
# A long config counts as several entries, and a deeper path is ignored. Both keep a repository that
# a command has made up from holding up the server.
_BYTES_PER_ENTRY = 16 * KIB
_DEEPEST_PATH = 64
# A key, perhaps after its section's name, and its value up to any comment.
_SETTING = re.compile(
    r"^[ \t]*+(?:\[[^\]\n]*+\][ \t]*+)?(hookspath|path|worktree)[ \t]*+="
    r'((?>(?:"[^"\n]*+"|[^"#;\n]++)*))',
    re.IGNORECASE | re.MULTILINE,
)


class TooManyEntriesError(Exception):
    """The repository has more submodules, worktrees, hooks and includes than are looked at."""


@dataclass
class GitLayout:
    write: list[str] = field(default_factory=list)
    protect: list[str] = field(default_factory=list)
    # The hooks directories, which must exist if they are to be protected.
    hooks: list[str] = field(default_factory=list)


def git_layout(project: str) -> GitLayout:
    """`project` is absolute, and has no symbolic link in it."""
    finder, dot_git = _Finder(), f"{project}/.git"
    if os.path.isdir(dot_git):
        finder.add_repository(dot_git, project)
    elif os.path.lexists(dot_git):
        finder.layout.protect.append(dot_git)
        if repository := _repository_behind(project):
            finder.layout.write.append(repository)
            finder.add_repository(repository, project)
        elif (target := _target_of(dot_git)).startswith(f"{project}/"):
            finder.add_repository(target, project)
    return finder.layout


def _repository_behind(project: str) -> str | None:
    """If the project is a linked worktree or a submodule, return its repository's directory."""
    git_dir = _target_of(f"{project}/.git")
    if not os.path.isfile(f"{git_dir}/HEAD"):
        return None
    parent = os.path.dirname(git_dir)
    if os.path.basename(parent) == "worktrees" and _worktree_of(git_dir) == project:
        # The directory's place is used and its `commondir` is not, since that could name anything.
        repository = os.path.dirname(parent)
        return repository if os.path.isfile(f"{repository}/HEAD") else None
    return git_dir if _configured_worktree(git_dir) == project else None


class _Finder:
    def __init__(self) -> None:
        self.layout = GitLayout()
        self._entries = 0
        self._configs: set[str] = set()

    def add_repository(self, git_dir: str, worktree: str | None) -> None:
        self.layout.hooks.append(f"{git_dir}/hooks")
        self._add_hook_targets(f"{git_dir}/hooks")
        self._add_git_dir(git_dir, worktree)
        for entry in self._list(f"{git_dir}/worktrees"):
            self._add_git_dir(entry.path, linked := _worktree_of(entry.path))
            if linked:
                self.layout.protect.append(f"{linked}/.git")

    def _add_git_dir(self, git_dir: str, worktree: str | None) -> None:
        self.layout.protect += (f"{git_dir}/{name}" for name in _CONTROL_FILES)
        for name in ("config", "config.worktree"):
            self._add_config(f"{git_dir}/{name}", worktree)
        # A submodule's name may have slashes in it, so its directory can be at any depth.
        pending = [f"{git_dir}/modules"]
        while pending:
            for entry in self._list(pending.pop()):
                if not os.path.isfile(f"{entry.path}/HEAD"):
                    pending.append(entry.path)
                    continue
                self.add_repository(entry.path, checkout := _configured_worktree(entry.path))
                if checkout and os.path.isfile(f"{checkout}/.git"):
                    self.layout.protect.append(f"{checkout}/.git")

    def _add_config(self, config: str, worktree: str | None) -> None:
        """Protect the hooks directory that a config names, and the files that it includes."""
        pending = [config]
        while pending:
            if (config := pending.pop()) in self._configs:
                continue
            self._configs.add(config)
            text = _read(config)
            self._count(len(text) // _BYTES_PER_ENTRY)
            for key, value in _settings(text):
                self._count()
                if key == "path" and value:
                    pending.append(included := _join(os.path.dirname(config), value))
                    self.layout.protect.append(included)
                elif key == "hookspath" and value and worktree:
                    self.layout.protect.append(hooks := _join(worktree, value))
                    self._add_hook_targets(hooks)

    def _add_hook_targets(self, hooks: str) -> None:
        """A hook is often a symbolic link to a script in the project."""
        with suppress(OSError), os.scandir(hooks) as entries:
            for entry in entries:
                if not entry.name.endswith(".sample"):
                    self._count()
                    if entry.is_symlink():
                        self.layout.protect.append(os.path.realpath(entry.path))

    def _list(self, directory: str) -> list[os.DirEntry[str]]:
        found = []
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                self._count()
                if entry.is_dir(follow_symlinks=False):
                    found.append(entry)
        return found

    def _count(self, entries: int = 1) -> None:
        self._entries += entries
        if self._entries > GIT_ENTRIES:
            raise TooManyEntriesError


def _target_of(dot_git: str) -> str:
    """Return the git directory that a `.git` file names."""
    named = _read_path(dot_git).removeprefix("gitdir: ")
    return os.path.realpath(os.path.join(os.path.dirname(dot_git), named))


def _worktree_of(git_dir: str) -> str | None:
    """Return the directory of the linked worktree that has this git directory."""
    named = _read_path(f"{git_dir}/gitdir")
    return os.path.realpath(os.path.join(git_dir, os.path.dirname(named))) if named else None


def _configured_worktree(git_dir: str) -> str | None:
    """Return `core.worktree`, which git sets in each submodule's config."""
    named = dict(_settings(_read(f"{git_dir}/config"))).get("worktree")
    return os.path.realpath(os.path.join(git_dir, named)) if named else None


def _settings(config: str) -> Iterator[tuple[str, str]]:
    """Yield the settings that name paths. Running git for them would double a spawn's cost."""
    for match in _SETTING.finditer(config):
        value = match[2].strip().replace('"', "").replace("\\\\", "\\")
        yield match[1].lower(), value if _is_path(value) else ""


def _read_path(file: str) -> str:
    return text if _is_path(text := _read(file, 4 * KIB).rstrip("\r\n")) else ""


def _is_path(text: str) -> bool:
    return len(text) < 4 * KIB and text.count("/") <= _DEEPEST_PATH


def _join(directory: str, path: str) -> str:
    return os.path.normpath(os.path.join(directory, os.path.expanduser(path)))


def _read(path: str, most: int = _CONFIG_BYTES) -> str:
    """Return the start of a regular file, or else "". Reading a FIFO would block the server."""
    with suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
                return os.fsdecode(file.read(most) or b"").partition("\0")[0]
    return ""
