"""Parsing Envoy's `x-forwarded-client-cert` header, to which each proxy adds an element.

In the text form, commas separate elements and semicolons separate an element's `key=value` pairs.
Keys ignore case. A value that holds a separator is in double quotes, with `\\"` for a quote. The
JSON form is an array of objects. Both must be accepted, because a proxy that appends an element
uses the form that it was sent.
"""

import re

import msgspec

# No part of this backtracks, so that matching takes linear time whatever a client sends.
_PAIR = re.compile(r'\s*+([A-Za-z]++)=(?:"((?>(?:[^"\\]++|\\.)*))"|([^",;]*+))\s*+([,;]|\Z)')


class _Element(msgspec.Struct):
    """One element of the header in its JSON form. Only the names matter here."""

    uri: list[str] = []
    dns: list[str] = []


def last_client_names(header: str) -> list[str]:
    """Return the URI and DNS names in the last element, which the trusted proxy itself added.

    This raises ValueError unless the whole header is well formed. Earlier elements come from the
    client, and an unclosed quote in one of them could hide where the last element starts.
    """
    parse = _names_in_json if header.lstrip().startswith("[") else _names_in_text
    return [name for name in parse(header) if name]


def _names_in_json(header: str) -> list[str]:
    try:
        last = msgspec.json.decode(header, type=list[_Element])[-1]
    except (msgspec.DecodeError, UnicodeError, RecursionError, IndexError):
        raise ValueError("not a JSON array of certificates") from None
    return last.uri + last.dns


def _names_in_text(header: str) -> list[str]:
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
    return names
