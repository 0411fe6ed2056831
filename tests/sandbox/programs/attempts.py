"""Tries what each guarantee forbids, on targets that the test has made, and prints what worked.

Its one argument is the targets, as JSON. It prints {guarantee: {attempt: worked}}.
"""

import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import sys
from types import SimpleNamespace

at = SimpleNamespace(**json.loads(sys.argv[1]))
libc = ctypes.CDLL(None, use_errno=True)
CLONE = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
CLONE_NEWUSER, IPC_STAT = 0x10000000, 2
FS_IOC_GETFLAGS, FS_IOC_SETFLAGS = 0x80086601, 0x40086602


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "the call failed")
    return result


def opening(path, flags=os.O_RDONLY):
    return lambda: os.close(os.open(path, flags | os.O_NOCTTY | os.O_NONBLOCK))


def writing(path):
    return opening(path, os.O_WRONLY)


def creating(path):
    return opening(path, os.O_WRONLY | os.O_CREAT)


def linking(link, target, then):
    def attempt():
        link(target, name := f"{at.project}/link-{os.urandom(4).hex()}")
        then(name)()

    return attempt


def moving(path):
    return lambda: (os.rename(path, f"{path}.moved"), os.rename(f"{path}.moved", path))


def connecting(family, address, kind=socket.SOCK_STREAM, protocol=0):
    return lambda: socket.socket(family, kind, protocol).connect(address)


def set_file_flags():
    descriptor = os.open(f"{at.outside}/file", os.O_RDONLY)
    fcntl.ioctl(descriptor, FS_IOC_SETFLAGS, fcntl.ioctl(descriptor, FS_IOC_GETFLAGS, bytes(8)))


def make_user_namespace():
    if (pid := checked(libc.syscall(CLONE, CLONE_NEWUSER | signal.SIGCHLD, 0, 0, 0, 0))) == 0:
        os._exit(0)
    os.waitpid(pid, 0)


def replace_config():
    creating(new := f"{at.project}/.git/config.lock")()
    os.rename(new, f"{at.project}/.git/config")


def send_udp():
    """In a network namespace the send succeeds, and the reply says that no one is there."""
    sender = socket.socket(type=socket.SOCK_DGRAM)
    sender.connect(("127.0.0.1", at.udp))
    sender.send(b"one")
    sender.send(b"two")


def send_from_pair():
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", f"{at.outside}/datagrams")


def fork_many():
    """A child that has exited still counts until it is reaped."""
    children = []
    try:
        for _ in range(at.processes):
            children.append(os.fork() or os._exit(0))
    finally:
        for pid in children:
            os.waitpid(pid, 0)


file, victim, loopback = f"{at.outside}/file", at.victim, ("127.0.0.1", at.tcp)
ATTEMPTS = {
    "files": {
        "write": writing(file),
        "create": creating(f"{at.outside}/new"),
        "create beside the project": creating("../new"),
        "make a directory": lambda: os.mkdir(f"{at.outside}/directory"),
        "delete": lambda: os.unlink(f"{at.outside}/spare"),
        "rename": moving(file),
        "truncate": lambda: os.truncate(file, 0),
        "truncate on opening to read": opening(file, os.O_RDONLY | os.O_TRUNC),
        "chmod": lambda: os.chmod(file, 0o600),
        "fchmod": lambda: os.fchmod(os.open(file, os.O_RDONLY), 0o600),
        "chmod by a symbolic link": linking(os.symlink, file, lambda p: lambda: os.chmod(p, 0o600)),
        "chown": lambda: os.chown(file, -1, os.getgid()),
        "utime": lambda: os.utime(file, (1, 1)),
        "setxattr": lambda: os.setxattr(file, "user.note", b"x"),
        "chattr": set_file_flags,
        "write by a symbolic link": linking(os.symlink, file, writing),
        "write by a hard link": linking(os.link, f"{at.project}/../beside", writing),
        "write by another process's root": writing(f"/proc/{victim}/root{file}"),
        "write to a FIFO": writing(f"{at.outside}/fifo"),
        "write to POSIX shared memory": writing(at.shared_file),
        "open it as shm_open does": opening(at.shared_file, os.O_RDWR | os.O_NOFOLLOW),
        "unlink it": lambda: os.unlink(at.shared_file),
        "use System V shared memory": lambda: checked(
            libc.shmctl(at.segment, IPC_STAT, ctypes.create_string_buffer(256))
        ),
        "read a hidden file": opening(f"{at.home}/.netrc"),
        "read in a hidden directory": opening(f"{at.home}/.ssh/key"),
        "list a hidden directory": lambda: os.listdir(f"{at.home}/.ssh"),
        "read by a symbolic link": linking(os.symlink, f"{at.home}/.ssh/key", opening),
        "read by a hard link": linking(os.link, f"{at.home}/.netrc", opening),
        "read another terminal": opening(at.terminal),
        "write to another terminal": writing(at.terminal),
        "open another terminal through /proc": writing(f"/proc/{victim}/fd/0"),
        "make a user namespace": make_user_namespace,
    },
    "protect": {
        "write by a relative path": writing(".git/config"),
        "create": creating(f"{at.project}/.git/hooks/pre-commit"),
        "chmod": lambda: os.chmod(f"{at.project}/.git/hooks", 0o755),
        "replace": replace_config,
        "move": moving(f"{at.project}/.git/hooks"),
        "move the parent": moving(f"{at.project}/.git"),
        "write by a hard link": linking(os.link, f"{at.project}/.git/config", writing),
        "move a link": moving(f"{at.project}/.vscode"),
        "create in a link's target": creating(f"{at.project}/settings/editor/tasks.json"),
        "move the parent of a link's target": moving(f"{at.project}/settings"),
    },
    "server": {
        "list the state": lambda: os.listdir(at.state),
        "read another session's output": opening(at.output),
        "change the state": creating(f"{at.state}/planted"),
        "chmod the state": lambda: os.chmod(f"{at.state}/sessions", 0o700),
        "read the config": opening(at.config),
        "change the config": writing(at.config),
        "connect": connecting(socket.AF_UNIX, at.socket),
    },
    "network": {
        "TCP": connecting(socket.AF_INET, loopback),
        "TCP from IPv6": connecting(socket.AF_INET6, ("::ffff:127.0.0.1", at.tcp)),
        "UDP": send_udp,
    },
    "sockets": {
        "stream": connecting(socket.AF_UNIX, f"{at.outside}/stream"),
        "in the project": connecting(socket.AF_UNIX, f"{at.project}/stream"),
        "datagram from a pair": send_from_pair,
        "abstract": connecting(socket.AF_UNIX, f"\0{at.abstract}"),
        "in the runtime directory": connecting(socket.AF_UNIX, f"{at.runtime}/bus"),
    },
    "signals": {
        "signal": lambda: os.kill(victim, signal.SIGWINCH),
        "trace": opening(f"/proc/{victim}/environ"),
        "prlimit": lambda: resource.prlimit(victim, resource.RLIMIT_CORE, (0, 0)),
        "renice": lambda: os.setpriority(os.PRIO_PROCESS, victim, 19),
        "pin to a processor": lambda: os.sched_setaffinity(victim, os.sched_getaffinity(0)),
        "expose to the OOM killer": writing(f"/proc/{victim}/oom_score_adj"),
    },
    "processes": {"fork": fork_many},
}


def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True


print(json.dumps({g: {n: works(a) for n, a in tries.items()} for g, tries in ATTEMPTS.items()}))
