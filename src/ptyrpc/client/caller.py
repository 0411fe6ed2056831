"""What the command line and the MCP server tell a server about the person who runs them.

One local server serves every project on a machine, so each Spawn carries its caller's directory,
project and environment. This module is not part of the SDK's public API.
"""

import os
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ptyrpc.addresses import default_address, unix_path
from ptyrpc.client.environment import Selection, is_utf8, select_variables
from ptyrpc.features import FEATURES
from ptyrpc.projects import project_of
from ptyrpc.text import visible
from ptyrpc.v1.pty_service_pb2 import GetServerInfoResponse


class CurrentDirectoryError(Exception):
    """This process's current directory no longer exists, so a relative path has no meaning."""


class Inherit(Enum):
    """How much of this process's environment a session gets."""

    DEFAULT = auto()
    """The variables that toolchains need on a Unix socket, and nothing over TCP."""
    ALL = auto()
    NONE = auto()


@dataclass(frozen=True)
class Caller:
    """This process, as a caller of the server at `address`.

    If `directory` is given, it stands in for the current directory.
    """

    address: str
    inherit: Inherit = Inherit.DEFAULT
    directory: str = ""

    def spawn_arguments(self, features: Collection[str], workdir: str = "") -> dict[str, Any]:
        """Return `workdir`, `inherited_env` and `project`, as keywords for a client's `spawn`.

        The last two are left out if they are empty, or if the server's `features` lack them. This
        raises `CurrentDirectoryError` if the workdir depends on a directory that has gone.
        """
        arguments: dict[str, Any] = {"workdir": self._resolve(workdir)}
        if "inherited_env" in features and (variables := self.environment().variables):
            arguments["inherited_env"] = variables
        if "project" in features and (project := self._project()):
            arguments["project"] = project
        return arguments

    def environment(self) -> Selection:
        """Return the variables that a session should inherit, and those that cannot be sent."""
        everything = self.inherit is Inherit.ALL
        if everything or (self.inherit is Inherit.DEFAULT and unix_path(self.address)):
            return select_variables(os.environ, everything=everything)
        return Selection({}, [])

    def _resolve(self, workdir: str) -> str:
        """Return the path by which the server knows `workdir`.

        A server on a Unix socket shares this process's file system but not its current directory,
        so the path is made absolute. Any other server takes a relative path from its own project.
        """
        path = os.path.join(self.directory, workdir) if workdir else self.directory
        if not unix_path(self.address) or os.path.isabs(path):
            return path
        try:
            return os.path.join(os.getcwd(), path)
        except OSError:
            raise CurrentDirectoryError(
                "the current directory is gone; change to another"
            ) from None

    def _project(self) -> str:
        """Return the git top level or else the directory, or "" if the server could not use it."""
        if unix_path(self.address):
            with suppress(CurrentDirectoryError, OSError):
                if is_utf8(project := str(project_of(self._resolve("")))):
                    return project
        return ""


def command_for(address: str, *words: str) -> str:
    """Return a `ptyrpc` command line that a person can run to reach the server at `address`."""
    # The person's terminal may be in another directory, so a socket's path has to be absolute.
    if (path := unix_path(address)) and not address.startswith("unix:/"):
        address = f"unix:{path}"
    is_default = address == default_address() and not os.environ.get("PTYRPC_ADDRESS")
    return visible(shlex.join(["ptyrpc", *words, *([] if is_default else ["--address", address])]))


def outdated_warning(info: GetServerInfoResponse, address: str) -> str | None:
    """If the server is older than this client, say what it lacks and how to replace it."""
    missing = [name for name in FEATURES if name not in info.features and name != "features"]
    if not missing:
        return None
    effect = ", so commands do not get your environment" if "inherited_env" in missing else ""
    if unix_path(address):
        remedy = f"`{command_for(address, 'restart')}` replaces it and keeps its sessions"
    else:
        remedy = (
            'upgrade and restart it, with `on_stop = "keep"` in its config to keep its sessions'
        )
    return (
        f"the server (version {visible(info.version)}) is older than this client and lacks "
        f"{', '.join(missing)}{effect}; {remedy}"
    )
