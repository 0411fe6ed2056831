"""The state and the gRPC channel options that `Client` and `AsyncClient` share."""

import threading
from typing import Any

from ptyrpc import limits
from ptyrpc.addresses import default_address, unix_path
from ptyrpc.client.errors import ConfigError
from ptyrpc.client.settings import (
    FITS_METADATA,
    File,
    checked_address,
    header_setting,
    is_local,
    setting,
    tls_credentials,
)
from ptyrpc.names import DEFAULT_OWNER, NODE_METADATA, OWNER_METADATA, node_of
from ptyrpc.v1.admin_service_pb2_grpc import AdminServiceStub
from ptyrpc.v1.permission_service_pb2_grpc import PermissionServiceStub
from ptyrpc.v1.pty_service_pb2_grpc import PtyServiceStub

Metadata = tuple[tuple[str, str], ...]

_CHANNEL_OPTIONS = (
    # By default gRPC's reconnect back-off grows to two minutes and is shared between channels, so a
    # client would be slow to notice that a server has come back.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Calls have no deadline, because a call may be waiting for an approver. Keepalive pings detect
    # a dead connection instead.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)


class BaseClient:
    """Holds a client's settings, its node, and the exit notices that it has already delivered."""

    def __init__(
        self,
        address: str | None = None,
        *,
        owner: str | None = None,
        token: str | None = None,
        node: str | None = None,
        tls: bool | None = None,
        tls_ca: File | None = None,
        tls_cert: File | None = None,
        tls_key: File | None = None,
        retry_for: float = 30.0,
        auto_acknowledge: bool = True,
    ) -> None:
        """Make a client, which connects at its first call.

        Each argument from `address` to `tls_key` defaults to an environment variable, named
        `PTYRPC_` plus the argument's name in capitals. `retry_for` is how many seconds a call keeps
        retrying while the server is unreachable. If `auto_acknowledge` is false, the server keeps
        each exit notice until you pass its session's id to `acknowledge`.
        """
        self.address = checked_address(setting("address", address) or default_address())
        self.owner = header_setting("owner", owner) or DEFAULT_OWNER
        self.retry_for = retry_for
        if not retry_for >= 0:
            raise ConfigError(f"retry_for is {retry_for}, and must be 0 seconds or more")
        self._token = header_setting("token", token)
        # This is None until the node is known, and "" if the server has no node name.
        self._node: str | None = header_setting("node", node) or None
        credentials = tls_credentials(tls, tls_ca, tls_cert, tls_key)
        # The server never uses TLS on a Unix socket.
        self._credentials = None if unix_path(self.address) else credentials
        self._auto_acknowledge = auto_acknowledge
        self._closing = self._closed = False
        self._lock = threading.Lock()
        # The keys are the ids of sessions whose exit the application has been given. Each value
        # says whether that exit notice has been acknowledged to the server.
        self._delivered_exits: dict[str, bool] = {}
        # The request ids of the Spawns that `run_to_end` is waiting for, and the ids of the
        # sessions that it has started and not yet removed.
        self._temporary_spawns: set[str] = set()
        self._temporary_sessions: set[str] = set()

    @property
    def node(self) -> str:
        """The node that holds this owner's sessions, or "" if it is unknown or has no name."""
        return self._node or ""

    def _pin(self, node: str) -> None:
        """Route later calls to `node`, unless the client already has a named node."""
        with self._lock:
            self._node = self._node or node

    def _channel_options(self) -> list[tuple[str, int]]:
        # gRPC would send even a loopback address to `https_proxy`, which is on another machine.
        return [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_local(self.address)))]

    def _metadata(self, routing_id: str = "") -> Metadata:
        """Return a call's gRPC metadata: the owner, the node and the token.

        The node is the one that `routing_id` (a session, ask or approval id) names. If it names
        none, the client's own node is used.
        """
        node = node_of(routing_id) or self.node
        pairs = (
            (OWNER_METADATA, self.owner),
            # An id whose node does not fit in a header is invalid. Every node will reject that id,
            # so the call needs no routing.
            (NODE_METADATA, node if FITS_METADATA.fullmatch(node) and len(node) < 256 else ""),
            ("authorization", self._token and f"Bearer {self._token}"),
        )
        return tuple((key, value) for key, value in pairs if value)

    def _mark_delivered(self, ids: list[str], acknowledged: bool) -> None:
        """Record that the application has these sessions' exits. Only the newest are remembered."""
        with self._lock:
            self._delivered_exits.update(dict.fromkeys(ids, acknowledged))
            while len(self._delivered_exits) > limits.KEPT_PER_PRINCIPAL:
                del self._delivered_exits[next(iter(self._delivered_exits))]

    def _unacknowledged(self) -> list[str]:
        with self._lock:
            return [session_id for session_id, done in self._delivered_exits.items() if not done]


def methods_on(channel: Any) -> dict[str, Any]:
    """Return the stub methods of all three services on `channel`, keyed by gRPC method name."""
    stubs = PtyServiceStub(channel), PermissionServiceStub(channel), AdminServiceStub(channel)
    return {name: method for stub in stubs for name, method in vars(stub).items()}
