"""A whole fault run: it starts a server and clients, injects faults, and then looks for leaks."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from random import Random

import grpc

from ptyrpc.sessions.store.state_dir import FORMAT
from tests.durability import support
from tests.durability.faults import history as h
from tests.durability.faults.client import Client
from tests.durability.faults.endings import Ending, stopped
from tests.harness import children_of, eventually, parent_of
from tests.release.servers import VersionedServer
from tests.release.versions import TODAY, install_release

_CLIENTS = 4
_CONFIG = f"{support.QUICK_HEARTBEAT}[limits]\noutput_bytes = {h.OUTPUT_BYTES}\n"
# These faults each try to keep a session from starting or ending; see `Ending`.
_ENDINGS = (
    *("stopped_launcher", "stopped_keeper", "stopped_command"),
    *("costly_output", "costly_screens", "forker"),
)
_RARER = (
    *("recovery", "reboot", "damage", "upgrade"),
    *("paused_server", "paused_keeper", "stalled_client"),
)
# Faults are dealt from shuffled decks, so that even a short run has every kind.
DECK = {"keeper": 6, "launcher": 3, "server": 3} | dict.fromkeys((*_RARER, *_ENDINGS), 1)
DECK_SIZE = sum(DECK.values())
_LONGEST_PAUSE_SECONDS = 0.5
# The longest pause between faults. It is counted in history events and not in seconds, so that
# clients do as much between faults on a busy machine as on an idle one.
_LONGEST_CALM = 60
_OWN_FILES = {
    "started-on",
    "FORMAT",
    "audit.jsonl",
    "sessions",
    "notices",
    "closed-owners",
    "approvals",
}


def run_faults(count, seed):
    """Return the history. The seed fixes each party's choices, but not how they interleave."""
    run = Run(seed)
    try:
        run.play(count)
    finally:
        run.server.close()
    return run.history


