"""A command's environment: its layers, and the checks on those that a caller sends."""

import getpass
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ptyrpc import limits
from ptyrpc.access.principals import LOCAL, Principal
from ptyrpc.access.rules import matches
from ptyrpc.errors import Refusal, invalid
from ptyrpc.server.requests import fields
from ptyrpc.text import quoted


@dataclass
class Environment:
    """The layers of one command's environment, lowest first."""

    base: Mapping[str, str]
    inherited: Mapping[str, str]
    configured: Mapping[str, str]
    requested: Mapping[str, str]
    # A sandbox's own caches take the place of the caller's, which the command could not write.
    caches: Mapping[str, str]

    def merged(self) -> dict[str, str]:
        # npm ignores the case of its variables' names.
        replaced = {name.upper() for name in self.caches}
        inherited = {name: self.inherited[name] for name in self.inherited if name not in replaced}
        return {**self.base, **inherited, **self.caches, **self.configured, **self.requested}

    def without_inherited_path(self, refusal: Refusal) -> Refusal:
        """Rewrite a failed lookup's error, which quotes PATH. No inherited value is ever shown."""
        if (path := self.inherited.get("PATH")) is None:
            return refusal
        message = refusal.message.replace(f"PATH {quoted(path, 500)}", "the caller's PATH")
        return Refusal(refusal.reason, message, **refusal.details)


def base_env() -> dict[str, str]:
    """Return the variables that every command gets. The server's other ones are left out."""

    def own(name: str, default: str) -> str:
        return (os.environ.get(name) or default).encode(errors="replace").decode()

    user = own("USER", _user_name())
    return {
        "HOME": own("HOME", os.path.expanduser("~")),
        "USER": user,
        "LOGNAME": own("LOGNAME", user),
        "PATH": own("PATH", "/usr/local/bin:/usr/bin:/bin"),
        "LANG": own("LANG", "C.UTF-8"),
        "SHELL": "/bin/sh",
        "TERM": "xterm-256color",
        "PAGER": "cat",
        "GIT_PAGER": "cat",
    }


def inheritable(
    offered: Mapping[str, str], principal: Principal, patterns: Sequence[str]
) -> dict[str, str]:
    """Return the variables that a principal may pass on. `patterns` is `spawn.inherit`."""
    # A principal that the config merely names `local` is not LOCAL.
    return {
        name: value
        for name, value in offered.items()
        if not _is_never_inherited(name)
        and (principal is LOCAL or any(matches(pattern, name) for pattern in patterns))
    }


def check_env(env: Mapping[str, str]) -> None:
    _check_variables("env", env, limits.ENV_VARIABLES, limits.ENV_BYTES)


def check_inherited_env(env: Mapping[str, str]) -> None:
    _check_variables("inherited_env", env, limits.INHERITED_VARIABLES, limits.INHERITED_BYTES)


def _check_variables(field: str, env: Mapping[str, str], most: int, most_bytes: int) -> None:
    fields.within_count(field, env, most)
    total, each = 0, min(most_bytes, limits.VARIABLE_BYTES)
    for name, value in env.items():
        if not name or "=" in name or "\0" in name:
            # Whatever follows an = may be a secret value, so the message leaves it out.
            shown = quoted(name.partition("=")[0], 40)
            raise invalid(field, f"has a name ({shown}) that is empty, or holds = or NUL")
        total += fields.c_string(f"{field}[{quoted(name, 40)}]", name + value, each)
    if total > most_bytes:
        raise fields.over_limit(field, total, "bytes in all", most_bytes)


def _is_never_inherited(name: str) -> bool:
    """These describe the caller's own terminal, its pagers, and its connection to the server."""
    return (
        name in ("TERM", "PAGER", "MANPAGER")
        or name.endswith("_PAGER")
        or name.startswith("PTYRPC_")
    )


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return str(os.getuid())
