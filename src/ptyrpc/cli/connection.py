"""Connecting a command to its server, and converting the SDK's errors to `CommandError`."""

import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ptyrpc.addresses import default_address, unix_path
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.errors import Reason
from ptyrpc.text import quoted

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient, Client, PtyrpcError

T = TypeVar("T")

# The first call is retried only briefly, so that a wrong address fails quickly. Once the server has
# answered, later calls get the SDK's usual retry time.
FIRST_CONTACT_SECONDS = 2.0
# A shell uses the same exit statuses for these two failures.
_EXIT_STATUSES: dict[str, int] = {Reason.COMMAND_NOT_FOUND: 127, Reason.CANNOT_EXECUTE: 126}
# The server's advice for these errors names calls and fields of the API, so it is replaced.
_ADVICE: dict[str, str] = {
    Reason.ASK_NOT_FOUND: "`ptyrpc approve --list` shows the pending ones",
    Reason.NOT_A_SHELL: "`ptyrpc spawn --shell` starts one that does",
    Reason.SESSION_CONTROLLED: (
        "wait until they detach with `ptyrpc wait SESSION --control-released`, and then try again"
    ),
    Reason.SHELL_BUSY: (
        "use `ptyrpc wait SESSION --command-done`, answer it with `ptyrpc write`, "
        "or interrupt it with `ptyrpc signal SESSION INT`"
    ),
}


@dataclass(frozen=True)
class Target:
    """The server and owner that a command's connection options select.

    With no `address`, the default local server is used. It is started if it is not running, unless
    `may_start` is false. The user is told of an outdated local server, unless `quiet` is true.
    """

    address: str | None
    owner: str | None
    node: str | None
    may_start: bool = True
    quiet: bool = False
    only_owner: bool = False
    """The user gave `--owner`, so a name must not stand for another owner's session."""
    acknowledges: bool = True
    """Showing how a session ended discards its exit notice."""
    answered: bool = False
    """The server has answered already, and `address` and `node` are its own."""
    principal: str = ""
    """Who the caller is. This and `roles` are known once the server has answered."""
    roles: tuple[str, ...] = ()

    @contextmanager
    def connect(self, **settings: Any) -> Iterator["Client"]:
        """Yield a blocking client. `settings` are extra arguments for `Client`."""
        server = self.reach(settings.get("retry_for"))
        with server.reporting_errors(), server.client(**settings) as client:
            yield client

    def run(self, work: Callable[["AsyncClient"], Awaitable[T]], **settings: Any) -> T:
        """Run `work` with an `AsyncClient` in a new event loop, and return its result."""
        import asyncio

        server = self.reach(settings.get("retry_for"))

        async def with_client() -> T:
            async with server.async_client(**settings) as client:
                return await work(client)

        with server.reporting_errors():
            return asyncio.run(with_client())

    def client(self, **settings: Any) -> "Client":
        """Return a client as it is. Use this on a target that `reach` has returned."""
        from ptyrpc.client import Client

        return Client(**self._settings() | settings)

    def async_client(self, **settings: Any) -> "AsyncClient":
        from ptyrpc.client import AsyncClient

        return AsyncClient(**self._settings() | settings)

    def reach(self, retry_for: float | None = None) -> "Target":
        """Return this target once its server has answered, starting that server if need be."""
        if self.answered:
            return self
        from ptyrpc.cli import local_server
        from ptyrpc.client.caller import outdated_warning

        with self.reporting_errors():
            # Making a client checks the settings, so that bad ones fail before a server is started.
            checked = self.client()
            address, patience = self.address, FIRST_CONTACT_SECONDS
            if address:
                local_server.await_rebinding(address)
            elif self.may_start:
                address, patience = local_server.ensure(), checked.retry_for
            elif not (address := local_server.find()):
                raise CommandError(f"no server is listening on {default_address()}")
            patience = patience if retry_for is None else retry_for
            with self.client(address=address, retry_for=patience) as probe:
                info = probe.server_info()
        warning = outdated_warning(info, probe.address)
        # Only its operator can replace a remote server.
        if warning and unix_path(probe.address) and not self.quiet:
            print_diagnostic(warning)
        return replace(
            self,
            address=probe.address,
            node=probe.node or None,
            answered=True,
            principal=info.principal,
            roles=tuple(info.roles),
        )

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Convert errors from the SDK and from I/O to `CommandError`. A broken pipe is silent."""
        from ptyrpc.client import ConfigError, PtyrpcError
        from ptyrpc.client.caller import CurrentDirectoryError

        try:
            yield
            if sys.stdout:
                sys.stdout.flush()
        except ConfigError as error:
            raise CommandError(str(error), 2) from None
        except CurrentDirectoryError as error:
            raise CommandError(str(error)) from None
        except PtyrpcError as error:
            if advice := _ADVICE.get(error.reason):
                error.message = f"{error.message.partition('; ')[0]}; {advice}"
            status = _EXIT_STATUSES.get(error.reason, 1)
            raise CommandError(str(self.naming_node(error)), status) from None
        except OSError as error:
            # Point stdout at /dev/null, or Python would fail again when it flushes stdout at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            if isinstance(error, BrokenPipeError):
                raise click.exceptions.Exit(128 + signal.SIGPIPE) from None
            raise CommandError(f"input or output failed: {error.strerror or error}") from None

    def naming_node(self, error: "PtyrpcError") -> "PtyrpcError":
        """Return `error`, with the node's name added if the call could not reach that node."""
        unreachable = error.code.name == "UNAVAILABLE" and not error.reason
        if self.node and unreachable and (node := f"node {quoted(self.node)}") not in error.message:
            error.message = f"{node} did not answer: {error.message}"
        return error

    def _settings(self) -> dict[str, Any]:
        from ptyrpc.client.observing import only_observes

        return {
            "address": self.address,
            "owner": self.owner,
            "node": self.node,
            "auto_acknowledge": self.acknowledges and not only_observes(self.roles),
        }
