"""Finding what a request refers to, for one caller on this node."""

import re

from ptyrpc.errors import Reason, Refusal, invalid
from ptyrpc.names import NODE_METADATA, node_of
from ptyrpc.server.call import Call
from ptyrpc.server.requests.spawn_planner import SpawnPlanner
from ptyrpc.server.roles import role_required
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.session import Session
from ptyrpc.text import quoted

_ID_WITH_NODE = re.compile(r"[a-z]+_\w+\.\w[\w.-]{0,62}")


class Resolver:
    """What a parser may use, apart from its message."""

    def __init__(
        self, call: Call, registry: Registry, planner: SpawnPlanner, node: str, *, has_token: bool
    ) -> None:
        """`has_token` says whether the request has a `control_token`."""
        self.call = call
        self.planner = planner
        self._registry = registry
        self._node = node
        self._has_token = has_token

    def session(self, session_id: str) -> Session:
        """Return a session that the caller may use, and note that the call is about it."""
        if not session_id:
            raise invalid("id", "is required; Spawn and List return session ids")
        call, session = self.call, self._registry.get(session_id)
        if session and self._may_use(session):
            call.session, call.record = session, session.record
            return session
        if session is None:
            self.require_id_of_this_node(session_id)
        elif call.principal.has("observer") and session.scope.principal != call.principal.name:
            what = f"{call.method.name} on another principal's session"
            raise role_required(what, "admin", call.principal)
        raise Refusal(
            Reason.SESSION_NOT_FOUND,
            f"there is no session {quoted(session_id)} under this owner; "
            "run `ptyrpc list`, or call List, to see your sessions",
        )

    def _may_use(self, session: Session) -> bool:
        principal, method = self.call.principal, self.call.method
        if session.scope == self.call.scope or principal.has("admin"):
            return True
        if method.role == "user or observer":
            return principal.has("observer")
        # Control belongs to a principal, whichever of its owners the session has.
        return (method.any_owner or self._has_token) and session.scope.principal == principal.name

    def require_id_of_this_node(self, identifier: str) -> None:
        """Refuse an id that names another node, or that has a dot but cannot name a node."""
        node = node_of(identifier)
        if node and not _ID_WITH_NODE.fullmatch(identifier):
            raise invalid(
                "id",
                f"is {quoted(identifier, 80)}, which is not an id; pass one that a reply gave you",
            )
        self._require_node(node)

    def require_addressed_here(self) -> None:
        """Refuse a call whose metadata names another node."""
        if self._node:
            for node in self.call.metadata.get(NODE_METADATA, ()):
                self._require_node(node)

    def _require_node(self, node: str) -> None:
        """Refuse the call if `node` is set and is not this node's name."""
        if node and node != self._node:
            here = f"node {quoted(self._node)}" if self._node else "a node with no name"
            raise Refusal(
                Reason.WRONG_NODE,
                f"this call is for node {quoted(node)} but reached {here}; "
                f"send that name as {NODE_METADATA} metadata, for the proxy to route on",
                node=node,
            )
