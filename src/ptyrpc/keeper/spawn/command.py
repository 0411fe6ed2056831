"""Starting a session's command, on a terminal or on pipes."""

import errno
import os
import stat
import subprocess
import termios
from dataclasses import dataclass

from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.keeper.spawn.preforked_child import PreforkedChild
from ptyrpc.linux import syscalls
from ptyrpc.output.log.format import STDERR, STDOUT, TERMINAL
from ptyrpc.protocol.messages import Start
from ptyrpc.text import quoted


@dataclass
class Child:
    pid: int
    outputs: dict[int, int]  # descriptor: stream
    master: int = -1
    # Held open, so that the terminal outlives a program that closes it, and so that unread
    # input can be seen.
    slave: int = -1
    popen: object = None  # Kept, because its finalizer would reap the command.


def start_child(start: Start, workdir: int, preforked: PreforkedChild | None) -> Child:
    """Start the command, in the preforked if there is one that will do."""
    os.fchdir(workdir)
    path = _find(start.argv[0], start.env.get("PATH", os.defpath))
    if preforked and (start.pipes or not preforked.is_waiting()):
        preforked.discard()
        preforked = None
    try:
        if start.pipes:
            child = _on_pipes(path, start)
        else:
            child = _on_terminal(path, start, workdir, preforked or PreforkedChild())
    except OSError as error:
        raise shortage(error) or _cannot_execute(start.argv[0], error) from None
    for descriptor in child.outputs:
        os.set_blocking(descriptor, False)
    os.chdir("/")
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
        preexec_fn=syscalls.die_with_parent,
    )
    os.close(out_writer)
    os.close(err_writer)
    return Child(popen.pid, {out: STDOUT, err: STDERR}, popen=popen)


def _on_terminal(path: str, start: Start, workdir: int, preforked: PreforkedChild) -> Child:
    termios.tcsetwinsize(preforked.master, (start.rows, start.columns))
    preforked.become(path, start.argv, start.env, workdir)
    return Child(preforked.pid, {preforked.master: TERMINAL}, preforked.master, preforked.slave)
