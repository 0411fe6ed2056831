"""Binding the server's addresses.

gRPC by itself would take over another server's Unix socket, or share its port, so each address is
checked first.
"""

import errno
import os
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from ptyrpc.addresses import (
    UNIX_PATH_BYTES,
    default_address,
    grpc_target,
    split_host_port,
    unix_path,
)
from ptyrpc.errors import StartupError
from ptyrpc.linux.locks import named_lock
from ptyrpc.server.certificates import Certificates, Pems


def bind(server: grpc.aio.Server, address: str, certificates: Certificates | None) -> str:
    """Listen on an address, and return it as clients should write it."""
    try:
        if path := unix_path(address):
            # Another user could have made the default directory, which may be under /tmp.
            with claim_path(path, [os.getuid()] if f"unix:{path}" == default_address() else []):
                add_private_port(server, path)
            return f"unix:{path}"
        _require_free(*split_host_port(address))
        if certificates:
            port = server.add_secure_port(address, _credentials(certificates))
        else:
            port = server.add_insecure_port(address)
        return f"{address.rpartition(':')[0]}:{port}"
    except OSError as error:
        raise StartupError(f"cannot listen on {address}: {error.strerror}") from None
    except RuntimeError:
        raise StartupError(f"cannot listen on {address}: gRPC could not bind it") from None


@contextmanager
def claim_path(path: Path, directory_owners: Collection[int]) -> Iterator[None]:
    """Check that a socket can be put at `path`, and keep other servers from it during the block.

    If `directory_owners` is not empty, the socket's directory must belong to one of those users.
    """
    if len(bytes(path)) > UNIX_PATH_BYTES:
        raise StartupError(
            f"the socket path {path} is longer than the {UNIX_PATH_BYTES} bytes that Linux allows"
        )
    # `mkdir(parents=True)` would give the mode only to the last directory.
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
    if directory_owners and path.parent.stat().st_uid not in directory_owners:
        raise StartupError(f"{path.parent} belongs to another user; choose a --listen address")
    if os.path.lexists(path) and not path.is_socket():
        raise StartupError(f"{path} exists and is not a socket; choose another --listen address")
    # Two servers may be starting at once, so the check and the bind are done under a lock.
    with named_lock(bytes(path.resolve())), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(str(path)) in (0, errno.EAGAIN):
            raise StartupError(f"another server is listening on {path}; stop it first")
        yield


def add_private_port(server: grpc.aio.Server, path: Path) -> None:
    """Listen on a Unix socket to which no other user can connect, even for a moment."""
    # The umask applies to every thread, so it must still let one create a usable directory.
    umask = os.umask(0o077)
    try:
        server.add_insecure_port(grpc_target(f"unix:{path}"))
    finally:
        os.umask(umask)
    path.chmod(0o600)


def _require_free(host: str, port: int) -> None:
    """Raise OSError if the port is in use on any of the host's addresses, or usable on none.

    gRPC succeeds if it can bind just one of those addresses, and gives no reason when it fails.
    """
    failures = []
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    for family, _, _, _, address in found:
        try:
            socket.create_server(address, family=family).close()
        except OSError as error:
            failures.append(error.errno or errno.EINVAL)
    if errno.EADDRINUSE in failures or len(failures) == len(found):
        number = errno.EADDRINUSE if errno.EADDRINUSE in failures else failures[0]
        raise OSError(number, os.strerror(number))


def _credentials(certificates: Certificates) -> grpc.ServerCredentials:
    def configuration(pems: Pems) -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(pems.key, pems.cert)], pems.client_ca)

    loaded = certificates.current

    def before_handshake() -> grpc.ServerCertificateConfiguration | None:
        nonlocal loaded
        certificates.refresh()
        if certificates.current is loaded:
            return None
        loaded = certificates.current
        return configuration(loaded)

    return grpc.dynamic_ssl_server_credentials(
        configuration(loaded),
        before_handshake,  # type: ignore[arg-type]
        require_client_authentication=loaded.client_ca is not None,
    )
