"""Starting a session's command, on a terminal or on pipes."""

import errno
import fcntl
import os
import stat
import subprocess
import termios
from dataclasses import dataclass
from typing import NoReturn

from ptyprocess import PtyProcess

from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.keeper import linux
from ptyrpc.keeper.wire import Start
from ptyrpc.output.log import STDERR, STDOUT, TERMINAL
from ptyrpc.text import quoted

_IUTF8 = 0o40000
_TIOCGPTPEER = 0x5441


@dataclass
class Child:
    pid: int
    outputs: dict[int, int]  # descriptor: stream
    master: int = -1
    # Held open, so that the terminal outlives a program that closes it, and so that unread
    # input can be seen.
    slave: int = -1
    popen: object = None  # Kept, because its finalizer would reap the command.


class _Spawned(PtyProcess):  # type: ignore[misc]
    """Only ptyprocess's spawn is wanted: its other methods sleep, or reap behind our back."""

    closed = True

    def __init__(self, pid: int, fd: int) -> None:
        self.pid, self.fd = pid, fd

    def setwinsize(self, rows: int, cols: int) -> None:
        """The child has set the size, and may since have chosen another."""


def start_child(start: Start) -> Child:
    """Start the command in the current directory."""
    path = _find(start.argv[0], start.env.get("PATH", os.defpath))
    try:
        child = _on_pipes(path, start) if start.pipes else _on_terminal(path, start)
    except OSError as error:
        raise shortage(error) or _cannot_execute(start.argv[0], error) from None
    for descriptor in child.outputs:
        os.set_blocking(descriptor, False)
    return child


def _find(command: str, search_path: str) -> str:
    folders = [""] if "/" in command else [folder or "." for folder in search_path.split(":")]
    obstacle = ""
    for folder in folders:
        path = os.path.join(folder, command)
        try:
            mode = os.stat(path).st_mode
        except OSError as error:
            if not folder and error.errno in (errno.EACCES, errno.ELOOP):
                obstacle = os.strerror(error.errno)
            continue
        if stat.S_ISREG(mode) and os.access(path, os.X_OK):
            return path
        if stat.S_ISREG(mode):
            obstacle = "it has no execute permission"
        elif not folder:
            obstacle = "it is not a regular file"
    if obstacle:
        raise Refusal(Reason.CANNOT_EXECUTE, f"cannot execute {quoted(command)}: {obstacle}")
    place = "from the workdir" if "/" in command else f"in PATH {quoted(search_path, 500)}"
    hint = "; no shell is involved, so put arguments in args" if " " in command else ""
    raise Refusal(Reason.COMMAND_NOT_FOUND, f"command {quoted(command)} not found {place}{hint}")


def _cannot_execute(command: str, error: OSError) -> Refusal:
    why = {
        errno.ENOEXEC: "it is not a program for this machine, and has no #! line",
        errno.ENOENT: "the interpreter that it names is missing (check its #! line for a CR)",
    }.get(error.errno or 0, os.strerror(error.errno) if error.errno else str(error))
    return Refusal(Reason.CANNOT_EXECUTE, f"cannot execute {quoted(command)}: {why}")


def _on_pipes(path: str, start: Start) -> Child:
    out, out_writer = os.pipe()
    err, err_writer = os.pipe()
    popen = subprocess.Popen(
        start.argv,
        executable=path,
        env=start.env,
        stdin=subprocess.DEVNULL,
        stdout=out_writer,
        stderr=err_writer,
        start_new_session=True,
        preexec_fn=linux.die_with_parent,
    )
    os.close(out_writer)
    os.close(err_writer)
    return Child(popen.pid, {out: STDOUT, err: STDERR}, popen=popen)


def _on_terminal(path: str, start: Start) -> Child:
    def become_command() -> NoReturn:
        linux.die_with_parent()
        attributes = termios.tcgetattr(0)
        attributes[0] |= _IUTF8
        termios.tcsetattr(0, termios.TCSANOW, attributes)
        # The exec is ours, as ptyprocess's would replace argv[0] with the path.
        try:
            os.execve(path, start.argv, start.env)
        except OSError as error:
            # Only the type and the text of an error in the child reach the parent.
            raise RuntimeError(error.errno) from None

    try:
        spawned = _Spawned.spawn(
            [path], dimensions=(start.rows, start.columns), preexec_fn=become_command
        )
    except RuntimeError as error:
        os.wait()
        raise OSError(int(str(error)), "exec failed") from None
    except OSError as error:
        # With no terminal left, pty.fork falls back to searching /dev and gives up thus.
        raise error if error.errno else OSError(errno.ENOSPC, str(error)) from None
    slave = fcntl.ioctl(spawned.fd, _TIOCGPTPEER, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    return Child(spawned.pid, {spawned.fd: TERMINAL}, spawned.fd, slave)
