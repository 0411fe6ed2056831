"""The file that tells a later server that somebody has had control of a session."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from ptyrpc.protocol.state import State

_FILE = "control.json"
_FILE_BYTES = 256


class ControlFile(Struct):
    # The rows and columns that the terminal is to get back. None once control has been released.
    earlier_size: tuple[int, int] | None = None


def save_control(directory: str, content: ControlFile) -> None:
    # A full disk must not keep a person from taking control, or from releasing it.
    with suppress(OSError), open(f"{directory}/{_FILE}", "wb") as file:
        file.write(msgspec.json.encode(content))


def load_control(directory: str) -> ControlFile | None:
    """Return None if nobody has ever had control. A damaged file loses only the size."""
    try:
        with open(f"{directory}/{_FILE}", "rb") as file:
            content = msgspec.json.decode(file.read(_FILE_BYTES), type=ControlFile)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError):
        return ControlFile()
    is_valid = content.earlier_size is None or State(*content.earlier_size).is_valid()
    return content if is_valid else ControlFile()
