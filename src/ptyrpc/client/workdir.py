"""How the command line and the MCP server choose the directory that a command starts in."""

import os

from ptyrpc.addresses import unix_path


class CurrentDirectoryError(Exception):
    """This process's current directory no longer exists, so a relative path has no meaning."""


def resolve_workdir(address: str, given: str) -> str:
    """Return the workdir to send to the server at `address`.

    A server on a Unix socket shares this process's file system but not its current directory, so an
    empty or relative path is made absolute. Any other server gets the path as it was given.
    """
    if not unix_path(address) or os.path.isabs(given):
        return given
    try:
        return os.path.join(os.getcwd(), given)
    except OSError:
        raise CurrentDirectoryError("the current directory is gone; change to another") from None
