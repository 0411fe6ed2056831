"""The checkpoint: a saved screen, from which a replay goes on with the rest of the log."""

from contextlib import suppress
from pathlib import Path

import msgspec

from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.protocol.state import SCREEN_FILE, Screen


class Checkpoint(Screen):
    # The emulator's whole state. Unlike `ansi`, it has the saved cursor, the tab stops, the other
    # screen and any unfinished sequence. Its format can change with the emulator's version.
    snapshot: bytes = b""

    def screen(self) -> Screen:
        return Screen(*msgspec.structs.astuple(self)[:-1])

    def restore(self, emulator: Emulator) -> None:
        if not emulator.restore(self.snapshot):
            emulator.feed(self.ansi)


def save_checkpoint(directory: str, emulator: Emulator, position: int, *, final: bool) -> None:
    """Save the screen. If it is `final`, no output follows, and so no snapshot is needed."""
    screen = msgspec.structs.astuple(emulator.screen(position))
    checkpoint = Checkpoint(*screen)
    if not final:
        checkpoint.snapshot = emulator.snapshot()
    # If the disk is full the file is left unreadable, and a replay does without it.
    with suppress(OSError):
        Path(directory, SCREEN_FILE).write_bytes(msgspec.json.encode(checkpoint))


def load_checkpoint(directory: str) -> Checkpoint | None:
    try:
        return msgspec.json.decode(Path(directory, SCREEN_FILE).read_bytes(), type=Checkpoint)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
