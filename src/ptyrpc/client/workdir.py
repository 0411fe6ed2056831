"""The workdir for the MCP server's spawns, until that server uses `caller` itself."""

from ptyrpc.client.caller import Caller, CurrentDirectoryError

__all__ = ["CurrentDirectoryError", "resolve_workdir"]


def resolve_workdir(address: str, given: str) -> str:
    return str(Caller(address).spawn_arguments((), given)["workdir"])