class Run:
    def __init__(self, seed):
        self._release = install_release()
        self.server = VersionedServer(TODAY, _CONFIG)
        self.ledgers = self.server.project
        self.history = []
        self.over = threading.Event()
        # Incremented just before each time that the server is killed.
        self.generation = 0
        self._up = False
        self._changed = threading.Condition()
        self._random = Random(seed)
        self._clients = [
            Client(self, f"client{number}", Random(f"{seed} {number}"))
            for number in range(_CLIENTS)
        ]

    def await_server(self, timeout):
        with self._changed:
            assert self._changed.wait_for(lambda: self._up, timeout), "no server came back"
            return self.generation

    def play(self, count):
        self._start()
        descriptors = self._idle_descriptors()
        for client in self._clients:
            client.start()
        try:
            deck = []
            for _ in range(count):
                if not self._let_clients_work(self._random.randint(0, _LONGEST_CALM)):
                    break
                deck = deck or self._random.sample(list(DECK), DECK_SIZE, counts=DECK.values())
                self._strike(deck.pop())
        finally:
            self.over.set()
            for client in self._clients:
                client.join()
        for client in self._clients:
            self.history += client.ledgers()
        self.history.append(self._remains(descriptors))
        self.history.append(self._offer_newer_format())

    def _let_clients_work(self, events):
        """Wait until clients have recorded this many more events. Return False if one failed."""
        goal = len(self.history) + events
        while len(self.history) < goal and not self.over.is_set():
            time.sleep(0.003)
        return not self.over.is_set()

    def _start(self):
        self.server.start()
        with self._changed:
            self._up = True
            self._changed.notify_all()

    def _warn_clients(self):
        with self._changed:
            self._up = False
            self.generation += 1

    def _crash(self, kind):
        self._warn_clients()
        self.history.append(h.Fault(kind, []))
        self.server.crash()

    def _strike(self, kind):
        if kind in _ENDINGS:
            self.history.append(h.Fault(kind, []))
            self.history.append(Ending(self.server, kind, self._random).play())
        else:
            getattr(self, f"_strike_{kind}")()

    def _strike_paused_server(self):
        self._pause("paused_server", self.server.process.pid)

    def _strike_paused_keeper(self):
        if pid := self._pick("keeper"):
            self._pause("paused_keeper", pid)

    def _pause(self, kind, pid):
        # The fault names no pid, because a pause is no excuse for losing a session.
        self.history.append(h.Fault(kind, []))
        with stopped(pid):
            time.sleep(self._random.uniform(0, _LONGEST_PAUSE_SECONDS))

    def _strike_stalled_client(self):
        self.history.append(h.Fault("stalled_client", []))
        client = Client(self, f"stalled{len(self.history)}", self._random)
        client.stall()
        self.history += client.ledgers()

    def _strike_upgrade(self):
        """Roll back to the last release, let it start sessions, and then upgrade again."""
        self._crash("upgrade")
        self.server.version = self._release
        self._start()
        goal = len(h.of_type(self.history, h.Planned)) + _CLIENTS
        while len(h.of_type(self.history, h.Planned)) < goal and self._let_clients_work(10):
            pass
        self._warn_clients()
        self.server.crash()
        self.server.version = TODAY
        self._start()

    def _strike_server(self):
        self._crash("server")
        self._start()

    def _strike_recovery(self):
        """Kill the server. Kill the next one too, between its binding the socket and serving."""
        self._crash("recovery")
        server, socket = self.server, self.server.root / "sock"
        socket.unlink()
        with server.log_file.open("a") as log:
            server.process = subprocess.Popen(
                server.command(), cwd=server.project, env=server.env, stdout=log, stderr=log
            )
        while not socket.exists() and server.process.poll() is None:
            time.sleep(0.001)
        time.sleep(self._random.uniform(0, 0.01))
        server.crash()
        self._start()

    def _strike_reboot(self):
        self._warn_clients()
        self.history.append(h.Fault("reboot", support.reboot(self.server)))
        self._start()

    def _strike_launcher(self):
        self._kill_one("launcher")

    def _strike_keeper(self):
        self._kill_one("keeper")

    def _kill_one(self, kind):
        while pid := self._pick(kind):
            self.history.append(fault := h.Fault(kind, [pid]))
            try:
                os.kill(pid, signal.SIGKILL)
                return
            except ProcessLookupError:
                fault.kind, fault.pids = "missed", []

    def _pick(self, kind):
        """Wait for a keeper or a launcher and return its pid, or None if the run is over."""
        while not self.over.is_set():
            # Leave out children: until it calls exec, a command may have its keeper's name.
            named = self.server.processes(f"ptyrpc-{kind}").keys()
            if pids := sorted(named - children_of(named)):
                # The newest is the likeliest to be in the middle of starting.
                return self._random.choice([pids[-1], self._random.choice(pids)])
            self.over.wait(0.01)
        return None

    def _strike_damage(self):
        """Run two equal sessions, kill the server, damage a file of one, and start a new server."""
        api = self.server.api("damaged")
        victim, bystander = (self._finish_sample(api) for _ in range(2))
        api.channel.close()
        self._crash("damage")
        files = sorted(p for p in support.folder(self.server, victim).iterdir() if p.is_file())
        file = self._random.choice(files)
        support.damage(file, self._random.choice(list(support.DAMAGES)), self._random)
        self._start()
        api = self.server.api("damaged")
        whole = [id_ for id_ in (victim, bystander) if _reads_whole(api, id_)]
        self.history.append(h.Reopened(file.name, victim, bystander, whole))
        for session_id in api.ids():
            api.Kill(id=session_id, cleanup=True)
        api.channel.close()
        # The server leaves the files of a session with a damaged record for an operator to remove.
        for path in support.folder(self.server, victim).glob("*"):
            path.unlink()
        with suppress(FileNotFoundError):
            support.folder(self.server, victim).rmdir()

    def _finish_sample(self, api):
        """Run a session until its keeper has gone, and return its id."""
        session = api.run("seq 100; exit 3").session
        api.Kill(id=session.id)
        return session.id

    def _idle_descriptors(self):
        """Count the server's descriptors, after a Spawn has made sure that it has a launcher."""
        api = self.server.api("probe")
        api.Kill(id=api.run("echo").session.id, cleanup=True)
        api.channel.close()
        return self.server.descriptors()

    def _remains(self, descriptors):
        self._idle_descriptors()
        server = self.server

        def look():
            ours = {server.process.pid, support.launcher_of(server)}
            # Two processes are forked in advance: the next keeper, and the child for its command.
            spares = server.processes("ptyrpc-spare").keys()
            strays = (server.processes().keys() | children_of(ours)) - ours
            strays -= spares if len(spares) <= 2 else set()
            extra = server.descriptors() - descriptors
            files = (path.relative_to(server.state_dir) for path in server.state_dir.rglob("*"))
            return h.Remains(
                [_describe(pid) for pid in strays],
                [f"{extra} of the server's descriptors"] if extra > 0 else [],
                [str(path) for path in files if str(path) not in _OWN_FILES],
            )

        with suppress(AssertionError):
            eventually(lambda: look() == h.Remains([], [], []))
        return look()

    def _offer_newer_format(self):
        server = self.server
        server.stop()
        (server.state_dir / "FORMAT").write_text(f"{FORMAT + 1}\n")
        done = subprocess.run(
            server.command(), env=server.env, capture_output=True, text=True, timeout=60
        )
        return h.NewerFormat(FORMAT + 1, done.returncode, done.stderr)


def _reads_whole(api, session_id):
    try:
        output, end = api.output(session_id, deadline=20)
    except grpc.RpcError:
        return False
    return (output, end.session.exit.code) == (support.numbers(100), 3)


def _describe(pid):
    with suppress(OSError):
        return f"{Path(f'/proc/{pid}/comm').read_text().strip()} {pid} of {parent_of(pid)}"
    return f"process {pid}"
