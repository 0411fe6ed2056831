"""The table of methods. Each row tells the interceptors what to do, and names the handler.

To add a method, write a parser in `requests/` and a handler in `servicers/`, and add a row here.
mypy checks that the parser returns the type that the rest of the row takes.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from ptyrpc.server.call import Call
from ptyrpc.server.interceptors import quota
from ptyrpc.server.interceptors.permission import PermissionInterceptor
from ptyrpc.server.interceptors.quota import Demand
from ptyrpc.server.requests import admin, output, permission, sessions, shell, spawn, write
from ptyrpc.server.requests.common import (
    parse_nothing,
    parse_page_start,
    parse_session_id,
    pass_through,
)
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.server.roles import Access
from ptyrpc.server.servicers.admin import AdminServicer
from ptyrpc.server.servicers.control import ControlServicer
from ptyrpc.server.servicers.info import InfoServicer
from ptyrpc.server.servicers.input import InputServicer
from ptyrpc.server.servicers.output import OutputServicer
from ptyrpc.server.servicers.permission import PermissionServicer
from ptyrpc.server.servicers.sessions import SessionServicer
from ptyrpc.server.servicers.shell import ShellServicer
from ptyrpc.server.servicers.standard import REFLECTION_V1, REFLECTION_V1ALPHA, StandardServicer
from ptyrpc.sessions.session import Session

# The type of a method's parsed request.
R = TypeVar("R")


@dataclass(frozen=True)
class Method(Generic[R]):
    """One row of the table. The columns are in the order in which a call meets them."""

    # The method's full gRPC name, as in "/ptyrpc.v1.PtyService/Write".
    path: str
    _: KW_ONLY
    # Who may call it.
    role: Access
    # Whether it has a `request_id`, with which a repeated call does nothing a second time.
    idempotent: bool = False
    # Checks the fields of the protobuf message, finds the session, and returns a typed request.
    parser: Callable[[Any, Resolver], Awaitable[R]]
    # Whether the parser also finds the sessions of the caller's other owners.
    any_owner: bool = False
    # What must be true of the session that the parser found.
    needs: Sequence[Callable[[Session], None]] = ()
    # Whether it reads that session's files. If those were gone, the output would only look empty.
    reads_files: bool = False
    # Whether it has a `control_token`, without which it is refused while somebody has control.
    obeys_control: bool = False
    # Says what must be reserved before the call runs.
    quota: Callable[[R], Demand] = quota.nothing
    # Whether calling it makes the same principal's long scans of output slow down for a while.
    prioritized: bool = True
    # Returns once the permission rules, hooks and approvers allow the call.
    checks: Callable[[PermissionInterceptor, R, Call], Awaitable[None]] | None = None
    # A servicer's method, which returns the reply or yields a stream of them.
    handler: Callable[[Any, R, Call], Awaitable[Message | None] | AsyncIterator[Message]]

    @cached_property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @cached_property
    def is_ours(self) -> bool:
        """False for gRPC's standard health and reflection methods."""
        return self.path.startswith("/ptyrpc.")


_PTY = "/ptyrpc.v1.PtyService"
_PERMISSION = "/ptyrpc.v1.PermissionService"
_ADMIN = "/ptyrpc.v1.AdminService"
_HEALTH = "/grpc.health.v1.Health"

