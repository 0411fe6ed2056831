"""Listing sessions for a caller that may have the `observer` role.

The command line and the viewer share this, and it is not part of the SDK's public API.
"""

from collections.abc import Collection, Iterable

from ptyrpc.v1.session_pb2 import Session


def is_observer(roles: Collection[str]) -> bool:
    """Return whether these roles can see other principals' sessions, but not change them."""
    return "observer" in roles and "admin" not in roles


def only_observes(roles: Collection[str]) -> bool:
    """Return whether these roles can see sessions, but can have none of their own.

    A List without `all_owners` covers only the caller's own sessions, so for such a caller it is
    always empty. List every owner instead, and pass the result to `owned_by`.
    """
    return is_observer(roles) and "user" not in roles


def owned_by(sessions: Iterable[Session], owner: str | None) -> list[Session]:
    """Return the sessions that have this owner, or all of them if `owner` is None."""
    return [session for session in sessions if owner in (None, session.owner)]
