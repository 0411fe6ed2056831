"""Finding out who is calling and under which owner, and checking that their role may do so."""

from typing import Any

from ptyrpc.access.audit import AuditLog
from ptyrpc.access.guard import Guard
from ptyrpc.access.principals import Credentials
from ptyrpc.errors import Refusal, invalid
from ptyrpc.limits import OWNER_BYTES
from ptyrpc.names import DEFAULT_OWNER, OWNER_METADATA
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.server.roles import require_role


class IdentityInterceptor(Interceptor):
    def __init__(self, guard: Guard, audit: AuditLog, *, tls: bool) -> None:
        super().__init__()
        self._guard = guard
        self._audit = audit
        self._tls = tls

    async def around(self, request: Any, call: Call, proceed: Proceed) -> Any:
        if call.method.role != "anyone":
            try:
                self._identify(call)
            except Refusal as refusal:
                self._audit.record(
                    principal=call.principal.name,
                    peer=call.context.peer(),
                    action=call.method.name,
                    decision="deny",
                    by="identity",
                    reason=refusal.reason,
                )
                raise
        return await proceed(request, call)

    def _identify(self, call: Call) -> None:
        call.credentials = _credentials(call, self._tls)
        call.principal = self._guard.policy.authenticate(call.credentials)
        require_role(call.principal, call)
        owner = _single(call, OWNER_METADATA) or DEFAULT_OWNER
        if len(owner) > OWNER_BYTES or not (owner.isascii() and owner.isprintable()):
            raise invalid(OWNER_METADATA, f"must be at most {OWNER_BYTES} bytes of printable ASCII")
        call.owner = owner


def _credentials(call: Call, tls: bool) -> Credentials:
    names: list[str] = []
    if tls:
        peer = call.context.auth_context()
        names = [
            name.decode(errors="replace")
            for kind in ("peer_uri", "peer_dns")
            for name in peer.get(kind, ())
        ]
    forwarded = call.metadata.get("x-forwarded-client-cert")
    return Credentials(
        _single(call, "authorization"), names, ",".join(forwarded) if forwarded else None
    )


def _single(call: Call, key: str) -> str | None:
    values = call.metadata.get(key, ())
    if len(set(values)) > 1:
        raise invalid(key, "is in the metadata more than once; send one")
    return values[0] if values else None
