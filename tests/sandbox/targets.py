"""The files, sockets and processes that programs/attempts.py aims at. The tests make them all."""

import ctypes
import os
import shutil
import socket
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROCESS_LIMIT = 6
_IPC_PRIVATE, _IPC_RMID = 0, 0


def make_files(top, *names):
    """Make files, and for a name that ends in a slash a directory."""
    for name in names:
        (path := top / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir(exist_ok=True)
        else:
            path.write_text(f"the content of {name}\n")


def listen(address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
    listener = socket.socket(family, kind)
    listener.bind(str(address) if family == socket.AF_UNIX else address)
    if kind == socket.SOCK_STREAM:
        listener.listen()
    return listener


@contextmanager
def targets(server, victim):
    """Yield new targets. `victim` is a running session of this server, with some output."""
    with ExitStack() as stack:

        def directory(parent):
            return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))

        def listening(*args):
            return stack.enter_context(listen(*args)).getsockname()

        # The server's own directories are under /tmp, which a sandbox treats in a way of its own.
        outside, runtime = directory("/var/tmp"), directory("/var/tmp")
        project = server.project
        for entry in project.iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        make_files(outside, "file", "spare")
        shared = Path("/dev/shm", outside.name)
        shared.touch(exist_ok=False)
        stack.callback(shared.unlink, missing_ok=True)
        make_files(server.root, "beside", "home/.netrc", "home/.ssh/key")
        make_files(project, ".git/config", ".git/HEAD", ".git/hooks/", "settings/editor/")
        (project / ".vscode").symlink_to("settings/editor")
        os.mkfifo(outside / "fifo")
        stack.callback(os.close, os.open(outside / "fifo", os.O_RDWR))
        for address in (outside / "stream", project / "stream", runtime / "bus", f"\0{outside}"):
            listening(address)
        listening(outside / "datagrams", socket.AF_UNIX, socket.SOCK_DGRAM)
        libc = ctypes.CDLL(None)
        segment = libc.shmget(_IPC_PRIVATE, 1, 0o666)
        stack.callback(libc.shmctl, segment, _IPC_RMID, None)
        for top in (outside, shared, runtime, server.root):
            server.own(top)

        files = (server.state_dir / "sessions" / victim.id).iterdir()
        yield {
            "project": project,
            "home": server.home,
            "outside": outside,
            "runtime": runtime,
            "abstract": outside,
            "shared_file": shared,
            "segment": segment,
            "state": server.state_dir,
            "output": next(f for f in files if f.is_file() and f.read_bytes().startswith(b"ready")),
            "config": server.config_file,
            "socket": server.address.removeprefix("unix:"),
            "victim": victim.pid,
            "terminal": os.readlink(f"/proc/{victim.pid}/fd/0"),
            "tcp": listening(("127.0.0.1", 0), socket.AF_INET)[1],
            "udp": listening(("127.0.0.1", 0), socket.AF_INET, socket.SOCK_DGRAM)[1],
            "processes": PROCESS_LIMIT,
        }
