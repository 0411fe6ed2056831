"""Checking that a principal's roles let it call a method."""

from typing import Literal

from ptyrpc.access.principals import LOCAL, Principal, Role
from ptyrpc.errors import Reason, Refusal
from ptyrpc.server.call import Call

# Who may call a method: principals with one role, any principal, anyone even with no credentials,
# or nobody. "admin or local" also admits the server's own user, if the config has no principals.
Access = Role | Literal["user or observer", "admin or local", "any role", "anyone", "nobody"]


def require_role(principal: Principal, call: Call) -> None:
    name, role = call.method.name, call.method.role
    if role == "nobody":
        raise Refusal(
            Reason.ROLE_REQUIRED, f"{name} has no required role defined, so nobody may call it"
        )
    if role == "admin or local":
        # Only the server's user can open its Unix socket, and that user could signal it anyway.
        if principal is LOCAL and call.context.peer().startswith("unix:"):
            return
        role = "admin"
    elif role == "user or observer":
        role = "observer" if principal.has("observer") else "user"
    if role != "anyone" and role != "any role" and not principal.has(role):
        raise role_required(name, role, principal)


def role_required(what: str, role: Role, principal: Principal) -> Refusal:
    return Refusal(
        Reason.ROLE_REQUIRED,
        f"{what} needs the role {role}, which {principal.name} does not have; "
        "the server's config grants roles",
        role=role,
    )
