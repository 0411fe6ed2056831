"""One owner's client: it works at random, retries what the faults interrupt, and records all."""

import socket
import threading
import traceback
from zlib import crc32

import grpc

from ptyrpc.addresses import grpc_target, unix_path
from ptyrpc.protocol.state import load_state
from ptyrpc.v1 import session_pb2 as pb
from tests.durability.faults import history as h
from tests.durability.faults.jobs import LAST_WORD, MOST_WORDS, Job
from tests.durability.support import folder, noticed
from tests.harness import Api, seconds

MOST_JOBS = 4
_PATIENCE = 60
_STALLED_WATCHERS = 16


class Client(threading.Thread):
    def __init__(self, run, owner, random):
        super().__init__(name=owner)
        self._run, self._owner, self._random = run, owner, random
        self._record = run.history.append
        self._api, self._generation = None, 0
        self._jobs, self._unacknowledged, self._all_jobs = [], [], []

    def run(self):
        try:
            while not self._run.over.is_set():
                self._step()
            self._wind_up()
        except Exception:
            self._record(h.Failed(self._owner, traceback.format_exc()))
            self._run.over.set()
        finally:
            if self._api:
                self._api.channel.close()

    def ledgers(self):
        return [h.Ledger(job.name, *job.read_ledger()) for job in self._all_jobs]

    def stall(self):
        """Leave watchers unread while a job floods and is killed. Then read them to the end."""
        self._begin_job(job := Job.flooding(f"{self._owner}-0", self._run.ledgers))
        address = self._run.server.address
        # Without probing, gRPC keeps its window small, so the server soon has to stop sending.
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        with (
            grpc.insecure_channel(grpc_target(address), options) as channel,
            socket.socket(socket.AF_UNIX) as silent,
        ):
            silent.connect(str(unix_path(address)))
            silent.sendall(b"PRI * HTTP/2.0\r\n")  # This is only half of a client's greeting.
            api = Api(channel, self._owner)
            streams = [api.Watch(id=job.id, deadline=_PATIENCE) for _ in range(_STALLED_WATCHERS)]
            while not job.told_to_end:
                self._write(job)
                self._call("Wait", id=job.id, wait={"input_wanted": True, "max_text_bytes": 1})
            self._kill(job)
            for stream in streams:
                job.position = 0
                self._follow(stream, job, most_events=None)
        self._wind_up()
        self._api.channel.close()

    def _step(self):
        random = self._random
        if len(self._jobs) < MOST_JOBS:
            name = f"{self._owner}-{len(self._all_jobs)}"
            self._begin_job(Job.draw(name, self._run.ledgers, random))
            return
        job = random.choice(self._jobs)
        weights = {
            self._spawn: 1,
            self._watch: 4,
            self._read: 2,
            self._write: 10 if job.kind == "scribe" and not job.told_to_end else 0,
            self._repeat_write: 2 if job.writes else 0,
            self._kill: 0.3,
            self._remove: 8 if job.ended else 0,
            lambda job: self._list(): 1,
            lambda job: self._notices(): 1,
        }
        random.choices(list(weights), list(weights.values()))[0](job)

    def _wind_up(self):
        for job in list(self._jobs):
            while job.kind == "scribe" and not (job.told_to_end or job.ended):
                self._write(job)
            self._see(job, self._call("Wait", id=job.id, wait={}).result.session)
            self._remove(job)
        while self._unacknowledged:
            self._notices()
        self._notices()
        self._list()

    def _begin_job(self, job):
        self._all_jobs.append(job)
        self._jobs.append(job)
        self._record(h.Planned(job.name, self._owner, job.pipes, job.notify, job.code))
        self._spawn(job)
        if job.kind == "scribe":  # Its first output shows that echo is off.
            ready = {"pattern": "1", "timeout": seconds(_PATIENCE)}
            self._see(job, self._call("Wait", id=job.id, wait=ready).result.session)

    def _spawn(self, job):
        replies = self._call_roughly("Spawn", job.spawn_request())
        for reply in replies:
            job.id = reply.session.id
            self._record(h.Spawned(job.name, job.id))
        self._see(job, replies[-1].session)

    def _write(self, job):
        job.told_to_end = job.rounds == MOST_WORDS or self._random.random() < 0.1
        word = LAST_WORD if job.told_to_end else f"word{job.rounds}"
        job.rounds += not job.told_to_end
        ending = self._random.choice([{"text": f"{word}\n"}, {"text": word, "keys": ["Enter"]}])
        request = {"id": job.id, "request_id": f"{job.name}-{word}", **ending}
        try:
            self._send_write(job, request)
            job.writes.append(request)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                raise
            job.told_to_end = True  # It has ended. A checker decides whether that was right.

    def _repeat_write(self, job):
        self._send_write(job, self._random.choice(job.writes))

    def _send_write(self, job, request):
        for reply in self._call_roughly("Write", request):
            self._record(h.Wrote(job.name, request["text"].strip(), reply.position))

    def _watch(self, job):
        if self._random.random() < 0.2:
            job.position = self._random.randint(0, job.position)

        def follow(api):
            stream = api.Watch(id=job.id, position=job.position, deadline=_PATIENCE)
            self._follow(stream, job, self._random.randint(1, 20))

        self._retrying(follow)

    def _follow(self, stream, job, most_events):
        """Read a watch until it is quiet or has given `most_events`, or with None to its end."""
        watched = h.Watched(job.name, job.position, [], None)
        try:
            for event in stream:
                kind = event.WhichOneof("event")
                if kind == "output":
                    start, data = event.output.position, event.output.data
                    watched.pieces.append(h.Piece(start, start + len(data), crc32(data)))
                elif kind == "gap":
                    watched.pieces.append(h.Piece(event.gap.start, event.gap.end, None))
                elif kind == "exit":
                    watched.total_bytes = event.exit.session.total_bytes
                    self._see(job, event.exit.session)
                if most_events and (kind == "heartbeat" or len(watched.pieces) >= most_events):
                    break
        finally:
            stream.cancel()
            self._record(watched)
            job.position = watched.pieces[-1].end if watched.pieces else job.position

    def _read(self, job):
        offset = self._random.randint(0, job.burst * (job.rounds + 1))
        page = self._call("Read", id=job.id, offset=offset, limit=4)
        whole = [line for line in page.lines if page.first_offset < line.number < page.total_lines]
        self._record(h.ReadLines(job.name, [(line.number, line.text) for line in whole]))
        self._see(job, page.session)

    def _kill(self, job):
        self._record(h.Killing(job.name, cleanup=False))
        self._see(job, self._call("Kill", id=job.id).session)

    def _remove(self, job):
        logs = folder(self._run.server, job.id).glob("*.log")
        self._record(h.Stored(job.name, sum(path.stat().st_size for path in logs)))
        self._record(h.Killing(job.name, cleanup=True))
        tries = []

        def clean_up(api):
            tries.append(job)
            try:
                api.Kill(id=job.id, cleanup=True, deadline=_PATIENCE)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.NOT_FOUND or len(tries) == 1:
                    raise

        self._retrying(clean_up)
        self._jobs.remove(job)

    def _list(self):
        sessions = {session.id: session for session in self._call("List").sessions}
        self._record(h.Listed(self._owner, list(sessions)))
        for job in self._jobs:
            if job.id in sessions:
                self._see(job, sessions[job.id])

    def _notices(self):
        self._record(h.Notified(self._owner, self._retrying(noticed)))
        jobs = [job for job in self._unacknowledged if self._random.random() < 0.5]
        self._call("Acknowledge", ids=[job.id for job in jobs])
        for job in jobs:
            self._record(h.Acknowledged(job.name))
            self._unacknowledged.remove(job)

    def _see(self, job, session):
        seen = h.Seen(
            job.name,
            pb.Status.Name(session.status).removeprefix("STATUS_"),
            pb.Cause.Name(session.exit.cause).removeprefix("CAUSE_"),
            session.exit.code,
            session.first_position,
            session.total_bytes,
        )
        if seen.status == "LOST":
            seen.keeper = load_state(str(folder(self._run.server, job.id))).keeper_pid
        self._record(seen)
        if session.HasField("exit") and not job.ended:
            job.ended = True
            self._unacknowledged.append(job)
            if seen.status == "EXITED":
                last = job.burst * (job.rounds + 1)
                self._record(h.Finished(job.name, h.true_size(job.pipes, last)))

    def _call_roughly(self, method, request):
        """Send a request, and return every reply that it got.

        At random it is sent once, twice at the same time, or again after a try that timed out.
        """
        manner, twin = self._random.choice(["alone", "twin", "cancelled"]), None
        if manner != "alone":
            deadline = _PATIENCE if manner == "twin" else self._random.uniform(0.001, 0.01)
            twin = self._retrying(lambda api: getattr(api, method).future(deadline, **request))
            if manner == "cancelled":
                twin.exception()
        try:
            replies = [self._call(method, **request)]
        finally:
            answered = twin and twin.exception() is None
        return [twin.result(), *replies] if answered else replies

    def _call(self, method, **fields):
        return self._retrying(lambda api: getattr(api, method)(_PATIENCE, **fields))

    def _retrying(self, action):
        """Call `action(api)`. Retry after UNAVAILABLE, but only if a fault killed the server."""
        while True:
            if self._api is None:
                self._generation = self._run.await_server(_PATIENCE)
                options = [("grpc.use_local_subchannel_pool", 1)]
                channel = grpc.insecure_channel(grpc_target(self._run.server.address), options)
                self._api = Api(channel, self._owner)
            try:
                return action(self._api)
            except grpc.RpcError as error:
                server_died = self._generation != self._run.generation
                if error.code() != grpc.StatusCode.UNAVAILABLE or not server_died:
                    raise
            self._api.channel.close()
            self._api = None
