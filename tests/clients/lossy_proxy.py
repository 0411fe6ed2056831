"""A gRPC proxy that routes by node as a mesh does, records calls, and can drop or delay replies."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import grpc

from tests.harness import METHODS


class Passed(NamedTuple):
    method: str
    owner: str | None
    node: str | None


class LossyProxy(grpc.GenericRpcHandler):
    """Calls that name no node go to each server in turn, which is the worst that a mesh can do."""

    def __init__(self, servers):
        self.calls = []
        self.requests = []
        self.replies_to_lose = Counter()
        self._channels = {node: server.channel() for node, server in servers.items()}
        self._turn = 0
        self._replacements = {}
        self._gates = {}
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        for gate in self._gates.values():
            gate.set()
        self._server.stop(None).wait()

    def replace_at(self, method, server):
        """Fail the next call of `method` before it arrives, and send later calls to `server`."""
        self._replacements[method] = server

    def hold_replies(self, method):
        """Keep back the replies to `method` until the event that this returns is set."""
        return self._gates.setdefault(method, threading.Event())

    def count(self, method):
        return sum(call.method == method for call in self.calls)

    def service(self, details):
        method = details.method.rpartition("/")[2]
        metadata = dict(details.invocation_metadata)
        node = metadata.get("ptyrpc-node")
        self.calls.append(Passed(method, metadata.get("ptyrpc-owner"), node))
        if node is None:
            node = list(self._channels)[self._turn % len(self._channels)]
            self._turn += 1
        channel = self._channels[node]
        if METHODS[method].server_streaming:
            upstream = channel.unary_stream(details.method)
            return grpc.unary_stream_rpc_method_handler(partial(self._stream, upstream))
        upstream = channel.unary_unary(details.method)
        return grpc.unary_unary_rpc_method_handler(partial(self._unary, method, upstream))

    def _unary(self, method, upstream, request, context):
        self.requests.append(request)
        if server := self._replacements.pop(method, None):
            self._channels = dict.fromkeys(self._channels, server.channel())
            context.abort(grpc.StatusCode.UNAVAILABLE, "the server is being replaced")
        try:
            reply = upstream(request, metadata=context.invocation_metadata())
        except grpc.RpcError as error:
            _pass_on(error, context)
        if method in self._gates:
            self._gates[method].wait()
        if self.replies_to_lose[method] > 0:
            self.replies_to_lose[method] -= 1
            context.abort(grpc.StatusCode.UNAVAILABLE, "the reply was lost")
        return reply

    def _stream(self, upstream, request, context):
        stream = upstream(request, metadata=context.invocation_metadata())
        context.add_callback(stream.cancel)
        try:
            context.send_initial_metadata(stream.initial_metadata())
            yield from stream
        except grpc.RpcError as error:
            _pass_on(error, context)


def _pass_on(error, context):
    context.set_trailing_metadata(error.trailing_metadata())
    context.abort(error.code(), error.details())
