"""What one session may touch: a profile, with its paths filled in for that session."""

from typing import Literal

from msgspec import Struct

Network = Literal["none", "rules", "open"]


class Confinement(Struct, kw_only=True):
    """The server makes this from a profile, and the keeper's child applies it before the exec."""

    write: list[str]
    protect: list[str]
    hide: list[str]
    network: Network
    processes: int | None = None
