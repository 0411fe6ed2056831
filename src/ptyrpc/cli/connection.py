"""From the connection options to a client, and from its errors to one line."""

import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.errors import Reason

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient, Client

T = TypeVar("T")

# A wrong address should fail soon. Once a server has answered, it gets the usual time to return.
_FIRST_CONTACT_SECONDS = 2.0
# As a shell has them
_EXIT_STATUSES: dict[str, int] = {Reason.COMMAND_NOT_FOUND: 127, Reason.CANNOT_EXECUTE: 126}


@dataclass(frozen=True)
class Target:
    address: str | None
    owner: str | None
    node: str | None
    may_start: bool = True

    @contextmanager
    def connect(self, **settings: Any) -> Iterator["Client"]:
        with self._server_address(settings) as address:
            from ptyrpc.client import Client

            with Client(address, owner=self.owner, node=self.node, **settings) as client:
                yield client

    def run(self, work: Callable[["AsyncClient"], Awaitable[T]], **settings: Any) -> T:
        """Run asyncio code with a client."""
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
        """Give the server's address, and turn what then goes wrong into a `Failure`."""
        # gRPC reads these as it loads. It would log to our stderr, and upset a server's start.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        from ptyrpc.cli import local_server
        from ptyrpc.client import Client, ConfigError, PtyrpcError
        from ptyrpc.client.workdir import CurrentDirectoryError

        try:
            Client(self.address, owner=self.owner, node=self.node)  # Bad settings start nothing.
            if self.may_start and not self.address:
                yield local_server.ensure()
            else:
                retry_for = settings.get("retry_for", _FIRST_CONTACT_SECONDS)
                address = self.address or local_server.find()
                with Client(
                    address, owner=self.owner, node=self.node, retry_for=retry_for
                ) as probe:
                    probe.server_info()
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
            # Python would otherwise fail again as it flushes on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            if isinstance(error, BrokenPipeError):
                raise typer.Exit(128 + signal.SIGPIPE) from None
            raise CommandError(f"input or output failed: {error.strerror or error}") from None
