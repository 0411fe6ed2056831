"""Choosing a Spawn's sandbox profile."""

from typing import NamedTuple

from ptyrpc.errors import invalid
from ptyrpc.sandbox.profile import NO_SANDBOX, Profiles
from ptyrpc.text import quoted
from ptyrpc.v1.pty_service_pb2 import SpawnRequest


class Choice(NamedTuple):
    name: str
    # Whether the server or the caller's host has set a default that is another profile.
    leaves_default: bool


def choose_profile(request: SpawnRequest, principal: str, profiles: Profiles) -> Choice:
    named = {"sandbox": request.sandbox, "default_sandbox": request.default_sandbox}
    for field, name in named.items():
        if name and name not in profiles.names:
            raise invalid(
                field,
                f"is {quoted(name)}, but this server's profiles are {', '.join(profiles.names)}",
            )
    servers_default = profiles.default_for(principal)
    name = request.sandbox or request.default_sandbox or servers_default
    # No profile gives more than `none` does, so leaving that default needs no permission.
    defaults = {servers_default, request.default_sandbox} - {"", NO_SANDBOX}
    return Choice(name, leaves_default=bool(defaults - {name}))
