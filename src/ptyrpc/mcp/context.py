"""What the tools share within one call: the conversation, the server, and the steps of a wait."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from ptyrpc.client import HeldCall, PtyrpcError, Reason, Session, Until, WaitResult
from ptyrpc.client.caller import CurrentDirectoryError, outdated_warning
from ptyrpc.client.descriptions import REFUSAL_PATTERN, evicted_of, has_failed
from ptyrpc.client.held import describe_held
from ptyrpc.limits import KIB
from ptyrpc.mcp import handover_text, result_text
from ptyrpc.mcp.conversation import Conversation
from ptyrpc.mcp.replies import Handover, OpenCall, Reply, Seen, ToolError
from ptyrpc.text import quoted
from ptyrpc.v1.pty_service_pb2 import GetServerInfoResponse, SpawnResponse

# The most that a result shows of the output that came before its call.
EARLIER_TEXT_BYTES = 2 * KIB

# The key in `Reply.shows` for hints that are about the server, and not about one session.
_SERVER = ""
# This label marks a session that was allowed to leave a profile. Its value is that profile's name.
_LEAVES_SANDBOX = "leaves_sandbox"


class ToolContext:
    """One call in one conversation. `info` describes the server as it is now."""

    def __init__(
        self, conversation: Conversation, call: OpenCall, info: GetServerInfoResponse
    ) -> None:
        self.conversation = conversation
        self.call = call
        self.client = conversation.client
        self.shells = conversation.shells
        self.handovers = conversation.handovers
        self.seen = conversation.inbox.seen
        self._info = info

    async def spawn(
        self,
        command: str = "",
        *args: str,
        workdir: str = "",
        env: dict[str, str] | None = None,
        sandbox: str = "",
        **options: Any,
    ) -> SpawnResponse:
        """Start a session with the directory, variables and profile that the host has set."""
        backend = self.conversation.backend
        try:
            from_caller = backend.spawn_arguments(self._info.features, workdir)
        except CurrentDirectoryError as error:
            raise ToolError(str(error)) from None
        leaves = backend.sandbox and sandbox not in ("", backend.sandbox)
        return await self.client.spawn(
            command,
            *args,
            env={**backend.env, **(env or {})},
            sandbox=sandbox,
            default_sandbox=backend.sandbox,
            labels={_LEAVES_SANDBOX: backend.sandbox} if leaves else None,
            notify_on_exit=True,
            **from_caller,
            **options,
        )

    def with_spawn_notes(self, reply: Reply, started: SpawnResponse) -> Reply:
        """Add the sessions that a spawn has removed, and word of an outdated server."""
        outdated = outdated_warning(self._info, self.client.address)
        hints = frozenset([f"Tell the user that {outdated}."] if outdated else [])
        untold = hints - self.seen(_SERVER).hints
        text = result_text.joined(
            reply.text, result_text.note(evicted_of(started.evicted)), *untold
        )
        return Reply(text, {**reply.shows, _SERVER: Seen(hints=hints)}, reply.is_error)

    def require_confined(self, session: Session) -> None:
        """Refuse to send input to a session that would be a way out of the host's profile.

        A named owner can have sessions that something else started, and an admin reaches them all.
        """
        profile = self.conversation.backend.sandbox
        if profile not in ("", "none", session.sandbox, session.labels.get(_LEAVES_SANDBOX)):
            raise ToolError(
                f"Nothing was sent, because {session.id} was started outside your sandbox "
                f"{quoted(profile)}. Start a session of your own."
            )

    def until(
        self,
        pattern: str = "",
        listening: bool = False,
        input_wanted: bool | None = None,
        **more: Any,
    ) -> Until:
        # Many development servers read keys before they are ready. So by default, waiting for
        # input does not end a wait for a pattern or a port.
        if input_wanted is None:
            input_wanted = not (pattern or listening)
        return Until(
            pattern=pattern,
            listening=listening,
            input_wanted=input_wanted,
            rendered="rendered" in self._info.features,
            **more,
        )

    async def so_far(self, session_id: str, position: int, budget: int, **more: Any) -> WaitResult:
        """Return the output from `position` on, without waiting for more."""
        until = self.until(input_wanted=False, timeout=0, max_text_bytes=budget, **more)
        return await self.wait({session_id: position}, until)

    async def wait(self, positions: dict[str, int], until: Until) -> WaitResult:
        """Wait on one or more sessions, each from its position."""
        if len(positions) > 1:
            result = await self.client.wait_any(positions, until)
        else:
            [(session_id, position)] = positions.items()
            result = await self.client.wait(session_id, until, position=position)
        # Rendered text starts with the whole of a row, which the agent has seen if nothing is new.
        if result.position == positions.get(result.session.id) and not result.alternate:
            result.text = ""
        return result

    async def report(self, result: WaitResult, told: Handover | None = None) -> Reply:
        """Describe a wait, and what its session needs from a person or from an approver.

        If the wait was for a person, `told` is the handover whose outcome is to be described.
        """
        session, held = result.session, []
        if session.sandbox and result.reason not in (
            Reason.REASON_EXIT,
            Reason.REASON_COMMAND_DONE,
        ):
            with suppress(PtyrpcError):  # The result matters more than this addition to it.
                held = connections_of((await self.client.server_info()).held_calls, [session.id])
        now, omitted = await self.handovers.after(result), await self._omitted_refusal(result)
        reply = result_text.wait_result(result, self.seen(session.id), now, omitted, told)
        reply += handover_text.advice(session.id, now, self.client, self._info.features)
        if not (now.needs_person or result.reason == Reason.REASON_COMMAND_DONE):
            reply += Reply(handover_text.likely_prompt(result, self.client, self._info.features))
        if not held:
            return reply
        return reply + result_text.held_connection(held[0], describe_held(held[0], self.client))

    async def _omitted_refusal(self, result: WaitResult) -> str:
        """Search a confined failure's omitted output for a line that points to the sandbox."""
        if result.omitted_lines and result.session.sandbox and has_failed(result):
            with suppress(PtyrpcError):
                page = await self.client.read(
                    result.session.id,
                    pattern=REFUSAL_PATTERN,
                    ignore_case=True,
                    offset=result.omitted_offset,
                    limit=1,
                )
                return "".join(line.text for line in page.lines)
        return ""


def connections_of(held_calls: Iterable[HeldCall], session_ids: Collection[str]) -> list[HeldCall]:
    """Return the asks that these sessions' connections out of a sandbox are waiting for."""
    return [
        held for held in held_calls if held.action == "network" and held.session_id in session_ids
    ]
