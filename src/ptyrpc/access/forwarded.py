"""Envoy's `x-forwarded-client-cert` header, in its text form.

Commas part elements, one for each proxy, and semicolons part an element's `key=value` pairs.
Keys ignore case. A value that holds a separator is in double quotes, with `\\"` for a quote.
"""

import re

_PAIR = re.compile(r'\s*([A-Za-z]+)=(?:"((?:[^"\\]|\\.)*)"|([^",;]*))\s*([,;]|\Z)')


def last_client_names(header: str) -> list[str]:
    """The URI and DNS names in the last element, the only one that the nearest proxy vouches for.

    Raises ValueError unless the whole header is well formed, because an earlier element comes
    from the client, and an open quote in it could swallow the start of the last.
    """
    names: list[str] = []
    position, separator = 0, ","
    while separator:
        pair = _PAIR.match(header, position)
        if pair is None:
            raise ValueError(f"malformed at character {position}")
        if separator == ",":
            names = []
        key, in_quotes, bare, separator = pair.groups()
        if key.lower() in ("uri", "dns"):
            names.append(bare.strip() if in_quotes is None else in_quotes.replace('\\"', '"'))
        position = pair.end()
    return [name for name in names if name]
