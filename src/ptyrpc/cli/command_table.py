"""The table of `ptyrpc`'s commands. A command's module is imported only when it is used."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import NamedTuple

import click

from ptyrpc.cli.grpc_settings import configure_grpc


class Entry(NamedTuple):
    """A command. The module `commands.NAME` defines it, as `NAME` or as `function`."""

    name: str
    summary: str
    alias: str = ""
    function: str = ""

    @property
    def names(self) -> list[str]:
        return [self.name, self.alias] if self.alias else [self.name]


SECTIONS = {
    "Sessions": [
        Entry("run", "Run a command in the foreground."),
        Entry("spawn", "Start a command in the background."),
        Entry("exec", "Run a command in a shell session.", function="exec_in_shell"),
        Entry("list", "List sessions.", alias="ls", function="list_sessions"),
        Entry("ps", "Show sessions, their screens and pending asks, live."),
        Entry("console", "Watch and control sessions in a browser."),
        Entry("get", "Print a session's details."),
        Entry("attach", "Connect to a session's terminal, to type or to watch."),
        Entry("write", "Type into a session."),
        Entry("wait", "Wait for a line, a prompt, a port or the end."),
        Entry("logs", "Print or follow a session's output."),
        Entry("read", "Page or search a session's output."),
        Entry("watch", "Stream a session's raw output, or exit notices."),
        Entry("screen", "Print what a session's terminal shows."),
        Entry("export", "Print a session's recording or transcript."),
        Entry("history", "List a shell session's commands."),
        Entry("signal", "Send a signal to a session."),
        Entry("kill", "End sessions."),
        Entry("rm", "Remove sessions and their output."),
    ],
    "Server": [
        Entry("status", "Describe the server."),
        Entry("serve", "Run a server."),
        Entry("reload", "Make a server read its config again."),
        Entry("stop", "Stop the local server, and end or keep its sessions."),
        Entry("restart", "Replace the local server, and keep its sessions."),
        Entry("drain", "Stop a server once its sessions have ended."),
        Entry("config", "Check a config file."),
        Entry("mcp", "Serve sessions to an agent, as MCP tools on stdio."),
    ],
    "Permissions": [
        Entry("approve", "Answer the calls that wait for approval."),
        Entry("approvals", "List and revoke stored approvals."),
        Entry("policy", "Try out permission rules."),
        Entry("sandbox", "Check what the sandbox can enforce."),
        Entry("token", "Make bearer tokens."),
    ],
    "Help": [Entry("help", "Show the help of a command.", function="show_help")],
}
_ENTRIES = {
    name: entry for entries in SECTIONS.values() for entry in entries for name in entry.names
}


class LazyCommands(Mapping[str, click.Command]):
    """The commands by name, in the form that a `click.Group` takes."""

    def __getitem__(self, name: str) -> click.Command:
        entry = _ENTRIES[name]
        if name != "serve":  # A server has its own settings for gRPC.
            configure_grpc()
        module = import_module(f"ptyrpc.cli.commands.{entry.name}")
        command: click.Command = getattr(module, entry.function or entry.name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_ENTRIES)

    def __len__(self) -> int:
        return len(_ENTRIES)
