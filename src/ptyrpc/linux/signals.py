"""Signal handling for the launcher and the keepers, whose settings commands would inherit."""

import ctypes
import os
import signal

_RT_SIGACTION = {"x86_64": 13, "aarch64": 134}


def reset_signals() -> None:
    """Give every signal its default action, and unblock it.

    A signal that is ignored or blocked stays so across exec. Commands would therefore inherit the
    settings of whatever started the server, such as `nohup`.
    """
    syscall = ctypes.CDLL(None).syscall
    default_action = ctypes.create_string_buffer(64)
    number = _RT_SIGACTION[os.uname().machine]
    # This is the raw system call because glibc's sigaction refuses signals 32 and 33, which its
    # posix_spawn leaves ignored.
    for signum in range(1, 65):
        syscall(ctypes.c_long(number), ctypes.c_long(signum), default_action, None, 8)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def catch_signals(*signums: int) -> None:
    """Catch signals and do nothing. Unlike ignoring them, this does not last across exec."""
    for signum in signums:
        signal.signal(signum, lambda *_: None)


def signal_pipe() -> tuple[int, int]:
    """Return the two ends of a pipe that receives the number of each caught signal."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader, writer


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIGRTMIN{number - signal.SIGRTMIN:+d}"
