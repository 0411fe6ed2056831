"""Where a connection is meant to go, in the one spelling that rules see. This does no I/O."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

from ptyrpc.text import quoted

Address = IPv4Address | IPv6Address

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{0,5}))?")
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_NAME_CHARACTERS = 253

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Older Pythons count parts of these as global.
_RESERVED = (ip_network("192.0.0.0/24"), ip_network("3fff::/20"))


class Destination(NamedTuple):
    """`host` is a name in lower case with no final dot, or an address in its usual form."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.url_host}:{self.port}"

    @property
    def url_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def known_addresses(self) -> list[Address]:
        """The host's addresses if they need no lookup, as for a literal or `localhost`."""
        if self.host.rpartition(".")[2] == "localhost":
            return [IPv4Address("127.0.0.1"), IPv6Address("::1")]
        with suppress(ValueError):
            return [ip_address(self.host)]
        return []

    @property
    def is_loopback(self) -> bool:
        return any(each.is_loopback or each.is_unspecified for each in self.known_addresses)


def parse_destination(authority: str, default_port: int | None = None) -> Destination:
    """Read `HOST:PORT`, or raise a ValueError that says what is wrong with it."""
    if not (found := _AUTHORITY.fullmatch(authority.lower())):
        raise ValueError(f"{quoted(authority)} is not of the form HOST:PORT")
    bracketed, name, digits = found.groups()
    port = int(digits) if digits else default_port
    if not (port and port < 65_536):
        raise ValueError(f"{quoted(authority)} needs a port from 1 to 65535")
    try:
        return Destination(_normal_ipv6(bracketed) if bracketed else _normal_name(name), port)
    except (ValueError, OSError):
        raise ValueError(
            f"{quoted(authority)} does not have a valid host name or address"
        ) from None


def is_public(address: Address) -> bool:
    """Return whether an address belongs to the internet at large.

    An IPv6 address that stands for an IPv4 one is judged as that address.
    """
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address not in _GLOBAL_UNICAST:
            return False
    reserved = address.is_multicast or any(address in network for network in _RESERVED)
    return address.is_global and not reserved


def unmapped(address: Address) -> Address:
    """Turn an address such as `::ffff:10.0.0.1` into the IPv4 address that it reaches."""
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def _normal_ipv6(text: str) -> str:
    return str(unmapped(IPv6Address(text)))


def _normal_name(text: str) -> str:
    name = text.removesuffix(".")
    if len(name) > _NAME_CHARACTERS or not _NAME.fullmatch(name):
        raise ValueError
    # The C library takes `0x7f.1`, `0177.0.0.1` and `2130706433` for addresses, so rules must too.
    if _NUMBER.fullmatch(name.rpartition(".")[2]):
        return socket.inet_ntoa(socket.inet_aton(name))
    return name
