"""The one table of errors: every reason a call can fail for, and its gRPC code."""

import errno
from enum import StrEnum

DOMAIN = "ptyrpc"


class Reason(StrEnum):
    """A value of `ErrorInfo.reason`. Its `code` names the gRPC status code that goes with it."""

    code: str

    def __new__(cls, name: str, code: str = "") -> "Reason":
        reason = str.__new__(cls, name)
        reason._value_ = name
        reason.code = code
        return reason

    INVALID_FIELD = "INVALID_FIELD", "INVALID_ARGUMENT"
    LINE_TOO_LONG = "LINE_TOO_LONG", "INVALID_ARGUMENT"
    SESSION_NOT_FOUND = "SESSION_NOT_FOUND", "NOT_FOUND"
    ASK_NOT_FOUND = "ASK_NOT_FOUND", "NOT_FOUND"
    REQUEST_ID_REUSED = "REQUEST_ID_REUSED", "ALREADY_EXISTS"
    COMMAND_NOT_FOUND = "COMMAND_NOT_FOUND", "FAILED_PRECONDITION"
    CANNOT_EXECUTE = "CANNOT_EXECUTE", "FAILED_PRECONDITION"
    BAD_WORKDIR = "BAD_WORKDIR", "FAILED_PRECONDITION"
    NOT_RUNNING = "NOT_RUNNING", "FAILED_PRECONDITION"
    NO_TERMINAL = "NO_TERMINAL", "FAILED_PRECONDITION"
    OWNER_CLOSED = "OWNER_CLOSED", "FAILED_PRECONDITION"
    WRONG_NODE = "WRONG_NODE", "FAILED_PRECONDITION"
    SESSION_TOO_OLD = "SESSION_TOO_OLD", "FAILED_PRECONDITION"
    SERVER_TOO_OLD = "SERVER_TOO_OLD", "FAILED_PRECONDITION"
    STATE_DIR_UNUSABLE = "STATE_DIR_UNUSABLE", "FAILED_PRECONDITION"
    STDIN_CLOSED = "STDIN_CLOSED", "FAILED_PRECONDITION"
    NOT_A_SHELL = "NOT_A_SHELL", "FAILED_PRECONDITION"
    SHELL_BUSY = "SHELL_BUSY", "FAILED_PRECONDITION"
    SESSION_CONTROLLED = "SESSION_CONTROLLED", "FAILED_PRECONDITION"
    CONTROL_ENDED = "CONTROL_ENDED", "FAILED_PRECONDITION"
    SANDBOX_UNAVAILABLE = "SANDBOX_UNAVAILABLE", "FAILED_PRECONDITION"
    BAD_CONFIG = "BAD_CONFIG", "FAILED_PRECONDITION"
    POSITION_PAST_END = "POSITION_PAST_END", "OUT_OF_RANGE"
    OWNER_QUOTA = "OWNER_QUOTA", "RESOURCE_EXHAUSTED"
    PRINCIPAL_QUOTA = "PRINCIPAL_QUOTA", "RESOURCE_EXHAUSTED"
    SERVER_QUOTA = "SERVER_QUOTA", "RESOURCE_EXHAUSTED"
    STREAM_QUOTA = "STREAM_QUOTA", "RESOURCE_EXHAUSTED"
    RATE_LIMIT = "RATE_LIMIT", "RESOURCE_EXHAUSTED"
    INPUT_FULL = "INPUT_FULL", "RESOURCE_EXHAUSTED"
    HOST_EXHAUSTED = "HOST_EXHAUSTED", "RESOURCE_EXHAUSTED"
    BAD_CREDENTIALS = "BAD_CREDENTIALS", "UNAUTHENTICATED"
    BLOCKED = "BLOCKED", "PERMISSION_DENIED"
    DECLINED = "DECLINED", "PERMISSION_DENIED"
    CORRECTED = "CORRECTED", "PERMISSION_DENIED"
    ASK_TIMEOUT = "ASK_TIMEOUT", "PERMISSION_DENIED"
    HOOK_FAILED = "HOOK_FAILED", "PERMISSION_DENIED"
    ROLE_REQUIRED = "ROLE_REQUIRED", "PERMISSION_DENIED"
    DRAINING = "DRAINING", "UNAVAILABLE"
    KEEPER_UNRESPONSIVE = "KEEPER_UNRESPONSIVE", "UNAVAILABLE"
    INTERNAL = "INTERNAL", "INTERNAL"


class Refusal(Exception):
    """Fails a call. The message gives the cause and the remedy, and `details` is for programs."""

    def __init__(self, reason: Reason, message: str, **details: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.details = details


class StartupError(Exception):
    """The server cannot start as it was asked to. The operator sees only the message."""


def invalid(field: str, problem: str) -> Refusal:
    return Refusal(Reason.INVALID_FIELD, f"{field} {problem}", field=field)


_SHORTAGES = {
    errno.ENOSPC: "disk space or terminals",
    errno.EDQUOT: "disk quota",
    errno.EFBIG: "room under its file size limit",
    errno.EMFILE: "file descriptors",
    errno.ENFILE: "file descriptors",
    errno.ETOOMANYREFS: "file descriptors",
    errno.EAGAIN: "processes",
    errno.ENOMEM: "memory",
    errno.ENOBUFS: "memory",
}


def exhausted(resource: str) -> Refusal:
    return Refusal(
        Reason.HOST_EXHAUSTED,
        f"the server's host is out of {resource}; kill or clean up sessions, then try again",
    )


def shortage(error: BaseException) -> Refusal | None:
    """If an error means that the host has run out of something, return the refusal for it."""
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        return exhausted(_SHORTAGES[error.errno])
    return None
