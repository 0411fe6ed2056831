"""Filling in a profile's paths for one project."""

import hashlib
import logging
import os
import pwd
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ptyrpc.errors import Reason, Refusal
from ptyrpc.sandbox.built_in import CACHE_VARIABLES, home_config
from ptyrpc.sandbox.confinement import Confinement, KernelSupport
from ptyrpc.sandbox.git_layout import GIT_ENTRIES, GitLayout, TooManyEntriesError, git_layout
from ptyrpc.sandbox.paths import PathResolver, is_within
from ptyrpc.sandbox.profile import PROJECT, Guarantee, Profile
from ptyrpc.text import quoted

log = logging.getLogger(__name__)

# These variables move a directory out of its usual place. Programs then look in both or in either.
_XDG = {"~/.config/": "XDG_CONFIG_HOME", "~/.local/share/": "XDG_DATA_HOME"}


class ServerPaths(NamedTuple):
    """What no profile may give a command."""

    files: Sequence[str]
    sockets: Sequence[str]
    # The server would trust what it found in these, so a command must not get to create them.
    directories: Sequence[str]


class SessionSandbox(NamedTuple):
    confinement: Confinement
    # The variables that point tools at the sandbox's own caches.
    env: dict[str, str]
    # A directory must exist if it is to be written, protected or hidden. These do not exist yet.
    missing_directories: list[str]

    def make_directories(self) -> None:
        """Call this only once the Spawn is allowed, so that a refused one leaves nothing behind."""
        for directory in self.missing_directories:
            try:
                os.makedirs(directory, 0o700, exist_ok=True)
            except OSError as error:
                details = {"path": directory, "error": error.strerror}
                log.warning("cannot make a directory for a sandbox", extra=details)
        for path in self.confinement.write:
            if not os.path.exists(path):
                log.warning("a sandbox's `write` path does not exist", extra={"path": path})

    def as_if_made(self) -> Confinement:
        """Return a confinement with the same gaps as this will have after `make_directories`."""
        confinement = self.confinement
        if not confinement.kernel.namespaces:  # Landlock cannot hide them, made or not.
            return confinement
        files = [path for path in confinement.server_files if path not in self.missing_directories]
        return replace(confinement, server_files=files)


def fill_in(
    profile: Profile, project: str, principal: str, server: ServerPaths, kernel: KernelSupport
) -> SessionSandbox:
    """Return a profile's sandbox for a project, whose path has no symbolic link in it."""
    real = PathResolver().real
    write = [_expand(path, project) for path in profile.write]
    _refuse_links_out(write, project)
    protect = list(_all_places(profile.protect, project))
    hide = list(_all_places(profile.hide, project))
    # One project's caches are hidden from every other sandbox.
    hide.append(caches := real(_caches_directory()))
    directories, env, read = [caches], {}, [project]
    if profile.workspace:
        git = _git_layout(project)
        write += git.write
        config = (path for home in _homes() for path in home_config(real(home)))
        protect += _strictly_inside(write, (*git.protect, *config), real)
        write.append(own := f"{caches}/{_cache_name(project, principal)}")
        directories.append(own)
        env = {name: f"{own}/{directory}" for name, directory in CACHE_VARIABLES.items()}
    else:
        git = GitLayout()
        with suppress(TooManyEntriesError):
            git = git_layout(project)
        read += git.write
    if kernel.namespaces:
        hooks = (path for path in git.hooks if path in protect)
        directories += _strictly_inside(write, hooks, real)
    # The innermost path decides, so one that is inside the server's own would open it again.
    private = [real(path) for path in server.files]
    write, read = _outside(private, write, real), _outside(private, read, real)
    directories += _strictly_inside(write, server.directories, real)
    confinement = Confinement(
        write=write,
        protect=protect,
        hide=hide,
        read=read,
        server_files=list(server.files),
        server_sockets=list(server.sockets),
        network=profile.network,
        processes=profile.processes,
        tolerate=list(profile.tolerate),
        kernel=kernel,
    )
    _require_text((*write, *protect, *hide, *read, *server.files, *server.sockets))
    missing = [path for path in directories if not os.path.lexists(path)]
    return SessionSandbox(confinement, env, missing)


