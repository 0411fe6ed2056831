"""Finding a command's file, and saying why one cannot be executed."""

import errno
import os
import stat

from ptyrpc.errors import Reason, Refusal
from ptyrpc.text import quoted

_EXEC_ERRORS = {
    errno.ENOEXEC: "it is not a program for this machine, and has no #! line",
    errno.ENOENT: "its interpreter is missing (check its #! line for a carriage return)",
}


def find_executable(command: str, search_path: str, *, confined: bool = False) -> str:
    """Return the path that a shell would execute. A relative one is from the current directory."""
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
        if confined and stat.S_ISREG(mode) and _is_hidden(path):
            continue
        if stat.S_ISREG(mode) and os.access(path, os.X_OK):
            return path
        if stat.S_ISREG(mode):
            obstacle = "it has no execute permission"
        elif not folder:
            obstacle = "it is not a regular file"
    if obstacle:
        raise _cannot_execute(command, obstacle)
    place = "from the workdir" if "/" in command else f"in PATH {quoted(search_path, 500)}"
    place += ", among the files that the sandbox can see" if confined else ""
    hint = "; no shell is involved, so put arguments in args" if " " in command else ""
    raise Refusal(Reason.COMMAND_NOT_FOUND, f"command {quoted(command)} not found {place}{hint}")


def exec_failed(command: str, error: OSError) -> Refusal:
    """Explain an error from executing a file that `find_executable` had found."""
    why = os.strerror(error.errno) if error.errno else str(error)
    return _cannot_execute(command, _EXEC_ERRORS.get(error.errno or 0, why))


def _is_hidden(path: str) -> bool:
    """Landlock leaves a hidden file in sight, with its permissions, and only refuses to open it."""
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except PermissionError:
        return os.access(path, os.R_OK)
    return False


def _cannot_execute(command: str, why: str) -> Refusal:
    return Refusal(Reason.CANNOT_EXECUTE, f"cannot execute {quoted(command)}: {why}")
