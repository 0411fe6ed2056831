"""What is found in a script."""

from msgspec import Struct


class Part(Struct, frozen=True, array_like=True):
    """A simple command or an assignment, as rules see it."""

    resource: str
    # If the shell fills in some of it at run time, this is the start that is already certain.
    known_start: str | None = None


class ScriptParts(Struct):
    commands: list[Part] = []
    assignments: list[Part] = []
    # Why the script is not plain. Each completes the sentence "the script has ...".
    doubts: list[str] = []
