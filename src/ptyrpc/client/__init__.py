"""The Python SDK: `Client` and `AsyncClient`, which have the same methods.

Each method is written once, as a generator that yields steps and does no I/O itself (see `steps`).
`Client` runs the steps with blocking calls, and `AsyncClient` runs them with asyncio. Results are
the API's own protobuf messages.
"""

from ptyrpc.client.asynchronous import AsyncClient
from ptyrpc.client.blocking import Client
from ptyrpc.client.completion import Completed
from ptyrpc.client.control import AsyncControl, Control
from ptyrpc.client.errors import (
    AlreadyExistsError,
    ConfigError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    PtyrpcError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from ptyrpc.client.recording import asciicast, transcript
from ptyrpc.client.requests import Until
from ptyrpc.errors import Reason as ErrorReason
from ptyrpc.v1.permission_service_pb2 import Approval, Ask, Decision
from ptyrpc.v1.pty_service_pb2 import ExitEvent, HeldCall, Outcome
from ptyrpc.v1.session_pb2 import Cause, Mode, Session, Status, Stream
from ptyrpc.v1.wait_pb2 import Port, Reason, ShellCommand, WaitResult

__all__ = [
    "AlreadyExistsError",
    "Approval",
    "Ask",
    "AsyncClient",
    "AsyncControl",
    "Cause",
    "Client",
    "Completed",
    "ConfigError",
    "Control",
    "Decision",
    "ErrorReason",
    "ExitEvent",
    "FailedPreconditionError",
    "HeldCall",
    "InvalidArgumentError",
    "Mode",
    "NotFoundError",
    "OutOfRangeError",
    "Outcome",
    "PermissionDeniedError",
    "Port",
    "PtyrpcError",
    "Reason",
    "ResourceExhaustedError",
    "Session",
    "ShellCommand",
    "Status",
    "Stream",
    "UnauthenticatedError",
    "UnavailableError",
    "Until",
    "WaitResult",
    "asciicast",
    "transcript",
]
