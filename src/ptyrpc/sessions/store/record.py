"""A session's record: what its Spawn decided, which never changes. It holds no environment."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ptyrpc.limits import SESSION_SECONDS
from ptyrpc.names import Scope
from ptyrpc.output.log.format import Extent
from ptyrpc.protocol.state import State
from ptyrpc.sessions.store.refused_connections import RefusedConnection

RECORD_FILE = "session.json"


class SessionRecord(Struct, kw_only=True, dict=True):
    id: str
    principal: str
    owner: str
    title: str
    description: str
    argv: list[str]
    workdir: str
    labels: dict[str, str]
    pipes: bool
    rows: int
    columns: int
    notify_on_exit: bool
    timeout: float | None
    create_time_ns: int = 0
    segment_bytes: int = 0
    request_key: bytes = b""
    request_digest: bytes = b""
    request_context: bytes = b""
    # The real path of the session's project. It is empty if the caller could not choose one, and
    # the project is then that of whichever server holds the session.
    project: str = ""
    # Whether a command on pipes has a pipe as its stdin.
    stdin: bool = False
    shell: bool = False
    # The sandbox profile, or "" for none, and the guarantees that it tolerates and lacks.
    sandbox: str = ""
    sandbox_gaps: list[str] = []

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.principal, self.owner)

    @cached_property
    def command_line(self) -> str:
        return shlex.join(self.argv)

    def is_valid(self) -> bool:
        """Return False if damage has left a value that would not fit in a reply's field."""
        return (
            bool(self.argv)
            and State(self.rows, self.columns).is_valid()
            and 0 < self.create_time_ns < 2**63
            and 0 < self.segment_bytes < 2**63
            and "\0" not in self.project
            and 0 <= (self.timeout or 0) <= SESSION_SECONDS
        )


class Snapshot(NamedTuple):
    """A session at one moment."""

    record: SessionRecord
    state: State
    extent: Extent
    refused: Sequence[RefusedConnection] = ()
    controller: str = ""


def save_record(directory: str, record: SessionRecord) -> None:
    # The write need not be atomic, because the command does not start until it is complete.
    with open(f"{directory}/{RECORD_FILE}", "xb") as file:
        file.write(msgspec.json.encode(record))


def load_record(directory: str) -> SessionRecord:
    """Read a session's record, and raise ValueError if it is damaged."""
    with open(f"{directory}/{RECORD_FILE}", "rb") as file:
        try:
            record = msgspec.json.decode(file.read(), type=SessionRecord)
        except msgspec.DecodeError as error:
            raise ValueError(str(error)) from None
    if not directory.endswith(f"/{record.id}"):
        raise ValueError("the record does not describe this session")
    if not record.is_valid():
        raise ValueError("it contains invalid values")
    return record