_ROWS = (
    Method(
        f"{_PTY}/Spawn",
        role="user",
        idempotent=True,
        parser=spawn.parse_spawn,
        quota=quota.for_spawn,
        checks=PermissionInterceptor.authorize_spawn,
        handler=SessionServicer.spawn,
    ),
    Method(
        f"{_PTY}/Write",
        role="user",
        idempotent=True,
        parser=write.parse_write,
        needs=[write.require_input, Session.require_running],
        obeys_control=True,
        quota=quota.stream_if_waiting,
        checks=PermissionInterceptor.authorize_input,
        handler=InputServicer.write,
    ),
    Method(
        f"{_PTY}/Run",
        role="user",
        idempotent=True,
        parser=shell.parse_run,
        needs=[Session.require_shell, Session.require_running],
        obeys_control=True,
        quota=quota.stream,
        checks=PermissionInterceptor.authorize_run,
        handler=ShellServicer.run,
    ),
    Method(
        f"{_PTY}/ListCommands",
        role="user or observer",
        parser=shell.parse_list_commands,
        needs=[Session.require_shell],
        reads_files=True,
        handler=ShellServicer.list_commands,
    ),
    Method(
        f"{_PTY}/Read",
        role="user or observer",
        parser=output.parse_read,
        reads_files=True,
        quota=quota.for_read,
        prioritized=False,
        handler=OutputServicer.read,
    ),
    Method(
        f"{_PTY}/Wait",
        role="user or observer",
        parser=output.parse_wait,
        reads_files=True,
        quota=quota.stream,
        handler=OutputServicer.wait,
    ),
    Method(
        f"{_PTY}/WaitAny",
        role="user",
        parser=output.parse_wait_any,
        reads_files=True,
        quota=quota.stream,
        handler=OutputServicer.wait_any,
    ),
    Method(
        f"{_PTY}/Watch",
        role="user or observer",
        parser=output.parse_watch,
        reads_files=True,
        quota=quota.stream,
        handler=OutputServicer.watch,
    ),
    Method(
        f"{_PTY}/GetScreen",
        role="user or observer",
        parser=parse_session_id,
        needs=[Session.require_terminal],
        reads_files=True,
        handler=OutputServicer.get_screen,
    ),
    Method(
        f"{_PTY}/Acknowledge",
        role="user",
        parser=sessions.parse_acknowledge,
        handler=SessionServicer.acknowledge,
    ),
    Method(
        f"{_PTY}/List",
        role="user or observer",
        parser=sessions.parse_list,
        handler=SessionServicer.list_sessions,
    ),
    Method(
        f"{_PTY}/Get",
        role="user or observer",
        parser=parse_session_id,
        handler=SessionServicer.get,
    ),
    Method(
        f"{_PTY}/Kill",
        role="user",
        parser=sessions.parse_kill,
        checks=PermissionInterceptor.authorize_kill,
        handler=SessionServicer.kill,
    ),
    Method(
        f"{_PTY}/Resize",
        role="user",
        parser=sessions.parse_resize,
        needs=[Session.require_terminal, Session.require_running],
        obeys_control=True,
        handler=SessionServicer.resize,
    ),
    Method(
        f"{_PTY}/Signal",
        role="user",
        parser=sessions.parse_signal,
        needs=[Session.require_running],
        checks=PermissionInterceptor.authorize_kill,
        handler=SessionServicer.signal,
    ),
    Method(
        f"{_PTY}/TakeControl",
        role="user",
        parser=parse_session_id,
        any_owner=True,
        needs=[Session.require_running],
        quota=quota.stream,
        handler=ControlServicer.take_control,
    ),
    Method(
        f"{_PTY}/CloseOwner",
        role="user",
        parser=sessions.parse_close_owner,
        handler=SessionServicer.close_owner,
    ),
    Method(
        f"{_PTY}/GetServerInfo",
        role="any role",
        parser=parse_nothing,
        handler=InfoServicer.get_server_info,
    ),
    Method(
        f"{_PERMISSION}/ListAsks",
        role="approver",
        parser=parse_page_start,
        handler=PermissionServicer.list_asks,
    ),
    Method(
        f"{_PERMISSION}/WatchAsks",
        role="approver",
        parser=parse_nothing,
        quota=quota.stream,
        handler=PermissionServicer.watch_asks,
    ),
    Method(
        f"{_PERMISSION}/AnswerAsk",
        role="approver",
        parser=permission.parse_answer,
        handler=PermissionServicer.answer_ask,
    ),
    Method(
        f"{_PERMISSION}/ListApprovals",
        role="approver",
        parser=parse_page_start,
        handler=PermissionServicer.list_approvals,
    ),
    Method(
        f"{_PERMISSION}/RevokeApproval",
        role="approver",
        parser=permission.parse_approval_id,
        handler=PermissionServicer.revoke_approval,
    ),
    Method(
        f"{_ADMIN}/Drain",
        role="admin or local",
        parser=admin.parse_drain,
        handler=AdminServicer.drain,
    ),
    Method(
        f"{_ADMIN}/Reload",
        role="admin or local",
        parser=parse_nothing,
        handler=AdminServicer.reload,
    ),
    Method(
        f"{_HEALTH}/Check",
        role="anyone",
        parser=pass_through,
        handler=StandardServicer.check_health,
    ),
    Method(
        f"{_HEALTH}/Watch",
        role="anyone",
        parser=pass_through,
        handler=StandardServicer.watch_health,
    ),
    Method(
        f"{_HEALTH}/List",
        role="anyone",
        parser=pass_through,
        handler=StandardServicer.list_health,
    ),
    Method(
        f"/{REFLECTION_V1}/ServerReflectionInfo",
        role="any role",
        parser=pass_through,
        handler=StandardServicer.reflect,
    ),
    Method(
        f"/{REFLECTION_V1ALPHA}/ServerReflectionInfo",
        role="any role",
        parser=pass_through,
        handler=StandardServicer.reflect,
    ),
)

METHODS: dict[str, Method[Any]] = {method.path: method for method in _ROWS}


def find_method(path: str) -> Method[Any]:
    """Return a method's row. A method with no row is closed to all, so none is open by mistake."""
    return METHODS.get(path) or Method(
        path, role="nobody", parser=pass_through, handler=_never_called
    )


async def _never_called(servicer: object, request: object, call: Call) -> None:
    raise AssertionError(f"{call.method.path} has no handler")
