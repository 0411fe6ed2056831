"""Checking each request, and finding the session that it names, before anything is done."""

from collections.abc import Callable
from typing import Any

from ptyrpc.errors import Reason, Refusal, invalid
from ptyrpc.names import NODE_METADATA, node_of
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.server.requests import others, reading
from ptyrpc.server.requests.spawn import plan_spawn
from ptyrpc.server.requests.write import parse_write
from ptyrpc.sessions.registry import not_found
from ptyrpc.sessions.session import Session
from ptyrpc.text import quoted

_PARSERS: dict[str, Callable[[Call], None]] = {
    "Spawn": reading.parse_optional_wait,
    "Write": parse_write,
    "Read": reading.parse_read,
    "Wait": reading.parse_wait,
    "Watch": reading.parse_watch,
    "Acknowledge": others.parse_acknowledge,
    "List": others.parse_list,
    "Resize": others.parse_resize,
    "Signal": others.parse_signal,
    "ListAsks": others.parse_page_token,
    "AnswerAsk": others.parse_answer,
    "ListApprovals": others.parse_page_token,
    "Drain": others.parse_drain,
}
_NAME_A_SESSION = {"Write", "Read", "Wait", "Watch", "Get", "Kill", "Resize", "Signal", "GetScreen"}
_NEED_A_TERMINAL = {"Write", "Resize", "GetScreen"}
_NEED_IT_RUNNING = {"Write", "Resize", "Signal"}


class ValidationInterceptor(Interceptor):
    async def around(self, call: Call, proceed: Proceed) -> Any:
        if not call.is_ours:
            return await proceed()
        request = call.request
        if parse := _PARSERS.get(call.method):
            parse(call)
        if call.receipt:
            call.session = self._find(call, call.receipt.session_id)
        elif call.method in _NAME_A_SESSION and not (call.method == "Watch" and request.notices):
            call.session = self._find(call, request.id)
            _require_fit(call, call.session)
        else:
            self._require_our_node(call)
        if call.method == "Spawn" and not call.receipt:
            self.core.spawner.require_accepting(call.scope, call.began)
            call.plan = await plan_spawn(call, self.core)
        return await proceed()

    def _find(self, call: Call, session_id: str) -> Session:
        if not session_id:
            raise invalid("id", "is required; Spawn and List give session ids")
        session = self.core.registry.get(session_id)
        if session and (session.scope == call.scope or call.principal.has("admin")):
            return session
        if session is None:
            self._require_here(node_of(session_id))
        raise not_found(session_id)

    def _require_our_node(self, call: Call) -> None:
        if call.method == "AnswerAsk":
            self._require_here(node_of(call.request.id))
        if self.core.node:
            for node in call.metadata.get(NODE_METADATA, ()):
                self._require_here(node)

    def _require_here(self, node: str) -> None:
        if node and node != self.core.node:
            here = f"node {quoted(self.core.node)}" if self.core.node else "a node with no name"
            raise Refusal(
                Reason.WRONG_NODE,
                f"this call is for node {quoted(node)} but reached {here}; "
                f"send that name as {NODE_METADATA} metadata, for the proxy to route on",
                node=node,
            )


def _require_fit(call: Call, session: Session) -> None:
    if call.method in _NEED_A_TERMINAL:
        session.require_terminal()
    if call.method in _NEED_IT_RUNNING:
        session.require_running()
    if call.method == "Read" and call.request.stream and not session.record.pipes:
        raise invalid(
            "stream", "is only for MODE_PIPES, as a terminal has one stream; leave it out"
        )
    if call.method in ("Wait", "Watch") and call.request.position > session.extent.total_bytes:
        raise Refusal(
            Reason.POSITION_PAST_END,
            f"position {call.request.position} is past the end of the output, which is at "
            f"{session.extent.total_bytes}; pass a position that a reply gave you",
        )
