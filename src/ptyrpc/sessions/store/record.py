"""What is known of a session from its Spawn. The environment is not kept."""

import shlex
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ptyrpc.names import Scope
from ptyrpc.output.log.format import Extent
from ptyrpc.protocol.state import State

RECORD_FILE = "session.json"


class SessionRecord(Struct, kw_only=True):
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

    @property
    def scope(self) -> Scope:
        return Scope(self.principal, self.owner)

    @property
    def command_line(self) -> str:
        return shlex.join(self.argv)


class Snapshot(NamedTuple):
    """A session at one moment."""

    record: SessionRecord
    state: State
    extent: Extent


def save_record(directory: str, record: SessionRecord) -> None:
    # No rename is needed: nothing starts until this has been written whole.
    with open(f"{directory}/{RECORD_FILE}", "xb") as file:
        file.write(msgspec.json.encode(record))


def load_record(directory: str) -> SessionRecord:
    """Raises ValueError if the record is damaged."""
    with open(f"{directory}/{RECORD_FILE}", "rb") as file:
        try:
            record = msgspec.json.decode(file.read(), type=SessionRecord)
        except msgspec.DecodeError as error:
            raise ValueError(str(error)) from None
    if not (directory.endswith(f"/{record.id}") and record.argv and record.segment_bytes > 0):
        raise ValueError("the record does not describe this session")
    return record
