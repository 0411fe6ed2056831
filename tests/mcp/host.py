"""An agent host that speaks JSON-RPC to `ptyrpc mcp`, so that a test controls each message."""

import itertools
import json
import os
import queue
import re
import subprocess
import threading
import uuid
from collections import defaultdict

from tests.harness import PTYRPC

PATIENCE = 90
ENTER = ["Enter"]


class Host:
    def __init__(self, *args, env=None, cwd=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PTYRPC_", "GRPC_"))}
        self.process = subprocess.Popen(
            [*PTYRPC, "mcp", *map(str, args)],
            env=inherited | (env or {}),
            cwd=cwd,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        self._ids = itertools.count(1)
        self._last_request = None
        self._lock = threading.Lock()
        # By request id, which is also the request's progress token.
        self._answers, self._progress = defaultdict(queue.Queue), defaultdict(queue.Queue)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        hello = {"name": "test", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=hello)
        self._send(method="notifications/initialized")

    def start(self, method, _meta=(), **params):
        """Send a request, and return its id."""
        request_id = next(self._ids)
        meta = {"progressToken": request_id, **dict(_meta)}
        self._send(id=request_id, method=method, params={**params, "_meta": meta})
        return request_id

    def answer(self, request_id):
        return self._queue(self._answers, request_id).get(timeout=PATIENCE)

    def progress(self, request_id):
        return self._queue(self._progress, request_id).get(timeout=PATIENCE)

    def request(self, method, **params):
        return self.answer(self.start(method, **params))["result"]

    def cancel(self, request_id):
        self._send(method="notifications/cancelled", params={"requestId": request_id})
        self.request("ping")  # Messages are handled in order, so the cancellation has been too.

    def agent(self):
        """Return an agent in a new conversation."""
        return Agent(self, f"ses_{uuid.uuid4().hex[:8]}")

    def stop_reading(self):
        """Close the pipe that answers come on, as a host does when it dies."""
        self._last_request = next(self._ids)
        self._send(id=self._last_request, method="ping")
        self._reader.join()
        self.process.stdout.close()

    def close(self):
        """End its input as a host does when it quits, and return what it wrote to stderr."""
        if self.process.stdin.closed:
            return ""
        with self.process:
            self.process.stdin.close()
            try:
                self.process.wait(PATIENCE)
            finally:
                self.process.kill()
            self._reader.join()
            return self.process.stderr.read().decode()

    def _queue(self, queues, request_id):
        with self._lock:
            return queues[request_id]

    def _send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def _read(self):
        for message in map(json.loads, self.process.stdout):
            if message.get("method") == "notifications/progress":
                params = message["params"]
                self._queue(self._progress, params["progressToken"]).put(params)
            elif message["id"] == self._last_request:
                return
            else:
                self._queue(self._answers, message["id"]).put(message)


class Agent:
    """Calls tools, as in `agent("wait", id=...)`. With no `name` it is a plain host's agent."""

    def __init__(self, host, name=None):
        self.host, self.name = host, name

    def start(self, tool, **arguments):
        meta = {"ptyrpc/conversation": self.name} if self.name else {}
        return self.host.start("tools/call", meta, name=f"pty_{tool}", arguments=arguments)

    def result(self, request_id, fails=False):
        result = self.host.answer(request_id)["result"]
        (content,) = result["content"]
        assert bool(result.get("isError")) == fails, content["text"]
        return content["text"]

    def __call__(self, tool, fails=False, **arguments):
        return self.result(self.start(tool, **arguments), fails)

    def spawn(self, command, *args, **arguments):
        """Start a command and wait for its prompt or end. Return its id and the result."""
        text = self("spawn", command=command, args=args, **{"wait_seconds": 60, **arguments})
        return text.partition(":")[0], text

    def sh(self, script, **arguments):
        return self.spawn("sh", "-c", script, **arguments)

    def run(self, script, **arguments):
        return self("run", script=script, **{"wait_seconds": 60, **arguments})

    def write(self, session_id, text="", keys=ENTER, **arguments):
        arguments = {"wait_seconds": 60, **arguments}
        return self("write", id=session_id, text=text, keys=keys, **arguments)

    def ask(self, method):
        """Make one of a plugin's requests about this conversation."""
        return self.host.request(f"ptyrpc/{method}", conversation=self.name)

    def news(self):
        """Wait for news as a plugin does, and return it."""
        while not (text := self.ask("take_news")["text"]):
            self.host.request("ptyrpc/wait_for_news")
        return text


def output_of(text):
    """The program's output in a result, and not in a notice that follows it."""
    text = re.split("\n\n(?:Exit|Command) notice", text)[0]
    return text.rpartition("<output>\n")[2].partition("\n</output>")[0]


def session_named(api, session_id):
    return next((s for s in api.List(all_owners=True).sessions if s.id == session_id), None)


def api_of(server, session_id):
    """A client under the owner that a conversation was given."""
    return server.api(owner=session_named(server.api(), session_id).owner)
