"""Sandbox profiles, which say what a command may touch in any project."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ptyrpc.sandbox.confinement import Network

Guarantee = Literal["files", "protect", "server", "network", "sockets", "signals", "processes"]

# This name stands for no sandbox wherever a profile can be named.
NO_SANDBOX = "none"
# A path in a profile starts with this, with `~` or with `/`.
PROJECT = "{project}"


@dataclass(frozen=True, kw_only=True)
class Profile:
    write: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    network: Network = "none"
    processes: int | None = None
    tolerate: tuple[Guarantee, ...] = ()
    # Whether it has the parts of `workspace` that no list can express: package caches of its own,
    # and the project's git directory, wherever that is, with its hooks and config protected.
    workspace: bool = False


@dataclass(frozen=True)
class Profiles:
    """A server's profiles and defaults. A reload replaces all of them together."""

    by_name: Mapping[str, Profile]
    default: str
    # The principals that have a default of their own.
    defaults: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        return [*self.by_name, NO_SANDBOX]

    def default_for(self, principal: str) -> str:
        return self.defaults.get(principal, self.default)
