"""What the two clients have in common: their settings, their node, and the ends they have told."""

import os
import re
import ssl
import threading
from pathlib import Path
from typing import Any

import grpc

from ptyrpc import limits
from ptyrpc.addresses import UNIX_PATH_BYTES, default_address, unix_path
from ptyrpc.client.errors import ConfigError
from ptyrpc.names import DEFAULT_OWNER, NODE_METADATA, OWNER_METADATA, node_of
from ptyrpc.text import quoted
from ptyrpc.v1.admin_service_pb2_grpc import AdminServiceStub
from ptyrpc.v1.permission_service_pb2_grpc import PermissionServiceStub
from ptyrpc.v1.pty_service_pb2_grpc import PtyServiceStub

File = str | os.PathLike[str]
Metadata = tuple[tuple[str, str], ...]

CHANNEL_OPTIONS = (
    # gRPC's own back-off grows to two minutes and is shared between channels, so a server that
    # has come back would go unnoticed.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Calls have no deadline, as one may wait for an approver. Pings find a dead connection.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)
_FITS_METADATA = re.compile(r"[ -~]*")
_HOST_PORT = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\]):\d{1,5}", re.ASCII)
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


class Caller:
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

        What is left out, from `address` to `tls_key`, comes from `PTYRPC_` and the same name in
        capitals. `retry_for` is how many seconds a call keeps trying while the server is out of
        reach. Without `auto_acknowledge`, exit notices stay until `acknowledge` names them.
        """
        self.address = _checked_address(_setting("address", address) or default_address())
        self.owner = _header("owner", owner) or DEFAULT_OWNER
        self.retry_for = retry_for
        if not retry_for >= 0:
            raise ConfigError(f"retry_for is {retry_for}, and must be 0 seconds or more")
        self._token = _header("token", token)
        # None until it is known; "" on a server that has no name.
        self._node: str | None = _header("node", node) or None
        self._credentials = _credentials(tls, tls_ca, tls_cert, tls_key)
        self._auto_acknowledge = auto_acknowledge
        self._closed = False
        self._lock = threading.Lock()
        # The sessions whose end the caller has had, and whether the server has been told so.
        self._told: dict[str, bool] = {}

    @property
    def node(self) -> str:
        """The node that holds this owner's sessions, or "" if it is unknown or has no name."""
        return self._node or ""

    def _pin(self, node: str) -> None:
        with self._lock:
            self._node = self._node or node

    def _metadata(self, about: str = "") -> Metadata:
        """For a call that is `about` the thing with this id, or else about the owner."""
        node = node_of(about) or self.node
        pairs = (
            (OWNER_METADATA, self.owner),
            # An id that no header can carry is no id, and any node will say so.
            (NODE_METADATA, node if _FITS_METADATA.fullmatch(node) and len(node) < 256 else ""),
            ("authorization", self._token and f"Bearer {self._token}"),
        )
        return tuple((key, value) for key, value in pairs if value)

    def _mark_told(self, ids: list[str], acknowledged: bool) -> None:
        with self._lock:
            self._told.update(dict.fromkeys(ids, acknowledged))
            while len(self._told) > limits.KEPT_PER_PRINCIPAL:
                del self._told[next(iter(self._told))]

    def _unacknowledged(self) -> list[str]:
        with self._lock:
            return [session_id for session_id, done in self._told.items() if not done]


def methods_on(channel: Any) -> dict[str, Any]:
    """Every method of the three services, by name."""
    stubs = PtyServiceStub(channel), PermissionServiceStub(channel), AdminServiceStub(channel)
    return {name: method for stub in stubs for name, method in vars(stub).items()}


def _setting(name: str, given: File | None) -> str:
    return os.environ.get(f"PTYRPC_{name.upper()}", "") if given is None else os.fspath(given)


def _named(name: str) -> str:
    return f"{name} (PTYRPC_{name.upper()})"


def _header(name: str, given: str | None) -> str:
    value = _setting(name, given).strip()
    if not _FITS_METADATA.fullmatch(value):
        raise ConfigError(f"{_named(name)} must be printable ASCII")
    return value


def _checked_address(address: str) -> str:
    if path := unix_path(address):
        if len(bytes(path)) > UNIX_PATH_BYTES:
            raise ConfigError(f"the socket path {path} is longer than {UNIX_PATH_BYTES} bytes")
    elif not address.startswith("dns:") and not _HOST_PORT.fullmatch(address):
        raise ConfigError(
            f"{quoted(address)} is not an address; use unix:PATH, or HOST:PORT as in 127.0.0.1:7777"
        )
    return address


def _credentials(
    tls: bool | None, ca: File | None, cert: File | None, key: File | None
) -> grpc.ChannelCredentials | None:
    if tls is False:
        return None
    if tls is None and (tls := _SWITCH.get(_setting("tls", None).strip().lower())) is None:
        raise ConfigError(f"PTYRPC_TLS is {quoted(_setting('tls', None))}; set it to 1 or 0")
    roots, chain, secret = _pem("tls_ca", ca), _pem("tls_cert", cert), _pem("tls_key", key)
    if bool(chain) != bool(secret):
        raise ConfigError(f"{_named('tls_cert')} and {_named('tls_key')} go together; give both")
    if not (tls or roots or chain):
        return None
    return grpc.ssl_channel_credentials(roots or _system_roots(), secret, chain)


def _system_roots() -> bytes | None:
    """gRPC's own default is a bundle in its wheel, which lacks any CA added to the machine."""
    bundle = ssl.get_default_verify_paths().cafile
    return Path(bundle).read_bytes() if bundle else None


def _pem(name: str, given: File | None) -> bytes | None:
    if not (path := _setting(name, given)):
        return None
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {_named(name)} {quoted(path)}: {error.strerror}") from None
    kind = "PRIVATE KEY" if name == "tls_key" else "CERTIFICATE"
    if f"{kind}-----".encode() not in content:
        raise ConfigError(f"{_named(name)} {quoted(path)} holds no {kind.lower()} in PEM form")
    return content
