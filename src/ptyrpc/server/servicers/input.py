"""The method of PtyService that types into a session."""

from ptyrpc.server.call import Call
from ptyrpc.server.requests.write import Write
from ptyrpc.server.servicers.waits import Waits
from ptyrpc.sessions.registry import Registry
from ptyrpc.v1 import pty_service_pb2 as pb2


class InputServicer:
    def __init__(self, registry: Registry, waits: Waits) -> None:
        self._registry = registry
        self._waits = waits

    async def write(self, request: Write, call: Call) -> pb2.WriteResponse:
        done = call.receipt.write if call.receipt else None
        if done is None:
            request.written = await self._registry.write(
                request.session, request.input, by_controller=call.by_controller
            )
            done = request.input.receipt(request.written)
        # The wait must not match the echo of what was typed. A password and a pipe have none.
        typed = None
        echoed = not (done.secret or request.session.record.pipes)
        if request.wait and request.wait.pattern and echoed:
            typed = request.session.input.typed(request.input, done.position)
        result = await self._waits.run(call, request.session, done.position, request.wait, typed)
        return pb2.WriteResponse(bytes_written=done.written, position=done.position, result=result)