def unavailable(guarantee: Guarantee, cause: str, remedy: str) -> Refusal:
    return Refusal(
        Reason.SANDBOX_UNAVAILABLE,
        f"the guarantee `{guarantee}` is missing because {cause}; {remedy}",
        missing=guarantee,
    )


def _expand(path: str, project: str) -> str:
    if path.startswith(PROJECT):
        return os.path.normpath(project.rstrip("/") + path.removeprefix(PROJECT) or "/")
    return os.path.normpath(os.path.expanduser(path))


@lru_cache(maxsize=64)
def _all_places(paths: tuple[str, ...], project: str) -> tuple[str, ...]:
    """This reads no file, so its result cannot go out of date."""
    return tuple(place for path in paths for place in _places(path, project))


def _places(path: str, project: str) -> list[str]:
    """Return each place where a path to protect or hide may be."""
    if not is_within(path, "~"):
        return [_expand(path, project)]
    places = [os.path.normpath(os.path.join(home, path[1:].lstrip("/"))) for home in _homes()]
    for usual, variable in _XDG.items():
        if path.startswith(usual) and os.path.isabs(moved := os.environ.get(variable, "")):
            places.append(os.path.normpath(f"{moved}/{path.removeprefix(usual)}"))
    return list(dict.fromkeys(places))


@cache
def _homes() -> list[str]:
    """Return HOME and, since ssh and some other programs ignore that, the account's own home."""
    homes = [os.path.expanduser("~")]
    with suppress(KeyError):  # A container may run under an id that has no account.
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    return list(dict.fromkeys(home for home in homes if os.path.isabs(home)))


def _refuse_links_out(write: list[str], project: str) -> None:
    """A repository or an earlier command could have made `{project}/out` a link to anywhere."""
    for path in write:
        for outer in (project, *write):
            if path != outer and is_within(path, outer):
                target = os.path.realpath(path)
                if not is_within(target, os.path.realpath(outer)):
                    raise unavailable(
                        "files",
                        f"{quoted(path, 500)} is a symbolic link out of {quoted(outer, 500)}",
                        f"remove the link, or list {quoted(target, 500)} in `write` instead",
                    )


def _git_layout(project: str) -> GitLayout:
    try:
        return git_layout(project)
    except TooManyEntriesError:
        raise unavailable(
            "protect",
            f"the repository has over {GIT_ENTRIES} submodules, worktrees, hooks and includes",
            "run `git worktree prune`, or use a profile that lists what it protects",
        ) from None


def _strictly_inside(
    directories: list[str], paths: Iterable[str], real: Callable[[str], str]
) -> list[str]:
    inside = tuple(path.rstrip("/") + "/" for path in (*directories, *map(real, directories)))
    return [path for path in dict.fromkeys(paths) if path.startswith(inside)]


def _outside(directories: list[str], paths: list[str], real: Callable[[str], str]) -> list[str]:
    inside = tuple(directory.rstrip("/") + "/" for directory in directories)
    return [path for path in dict.fromkeys(paths) if not f"{real(path)}/".startswith(inside)]


def _caches_directory() -> str:
    if not os.path.isabs(cache_home := os.environ.get("XDG_CACHE_HOME", "")):
        cache_home = os.path.expanduser("~/.cache")
    return f"{cache_home}/ptyrpc/sandboxes"


def _cache_name(project: str, principal: str) -> str:
    """Each principal has a cache for each project, so that none can poison another's packages."""
    digest = hashlib.sha256(os.fsencode(f"{principal}\0{project}")).hexdigest()[:16]
    name = re.sub(r"[^A-Za-z0-9_]+", "-", os.path.basename(project)).strip("-")[:32]
    return f"{name or 'project'}-{digest}"


def _require_text(paths: Iterable[str]) -> None:
    for path in paths:
        try:
            path.encode()
        except UnicodeEncodeError:
            shown = quoted(os.fsencode(path).decode(errors="backslashreplace"), 500)
            raise unavailable("files", f"the path {shown} is not UTF-8", "rename it") from None
