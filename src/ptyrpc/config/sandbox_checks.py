"""The checks on the config's sandbox profiles. A path that matched nothing would hide nothing."""

import os
import re
from collections.abc import Iterator

from ptyrpc.config.schema import Config
from ptyrpc.sandbox.built_in import BUILT_IN
from ptyrpc.sandbox.profile import NO_SANDBOX, PROJECT
from ptyrpc.text import quoted

_PROFILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_MOST_PATHS = 256
_PATH_BYTES = 4096


def profile_key(name: str) -> str:
    is_bare = re.fullmatch(r"[A-Za-z0-9_-]{1,63}", name)
    return f"sandbox.profiles.{name if is_bare else quoted(name)}"


def sandbox_problems(config: Config) -> Iterator[str]:
    for name, table in config.sandbox.profiles.items():
        key = profile_key(name)
        if name.lower() in (*BUILT_IN, NO_SANDBOX):
            hint = f', and give it extends = "{name}"' if name in BUILT_IN else ""
            yield f"{key}: that name is built in; choose another{hint}"
        if not _PROFILE_NAME.fullmatch(name):
            yield f"{key}: a name must be at most 63 letters, digits, dots, dashes and underscores"
        for kind in ("write", "protect", "hide"):
            paths: list[str] = getattr(table, kind)
            if len(paths) > _MOST_PATHS:
                yield f"{key}.{kind} has {len(paths)} paths, and the limit is {_MOST_PATHS}"
            for index, path in enumerate(paths):
                if problem := _path_problem(path):
                    yield f"{key}.{kind}[{index}]: {quoted(path)} {problem}"

    names = config.profiles().names
    defaults = {f"principals[{i}].sandbox": p.sandbox for i, p in enumerate(config.principals)}
    for key, default in {"sandbox.default": config.sandbox.default, **defaults}.items():
        if default is not None and default not in names:
            yield f"{key}: {quoted(default)} is not one of {', '.join(names)}"


def _path_problem(path: str) -> str | None:
    start, _, rest = path.partition("/")
    if "\0" in path or len(path.encode()) > _PATH_BYTES:
        return f"is not a path of at most {_PATH_BYTES} bytes"
    if path != path.strip():
        return "starts or ends with white space"
    if not path or (start not in ("", PROJECT) and not os.path.isabs(os.path.expanduser(start))):
        return f"must start with /, ~/ or {PROJECT}/"
    if "*" in rest or "?" in rest:
        return "has a wildcard; name each file, or the directory that holds them"
    if re.search(r"\{.*\}|\$\w", rest):
        return f"has a variable, but only ~ and {PROJECT} are expanded, and only at the start"
    return None
