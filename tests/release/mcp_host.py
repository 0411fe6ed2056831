"""`ptyrpc mcp` of either version, through the official MCP client."""

from mcp import Client, StdioServerParameters


def mcp_client(version, server, *options):
    program, *args = [*version.command_line, "mcp", "--address", server.address, *options]
    return Client(StdioServerParameters(command=program, args=args, cwd=server.project))
