"""How the command line and the MCP server choose the directory that a command starts in."""

import os

from ptyrpc.addresses import unix_path


class CurrentDirectoryError(Exception):
    """This process's current directory no longer exists, so a relative path has no meaning."""


def resolve_workdir(address: str, given: str) -> str:
    """A server on a Unix socket shares our files, but not our current directory."""
    if not unix_path(address) or os.path.isabs(given):
        return given
    try:
        return os.path.join(os.getcwd(), given)
    except OSError:
        raise CurrentDirectoryError("the current directory is gone; change to another") from None
