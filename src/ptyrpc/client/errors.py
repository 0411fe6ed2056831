"""The SDK's exceptions. A failed call raises the `PtyrpcError` subclass for its gRPC code."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from ptyrpc.errors import DOMAIN, Reason
from ptyrpc.text import quoted


class ConfigError(ValueError):
    """A client setting, from an argument or an environment variable, cannot be used."""


class PtyrpcError(Exception):
    """A call failed.

    `reason` is the value of an `ErrorReason`. It is "" if the failure did not come from ptyrpc, as
    when the connection breaks.
    """

    def __init__(
        self,
        code: grpc.StatusCode,
        message: str,
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(code, message, reason, metadata)
        self.code = code
        self.message = message
        self.reason = reason
        self.metadata = dict(metadata or {})

    def __str__(self) -> str:
        return f"{self.message} ({self.reason or self.code.name})"


class InvalidArgumentError(PtyrpcError):
    """A field is malformed or over its limit."""


class NotFoundError(PtyrpcError):
    """The session or ask does not exist, or belongs to someone else."""


class AlreadyExistsError(PtyrpcError):
    """The `request_id` was already used for a different request."""


class FailedPreconditionError(PtyrpcError):
    """The command cannot start, or the state of the session, owner or server rules out the call."""


class OutOfRangeError(PtyrpcError):
    """A position is past the end of the output."""


class ResourceExhaustedError(PtyrpcError):
    """A quota, the input queue or the server's host is full."""


class UnauthenticatedError(PtyrpcError):
    """The token or certificate is missing or wrong."""


class PermissionDeniedError(PtyrpcError):
    """A rule, hook or approver refused the call, or the caller lacks a role."""


class UnavailableError(PtyrpcError):
    """The server was unreachable or draining for as long as the call could be retried."""


_CLASSES = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: AlreadyExistsError,
    grpc.StatusCode.FAILED_PRECONDITION: FailedPreconditionError,
    grpc.StatusCode.OUT_OF_RANGE: OutOfRangeError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ResourceExhaustedError,
    grpc.StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDeniedError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
}
# gRPC reports a lost connection under any of these codes. Which one depends on when the connection
# was lost, and on any proxy in between.
_CONNECTION_LOST = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.CANCELLED,
}


def from_rpc(error: Any, address: str) -> PtyrpcError:
    """Convert a `grpc.RpcError`, from a blocking or an asyncio channel, to a `PtyrpcError`."""
    code, message = error.code(), error.details() or "the call failed"
    reason, metadata = _error_info(error)
    if not reason and code in _CONNECTION_LOST:
        return unreachable(address, message)
    return _CLASSES.get(code, PtyrpcError)(code, message, reason, metadata)


def unreachable(address: str, why: str) -> UnavailableError:
    message = f"cannot reach the server at {address}: {why}"
    return UnavailableError(grpc.StatusCode.UNAVAILABLE, message)


def server_too_old(feature: str, version: str) -> FailedPreconditionError:
    """Return the error for a server, of this version, that does not list `feature`."""
    message = (
        f"the server (version {version}) lacks the feature {quoted(feature)}; "
        "restart or upgrade the server"
    )
    code, reason = grpc.StatusCode.FAILED_PRECONDITION, Reason.SERVER_TOO_OLD.value
    return FailedPreconditionError(code, message, reason, {"feature": feature})


def ran_unconfined(profile: str, session_id: str, killed: bool) -> FailedPreconditionError:
    """Return the error for a Spawn whose reply shows that its sandbox was not applied."""
    outcome = "so it has been killed" if killed else "and it could not be killed"
    message = (
        f"the server started {session_id} without the sandbox {quoted(profile)}, {outcome}; "
        "upgrade every server behind this address"
    )
    code, reason = grpc.StatusCode.FAILED_PRECONDITION, Reason.SERVER_TOO_OLD.value
    return FailedPreconditionError(code, message, reason, {"feature": "sandbox", "id": session_id})


def closed() -> PtyrpcError:
    """Return the error for a call on a client that has been closed."""
    return PtyrpcError(grpc.StatusCode.CANCELLED, "the client has been closed")


def _error_info(error: Any) -> tuple[str, Mapping[str, str]]:
    """Return the reason and metadata of ptyrpc's `ErrorInfo` in an error, or empty values."""
    from google.rpc import error_details_pb2, status_pb2

    info = error_details_pb2.ErrorInfo()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            with suppress(DecodeError):
                for detail in status_pb2.Status.FromString(value).details:
                    if detail.Unpack(info) and info.domain == DOMAIN:
                        return info.reason, dict(info.metadata)
    return "", {}
