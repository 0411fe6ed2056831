"""Finding out what this machine lets a process do to confine itself, by trying each step."""

import errno
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import cache

import msgspec

from ptyrpc.errors import shortage
from ptyrpc.linux.landlock import landlock_abi
from ptyrpc.linux.mounts import NO_DEVICES, READ_ONLY, mount_new, restrict_mount
from ptyrpc.linux.namespaces import drop_privileges, unshare
from ptyrpc.linux.seccomp import compile_filter, install_filter
from ptyrpc.linux.syscalls import MACHINE, MACHINES
from ptyrpc.sandbox.confinement import KernelSupport
from ptyrpc.sandbox.network import set_up_network

_TIMEOUT_SECONDS = 30


@cache
def probe_kernel() -> KernelSupport:
    """Return what works here. Raise OSError, and remember nothing, if that cannot be found out.

    The steps cannot be undone and need a process with one thread, so the first call starts one.
    """
    if MACHINE not in MACHINES:
        return KernelSupport(namespace_error=f"the sandbox does not support {MACHINE} programs")
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise OSError(errno.ETIMEDOUT, "the test of the kernel's features timed out") from None
    if done.returncode:
        why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(f"the test of the kernel's features failed: {why}")
    return msgspec.json.decode(done.stdout, type=KernelSupport)


def _probe() -> KernelSupport:
    namespace_error = _failure_of(_try_namespaces)
    return KernelSupport(
        namespaces=not namespace_error,
        namespace_error=namespace_error,
        landlock_abi=landlock_abi(),
        seccomp=not _failure_of(_try_seccomp),
        process_limit=not namespace_error and not _failure_of(_try_process_limit),
    )


def _failure_of(attempt: Callable[[], None]) -> str:
    """Make an attempt in a child, which a container's filter may kill. Return why it failed."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        status = 0
        try:
            attempt()
        except OSError as error:
            # A passing shortage must not be taken for a lack. ENOSPC is how the kernel says that
            # namespaces are switched off with `user.max_user_namespaces`.
            status = int(bool(shortage(error)) and error.errno != errno.ENOSPC)
            why = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
            os.write(writer, str(why).encode())
        os._exit(status)
    os.close(writer)
    with open(reader) as pipe:
        failure = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status > 0:
        sys.exit(failure)
    return f"the attempt was killed by signal {-status}" if status else failure


def _try_namespaces() -> None:
    """Ubuntu's AppArmor lets the first step succeed, and refuses the later ones."""
    unshare(network=True)
    restrict_mount("/", READ_ONLY, recursive=True)
    mount_new("devpts", "/dev/pts", 0, "newinstance")
    mount_new("tmpfs", "/dev", NO_DEVICES, "")
    set_up_network("none", own_namespace=True)


def _try_seccomp() -> None:
    drop_privileges()
    install_filter(compile_filter([]))


def _try_process_limit() -> None:
    """With a limit of two, the first child must start and the second must not."""
    unshare(network=False)
    drop_privileges()
    resource.setrlimit(resource.RLIMIT_NPROC, (2, 2))
    children = []
    try:
        for _ in range(2):
            children.append(os.fork() or os._exit(0))
    except BlockingIOError:
        pass
    for pid in children:
        os.waitpid(pid, 0)
    if len(children) != 1:
        raise OSError(errno.ENOTSUP, "the limit does not count this namespace's processes")


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_probe()))
