"""Reading and checking a client's settings, from its arguments or from `PTYRPC_*` variables."""

import ipaddress
import os
import re
import socket
import ssl
from contextlib import suppress
from pathlib import Path

import grpc

from ptyrpc.addresses import UNIX_PATH_BYTES, unix_path
from ptyrpc.client.errors import ConfigError
from ptyrpc.text import quoted

File = str | os.PathLike[str]

FITS_METADATA = re.compile(r"[ -~]*")
_HOST_PORT = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\]):\d{1,5}", re.ASCII)
_BOOLEANS = {
    "1": True,
    "true": True,
    "yes": True,
    "0": False,
    "false": False,
    "no": False,
    "": False,
}


def setting(name: str, given: File | None) -> str:
    """Return `given` as a string, or the variable `PTYRPC_<NAME>` if `given` is None."""
    return os.environ.get(f"PTYRPC_{name.upper()}", "") if given is None else os.fspath(given)


def _setting_label(name: str) -> str:
    return f"{name} (PTYRPC_{name.upper()})"


def header_setting(name: str, given: str | None) -> str:
    """Return a setting that is sent as gRPC metadata, which allows only printable ASCII."""
    value = setting(name, given).strip()
    if not FITS_METADATA.fullmatch(value):
        raise ConfigError(f"{_setting_label(name)} must be printable ASCII")
    return value


def checked_address(address: str) -> str:
    """Return `address` unchanged, or raise `ConfigError` if it is malformed or too long."""
    if path := unix_path(address):
        if len(bytes(path)) > UNIX_PATH_BYTES:
            raise ConfigError(f"the socket path {path} is longer than {UNIX_PATH_BYTES} bytes")
    elif not address.startswith("dns:") and not _HOST_PORT.fullmatch(address):
        raise ConfigError(
            f"{quoted(address)} is not an address; use unix:PATH, or HOST:PORT as in 127.0.0.1:7777"
        )
    return address


def is_local(address: str) -> bool:
    """Return whether `address` is a Unix socket or a loopback address. No name is looked up."""
    if unix_path(address):
        return True
    # gRPC also accepts `dns:HOST:PORT` and `dns://RESOLVER/HOST:PORT`, where the port is optional.
    host = re.sub(r"^dns:(//[^/]*/)?|:\d+$", "", address).strip("[]").lower().removesuffix(".")
    if host in ("ip6-localhost", "localhost.localdomain") or f".{host}".endswith(".localhost"):
        return True
    with suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # This expands a form such as 127.1.
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return False
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified


def tls_credentials(
    tls: bool | None, ca: File | None, cert: File | None, key: File | None
) -> grpc.ChannelCredentials | None:
    """Return the channel's TLS credentials, or None for a connection without TLS."""
    if tls is False:
        return None
    if tls is None and (tls := _BOOLEANS.get(setting("tls", None).strip().lower())) is None:
        raise ConfigError(f"PTYRPC_TLS is {quoted(setting('tls', None))}; set it to 1 or 0")
    roots, chain, secret = _pem("tls_ca", ca), _pem("tls_cert", cert), _pem("tls_key", key)
    if bool(chain) != bool(secret):
        raise ConfigError(
            f"{_setting_label('tls_cert')} and {_setting_label('tls_key')} must be given together"
        )
    if not (tls or roots or chain):
        return None
    return grpc.ssl_channel_credentials(roots or _system_roots(), secret, chain)


def _system_roots() -> bytes | None:
    """Return the machine's CA bundle, if it has one.

    gRPC's default is the bundle in its wheel, which lacks any CA that was added to the machine.
    """
    bundle = ssl.get_default_verify_paths().cafile
    return Path(bundle).read_bytes() if bundle else None


def _pem(name: str, given: File | None) -> bytes | None:
    """Return the content of the PEM file that a setting names, or None if the setting is empty."""
    if not (path := setting(name, given)):
        return None
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise ConfigError(
            f"cannot read {_setting_label(name)} {quoted(path)}: {error.strerror}"
        ) from None
    kind = "PRIVATE KEY" if name == "tls_key" else "CERTIFICATE"
    if f"{kind}-----".encode() not in content:
        raise ConfigError(
            f"{_setting_label(name)} {quoted(path)} holds no {kind.lower()} in PEM form"
        )
    return content
