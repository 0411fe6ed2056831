"""Telling the operator, and local clients, that the server is ready."""

import logging
import os
import shlex
from contextlib import suppress
from pathlib import Path

from ptyrpc import __version__
from ptyrpc.access.principals import Policy
from ptyrpc.addresses import ADDRESS_FILE, grpc_target, unix_path
from ptyrpc.server.settings import Settings, describe_policy

log = logging.getLogger(__name__)


def announce(settings: Settings, policy: Policy, addresses: list[str], sessions: int) -> None:
    log.info(
        f"serving; {describe_policy(policy)}",
        extra={
            "version": __version__,
            "node": settings.node,
            "addresses": addresses,
            "project": str(settings.project),
            "state_dir": str(settings.state_dir),
            "sessions": sessions,
        },
    )
    if settings.tcp and not policy.principals:
        log.warning("anyone who can reach this server can run commands as its user")
    elif settings.tcp and not settings.certificates:
        log.warning("TCP without TLS: tokens are sent unencrypted, unless a mesh encrypts them")
    if local := next(filter(unix_path, addresses), None):
        record_address(settings.state_dir, local)
    lines = [f"ptyrpc is listening on {address}" for address in addresses]
    with suppress(OSError):
        print(*lines, f"Try: {_grpcurl_line(addresses[0], settings)}", sep="\n", flush=True)
    if settings.on_demand:
        # Stdout is a pipe to the command that started this server, which has now read enough.
        os.dup2(2, 1)


def record_address(state_dir: Path, address: str) -> None:
    """Note a Unix address in the state directory, for commands whose default is another."""
    with suppress(OSError):
        (state_dir / ADDRESS_FILE).write_bytes(os.fsencode(address))


def _grpcurl_line(address: str, settings: Settings) -> str:
    words = ["grpcurl"]
    tls = None if unix_path(address) else settings.config.tls
    words += ["-cacert", "CA.pem"] if tls else ["-plaintext"]
    if tls and tls.client_ca:
        words += ["-cert", "CLIENT.pem", "-key", "CLIENT.key"]
    elif settings.config.principals:
        words += ["-H", '"authorization: Bearer $PTYRPC_TOKEN"']
    return " ".join([*words, shlex.quote(grpc_target(address)), "list"])
