"""Connecting a command to its server, and converting the SDK's errors to `CommandError`."""

import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ptyrpc.addresses import unix_path
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.errors import Reason

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient, Client

T = TypeVar("T")

# The first call is retried only briefly, so that a wrong address fails quickly. Once the server has
# answered, later calls get the SDK's usual retry time.
_FIRST_CONTACT_SECONDS = 2.0
# A shell uses the same exit statuses for these two failures.
_EXIT_STATUSES: dict[str, int] = {Reason.COMMAND_NOT_FOUND: 127, Reason.CANNOT_EXECUTE: 126}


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

    @contextmanager
    def connect(self, **settings: Any) -> Iterator["Client"]:
        """Yield a blocking client. `settings` are extra arguments for `Client`."""
        with self._server_address(settings) as address:
            from ptyrpc.client import Client

            with Client(address, owner=self.owner, node=self.node, **settings) as client:
                yield client

    def run(self, work: Callable[["AsyncClient"], Awaitable[T]], **settings: Any) -> T:
        """Run `work` with an `AsyncClient` in a new event loop, and return its result."""
        with self._server_address(settings) as address:
            import asyncio

            from ptyrpc.client import AsyncClient

            client = AsyncClient(address, owner=self.owner, node=self.node, **settings)

            async def with_client() -> T:
                async with client:
                    return await work(client)

            return asyncio.run(with_client())

    @contextmanager
    def _server_address(self, settings: dict[str, Any]) -> Iterator[str]:
        """Yield the address of a running server, and convert the block's errors for display.

        Errors from the SDK and from I/O become a `CommandError`. A broken pipe exits silently.
        """
        from ptyrpc.cli import local_server
        from ptyrpc.client import Client, ConfigError, PtyrpcError
        from ptyrpc.client.caller import CurrentDirectoryError, outdated_warning

        try:
            # Making a client checks the settings, so that bad ones fail before a server is started.
            checked = Client(self.address, owner=self.owner, node=self.node)
            address, retry_for = self.address, _FIRST_CONTACT_SECONDS
            if address:
                local_server.await_rebinding(address)
            elif self.may_start:
                address, retry_for = local_server.ensure(), checked.retry_for
            else:
                address = local_server.find()
            retry_for = settings.get("retry_for", retry_for)
            with Client(address, owner=self.owner, node=self.node, retry_for=retry_for) as probe:
                warning = outdated_warning(probe.server_info(), probe.address)
            # Only its operator can replace a remote server.
            if warning and unix_path(probe.address) and not self.quiet:
                print_diagnostic(warning)
            yield probe.address
            if sys.stdout:
                sys.stdout.flush()
        except ConfigError as error:
            raise CommandError(str(error), 2) from None
        except CurrentDirectoryError as error:
            raise CommandError(str(error)) from None
        except PtyrpcError as error:
            raise CommandError(str(error), _EXIT_STATUSES.get(error.reason, 1)) from None
        except OSError as error:
            # Point stdout at /dev/null, or Python would fail again when it flushes stdout at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            if isinstance(error, BrokenPipeError):
                raise click.exceptions.Exit(128 + signal.SIGPIPE) from None
            raise CommandError(f"input or output failed: {error.strerror or error}") from None
