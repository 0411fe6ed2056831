"""The file that says which of a session's exits are already in the audit log."""

import os
from contextlib import suppress

import msgspec
from msgspec import Struct

_FILE = "audited.json"
# The file is padded to this size, and so can be overwritten in place, even on a full disk.
_FILE_BYTES = 64


class AuditedExits(Struct):
    # The number of the last shell command that has its entry.
    last_command: int = 0
    # Whether the session itself has its entry.
    session: bool = False


def save_audited(directory: str, audited: AuditedExits) -> None:
    with suppress(OSError):  # At worst, a later server repeats some entries.
        descriptor = os.open(f"{directory}/{_FILE}", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, msgspec.json.encode(audited).ljust(_FILE_BYTES))
        finally:
            os.close(descriptor)


def load_audited(directory: str) -> AuditedExits:
    """A file that is absent or damaged means that nothing has been audited."""
    try:
        with open(f"{directory}/{_FILE}", "rb") as file:
            return msgspec.json.decode(file.read(_FILE_BYTES), type=AuditedExits)
    except (OSError, ValueError, msgspec.DecodeError):
        return AuditedExits()
