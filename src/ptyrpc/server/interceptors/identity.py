"""Who is calling, under which owner, and whether their roles reach the method."""

from typing import Any, Literal

from ptyrpc.access.principals import Credentials, Principal, Role
from ptyrpc.errors import Reason, Refusal, invalid
from ptyrpc.limits import OWNER_BYTES
from ptyrpc.names import DEFAULT_OWNER, OWNER_METADATA, Scope
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed

Needed = Role | Literal["nothing", "any role"]


def _methods(service: str, needed: Needed, *names: str) -> dict[str, Needed]:
    return {f"/{service}/{name}": needed for name in names}


# A method that is not here is refused, so a new one cannot be open by oversight.
ACCESS = {
    **_methods("grpc.health.v1.Health", "nothing", "Check", "Watch"),
    **_methods("grpc.reflection.v1alpha.ServerReflection", "any role", "ServerReflectionInfo"),
    **_methods("ptyrpc.v1.PtyService", "any role", "GetServerInfo"),
    **_methods("ptyrpc.v1.PtyService", "user", "Spawn", "Write", "Read", "Wait", "Watch", "Kill"),
    **_methods("ptyrpc.v1.PtyService", "user", "List", "Get", "Acknowledge", "CloseOwner"),
    **_methods("ptyrpc.v1.PtyService", "user", "Resize", "Signal", "GetScreen"),
    **_methods("ptyrpc.v1.PermissionService", "approver", "ListAsks", "WatchAsks", "AnswerAsk"),
    **_methods("ptyrpc.v1.PermissionService", "approver", "ListApprovals", "RevokeApproval"),
    **_methods("ptyrpc.v1.AdminService", "admin", "Drain"),
}


class IdentityInterceptor(Interceptor):
    async def around(self, call: Call, proceed: Proceed) -> Any:
        if ACCESS.get(call.path) != "nothing":
            try:
                self._identify(call)
            except Refusal as refusal:
                self.core.audit.record(
                    principal=call.scope.principal,
                    peer=call.context.peer(),
                    action=call.method,
                    decision="deny",
                    by="identity",
                    reason=refusal.reason,
                )
                raise
        return await proceed()

    def _identify(self, call: Call) -> None:
        policy = self.core.guard.policy
        call.credentials = _credentials(call, self.core.settings.certificates is not None)
        call.principal = policy.authenticate(call.credentials)
        call.scope = Scope(call.principal.name, "")
        require_role(call.principal, call)
        owner = _single(call, OWNER_METADATA) or DEFAULT_OWNER
        if len(owner) > OWNER_BYTES or not (owner.isascii() and owner.isprintable()):
            raise invalid(OWNER_METADATA, f"must be at most {OWNER_BYTES} bytes of printable ASCII")
        call.scope = Scope(call.principal.name, owner)


def require_role(principal: Principal, call: Call) -> None:
    needed = ACCESS.get(call.path)
    if needed is None:
        raise Refusal(
            Reason.ROLE_REQUIRED, f"{call.method} is in no access table, so nobody may call it"
        )
    if needed != "nothing" and needed != "any role" and not principal.has(needed):
        raise Refusal(
            Reason.ROLE_REQUIRED,
            f"{call.method} needs the role {needed}, which {principal.name} does not have; "
            "the server's config grants roles",
            role=needed,
        )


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
