"""The proxy that the server itself must use, by its own HTTP_PROXY, HTTPS_PROXY and NO_PROXY."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from ptyrpc.network.destination import Destination


class Upstream(NamedTuple):
    destination: Destination
    # The headers that carry the credentials from its URL.
    headers: list[tuple[bytes, bytes]]


def upstream_for(
    destination: Destination, env: Mapping[str, str], *, tunnel: bool
) -> Upstream | None:
    """Return the proxy for a destination, or None if it is reached directly.

    A setting that cannot be used raises ValueError, whose message never quotes it.
    """

    def setting(name: str) -> str:
        return env.get(name, env.get(name.upper(), "")).strip()

    # Some clients use a tunnel for plain HTTP too.
    names = ["https_proxy"] if tunnel else []
    names += ["http_proxy"] if not tunnel or destination.port == 80 else []
    name = next(filter(setting, [*names, "all_proxy"]), None)
    exempt = setting("no_proxy").lower().replace(",", " ").split()
    # The loopback of another machine is never what a command means.
    if not name or destination.is_loopback or any(_exempts(each, destination) for each in exempt):
        return None
    with suppress(ValueError):
        url = urlsplit(setting(name) if "://" in setting(name) else f"http://{setting(name)}")
        if url.scheme == "http" and url.hostname:
            headers = []
            if url.username is not None:
                secret = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
                headers.append((b"Proxy-Authorization", b"Basic " + secret))
            return Upstream(Destination(url.hostname, url.port or 80), headers)
    raise ValueError(f"the server's {name.upper()} is not a URL of the form http://HOST:PORT")


def _exempts(entry: str, destination: Destination) -> bool:
    """An entry is `*`, a network, or a host or domain with an optional port."""
    with suppress(ValueError):
        return ip_address(destination.host) in ip_network(entry, strict=False)
    domain = entry.removesuffix(f":{destination.port}").removeprefix("*.").strip(".")
    return entry == "*" or f".{destination.url_host}".endswith(f".{domain}")
