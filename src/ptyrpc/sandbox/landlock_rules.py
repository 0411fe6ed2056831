"""The Landlock rules of a confined command."""

import os
import stat
from contextlib import suppress

from ptyrpc.linux import landlock
from ptyrpc.linux.landlock import READ_DIR, READ_FILE, WRITE_FILE, Ruleset
from ptyrpc.sandbox.layout import COVERED, Layout
from ptyrpc.sandbox.paths import parent_of

_READ = READ_FILE | READ_DIR
_WRITE = WRITE_FILE | landlock.CHANGE_DIR | landlock.REFER | landlock.TRUNCATE
# No directory's rule allows these. A command can still connect to the sockets that it made.
_WITHHELD = landlock.MAKE_DEVICE | landlock.CONNECT_UNIX


def restrict_beside_mounts(layout: Layout, abi: int) -> None:
    """Add what mounts cannot do: a read-only mount still lets a command use FIFOs and sockets."""
    ruleset = Ruleset(abi, _WRITE | _WITHHELD)
    _allow(ruleset, "/dev", WRITE_FILE)
    for path, view in layout.views.items():
        if view in ("write", "private"):
            _allow_writing(ruleset, layout, path)
    ruleset.enforce()


def restrict_without_mounts(
    layout: Layout, abi: int, temporary: str, terminal: int | None, proxy_port: int | None
) -> None:
    """Enforce the whole layout, as far as Landlock alone can."""
    ruleset = Ruleset(abi, _READ | _WRITE | _WITHHELD, proxy_port)
    _allow_reading(ruleset, layout)
    for path, view in layout.views.items():
        if view == "write":
            _allow_writing(ruleset, layout, path)
    _allow(ruleset, temporary, _READ | _WRITE)
    _allow(ruleset, os.path.realpath("/dev/ptmx"), READ_FILE | WRITE_FILE)
    if terminal is not None:
        ruleset.allow(terminal, READ_FILE | WRITE_FILE)
    ruleset.enforce()


def _allow_writing(ruleset: Ruleset, layout: Layout, path: str) -> None:
    # A profile that names a socket as writable means that the command may connect to it.
    is_socket = stat.S_ISSOCK(layout.modes[path])
    _allow(ruleset, path, landlock.CONNECT_UNIX if is_socket else _READ | _WRITE)


def _allow_reading(ruleset: Ruleset, layout: Layout) -> None:
    """Allow reading all that is not hidden.

    A rule covers everything beneath its directory. So a directory that leads to something hidden
    gets no such rule, and each of its other entries gets one instead.
    """
    leading: set[str] = set()
    unlistable: set[str] = set()
    for path, view in layout.views.items():
        if view in COVERED:
            hides_names = view == "hide" and stat.S_ISDIR(layout.modes[path])
            while path != "/":
                leading.add(path := parent_of(path))
                if hides_names:
                    unlistable.add(path)

    readable = {path for path, view in layout.views.items() if view == "read"}
    # These may be in a directory that can be searched and not listed, as /home often is.
    readable |= {path for path, _ in layout.shown if layout.view_of(path) == "read"}
    for directory in leading:
        if layout.view_of(directory) == "read":
            if directory not in unlistable:
                _allow(ruleset, directory, READ_DIR)
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                entries = {f"{directory.rstrip('/')}/{name}" for name in os.listdir(directory)}
                readable |= entries - layout.views.keys()
    for path in readable - leading:
        _allow(ruleset, path, _READ)


def _allow(ruleset: Ruleset, path: str, rights: int) -> None:
    """Add a rule for a real path. A rule for a symbolic link allows nothing at its target."""
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    is_directory = stat.S_ISDIR(os.fstat(descriptor).st_mode)
    ruleset.allow(descriptor, rights if is_directory else rights & landlock.FILE_RIGHTS)
    os.close(descriptor)
