"""What rules are matched against. The server and `ptyrpc policy check` both use these."""

from collections.abc import Mapping

from ptyrpc.access.rules import input_resource
from ptyrpc.protocol.input_line import InputLine


def of_input(unfinished: InputLine, typed: bytes) -> list[str]:
    """Return one resource for each different line that `typed` adds to."""
    return [input_resource(line) for line in dict.fromkeys(unfinished.touched_by(typed))]


def of_env(env: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in sorted(env.items())]


def of_path(path: bytes) -> str:
    """Return a path as text, with invalid UTF-8 as `\\xNN`."""
    return path.decode(errors="backslashreplace")
