"""The names of owners, and the ids of sessions, asks and approvals."""

import secrets
from typing import NamedTuple

DEFAULT_OWNER = "default"

OWNER_METADATA = "ptyrpc-owner"
NODE_METADATA = "ptyrpc-node"


class Scope(NamedTuple):
    """An owner together with its principal. Two principals' owners of one name are unrelated."""

    principal: str
    owner: str


def new_id(kind: str, node: str) -> str:
    """Return a new id such as `pty_0badcafe.NODE`. The node's name lets clients route calls."""
    local = f"{kind}_{secrets.token_hex(4)}"
    return f"{local}.{node}" if node else local


def node_of(identifier: str) -> str:
    """Return the node that an id names, or "" if it names none."""
    return identifier.partition(".")[2]
