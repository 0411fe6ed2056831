"""The socket that the console listens on, and the host names under which it may be reached."""

import errno
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from ptyrpc.addresses import split_host_port
from ptyrpc.errors import StartupError
from ptyrpc.text import quoted


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    host: str
    """The host as the user gave it, which may be a name."""

    @classmethod
    def open(cls, address: str) -> "Listener":
        """Listen on `HOST:PORT`. The system chooses a free port in place of 0."""
        try:
            host, port = split_host_port(address)
        except StartupError:
            raise StartupError(
                f"--listen: {quoted(address)} is not HOST:PORT, as in 127.0.0.1:8800 or [::1]:8800"
            ) from None
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            family, *_, where = min(found, key=lambda each: each[0] != socket.AF_INET)
            both = where[0] == "::" and socket.has_dualstack_ipv6()
            return cls(socket.create_server(where, family=family, dualstack_ipv6=both), host)
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                cause = "the port is in use; choose another, or use port 0 for any free one"
            raise StartupError(f"cannot listen on {quoted(address)}: {cause}") from None

    @property
    def is_loopback(self) -> bool:
        return self._address.is_loopback

    @property
    def port(self) -> int:
        return int(self.socket.getsockname()[1])

    @property
    def link_host(self) -> str:
        """The host for links. A browser cannot open a wildcard address, so loopback stands in."""
        if self._address.is_unspecified:
            return "127.0.0.1" if self._address.version == 4 else "[::1]"
        host = str(self._address) if _as_address(self.host) else self.host.lower()
        return f"[{host}]" if ":" in host else host

    @property
    def origin(self) -> str:
        return f"http://{self.link_host}:{self.port}"

    def answers_to(self, host: str) -> bool:
        """Return whether a request may name this host.

        Any website can point a name of its own at this machine (DNS rebinding), so only known names
        pass. The port is not checked, because an SSH tunnel may give the console another one.
        """
        if address := _as_address(host):
            return address.is_loopback or not self.is_loopback
        names = ["localhost", self.host.lower()]
        if not self.is_loopback:
            names.append(socket.gethostname().lower())
        return host in names

    @property
    def _address(self) -> IPv4Address | IPv6Address:
        return ip_address(self.socket.getsockname()[0])


def _as_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
