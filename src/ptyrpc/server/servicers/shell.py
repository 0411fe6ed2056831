"""The methods of PtyService that are about a shell session's commands."""

from ptyrpc.protocol import messages
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.requests.shell import ListCommands, Run
from ptyrpc.server.servicers.waits import Waits
from ptyrpc.server.unsent_replies import UnsentReplies
from ptyrpc.sessions.request_ids import RequestIds
from ptyrpc.v1 import pty_service_pb2 as pb2


class ShellServicer:
    def __init__(self, request_ids: RequestIds, waits: Waits, unsent: UnsentReplies) -> None:
        self._request_ids = request_ids
        self._waits = waits
        self._unsent = unsent

    async def run(self, request: Run, call: Call) -> pb2.RunResponse:
        position = await self._start(request, call)
        result = await self._waits.run(call, request.session, position, request.wait)
        return pb2.RunResponse(result=result)

    async def _start(self, request: Run, call: Call) -> int:
        """Start the script unless this request has done so before, and return where it started."""
        session, fingerprint = request.session, call.fingerprint
        if call.receipt and call.receipt.write:
            return call.receipt.write.position
        await session.until_runs_are_known()
        earlier = self._request_ids.find(fingerprint)
        if earlier and earlier.write:
            return earlier.write.position
        return await session.input.run(
            messages.Run(request.script, fingerprint.key, fingerprint.digest)
        )

    async def list_commands(self, request: ListCommands, call: Call) -> pb2.ListCommandsResponse:
        async def page() -> pb2.ListCommandsResponse:
            commands, next_number = await request.session.commands.page(request.first_number)
            return pb2.ListCommandsResponse(
                commands=map(replies.shell_command, commands),
                next_page_token=f"{next_number:019d}" if next_number else "",
            )

        with request.session.being_read(observing=call.only_observes):
            return await self._unsent.make(call, page)
