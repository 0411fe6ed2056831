"""What the durability tests share: known output, notices, and ways to break a server."""

import os
import signal
from contextlib import suppress
from functools import cache
from itertools import takewhile

from tests.harness import children_of, eventually, is_alive, parent_of

# A watch of notices sends a heartbeat only after all the pending notices. With this config, that
# heartbeat comes soon enough to mark the end of the list.
QUICK_HEARTBEAT = '[server]\nheartbeat = "20ms"\n'


@cache
def numbers(last, ending=b"\r\n"):
    """What `seq LAST` prints."""
    return b"".join(b"%d%b" % (number, ending) for number in range(1, last + 1))


def notices(api):
    """The owner's pending notices, from a server with QUICK_HEARTBEAT."""
    watch = api.Watch(notices=True)
    try:
        return [event.exit for event in takewhile(lambda event: event.HasField("exit"), watch)]
    finally:
        watch.cancel()


def noticed(api):
    return [notice.session.id for notice in notices(api)]


def folder(server, session_id):
    return server.state_dir / "sessions" / session_id


def session_folders(server):
    return {path.name for path in (server.state_dir / "sessions").iterdir()}


def keeper_of(api, session_id):
    return parent_of(api.Get(id=session_id).session.pid)


def launcher_of(server):
    def find():
        launchers = server.processes("ptyrpc-launcher")
        return next((pid for pid in launchers if parent_of(pid) == server.process.pid), None)

    return eventually(find)


def end_spares(server):
    """Kill the keepers that were forked in advance, so that the next Spawn needs the launcher."""
    launcher = launcher_of(server)

    def none_is_left():
        for pid in server.processes("ptyrpc-spare"):
            send(pid, signal.SIGKILL)
        return children_of({launcher}) <= server.processes("ptyrpc-keeper").keys()

    eventually(none_is_left)


def stop_launcher(server):
    eventually(lambda: server.processes("ptyrpc-spare"))
    end_spares(server)
    os.kill(launcher := launcher_of(server), signal.SIGSTOP)
    return launcher


def send(pid, signum):
    with suppress(ProcessLookupError):
        os.kill(pid, signum)


def until_gone(*pids):
    eventually(lambda: not any(map(is_alive, pids)))


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until_gone(pid)


def reboot(server):
    """Simulate a reboot, and return the pids of the processes that it killed.

    All of the server's processes are stopped first, so that none can react to another's death.
    """
    frozen = {}
    while fresh := server.processes().items() - frozen.items():
        frozen.update(fresh)
        for pid, _ in fresh:
            send(pid, signal.SIGSTOP)
    server.crash()
    # Kill keepers first, because the kernel may wake a stopped process group whose parent dies.
    for pid in sorted(frozen, key=lambda pid: frozen[pid] != "ptyrpc-keeper"):
        send(pid, signal.SIGKILL)
    until_gone(*frozen)
    return list(frozen)


def flip_bits(data, random):
    damaged = bytearray(data)
    length = len(data.rstrip(b" "))
    for _ in range(3 if length else 0):
        damaged[random.randrange(length)] ^= 1 << random.randrange(8)
    return bytes(damaged)


# Each function returns a file's damaged content, or None if the file is to be deleted.
DAMAGES = {
    "missing": lambda data, random: None,
    "empty": lambda data, random: b"",
    "torn": lambda data, random: data[: len(data.rstrip(b" ")) // 2],
    "zeroed": lambda data, random: bytes(len(data)),
    "noise": lambda data, random: random.randbytes(len(data)),
    "extended": lambda data, random: data + random.randbytes(5000),
    "flipped": flip_bits,
}


def damage(path, kind, random):
    content = DAMAGES[kind](path.read_bytes(), random)
    if content is None:
        path.unlink()
    else:
        path.write_bytes(content)
