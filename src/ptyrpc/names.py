"""Who holds a session, and the ids that name things across nodes."""

import secrets
from typing import NamedTuple

DEFAULT_OWNER = "default"

OWNER_METADATA = "ptyrpc-owner"
NODE_METADATA = "ptyrpc-node"


class Scope(NamedTuple):
    """An owner, which means nothing apart from the principal that named it."""

    principal: str
    owner: str


def new_id(kind: str, node: str) -> str:
    """An id such as `pty_0badcafe.NODE`, which tells a proxy where the thing lives."""
    local = f"{kind}_{secrets.token_hex(4)}"
    return f"{local}.{node}" if node else local


def node_of(identifier: str) -> str:
    """The node that an id names, or "" if it names none."""
    return identifier.partition(".")[2]
