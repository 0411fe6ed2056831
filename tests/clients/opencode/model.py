"""An OpenAI-compatible endpoint at which the test itself plays the model."""

import json
import secrets
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

PORT = 8000


class Request:
    """One request for a completion. It stays open until the test answers it."""

    def __init__(self, body):
        self.body = body
        self.answer = Queue()

    @property
    def last(self):
        """The text of the newest message."""
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(part["text"] for part in content)

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.body["tools"]}

    def say(self, text):
        self.answer.put(({"content": text}, "stop"))

    def call(self, tool, arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": secrets.token_hex(8), "type": "function", "function": function}
        self.answer.put(({"tool_calls": [call]}, "tool_calls"))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = Request(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.server.requests[self.headers["x-session-affinity"]].put(request)
        delta, reason = request.answer.get()
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        with suppress(ConnectionError):  # OpenCode hangs up when a turn is aborted.
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """It serves on the given socket. `requests` has a queue for each conversation's id."""

    def __init__(self, listener):
        super().__init__(("127.0.0.1", PORT), _Handler, bind_and_activate=False)
        self.requests = defaultdict(Queue)
        self.socket.close()
        self.socket = listener
        listener.bind(self.server_address)
        listener.listen()
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def close(self):
        self.shutdown()
        self.server_close()
