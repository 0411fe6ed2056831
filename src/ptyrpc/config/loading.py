"""Reading the config file. Each error names the key that is wrong."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from ptyrpc.access.principals import hash_token
from ptyrpc.access.rules import ACTIONS, Rule, matches
from ptyrpc.addresses import default_config_file
from ptyrpc.config import schema
from ptyrpc.config.sandbox_checks import profile_key, sandbox_problems
from ptyrpc.config.schema import Bytes, Config, ProfileTable, Seconds
from ptyrpc.config.units import parse_bytes, parse_seconds
from ptyrpc.errors import StartupError
from ptyrpc.limits import KIB
from ptyrpc.text import quoted, visible

NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
NODE_NAME_RULE = "must be at most 63 letters, digits, dots, dashes and underscores"
PRINCIPAL_NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,128}")
_SHA256 = re.compile(r"[0-9a-f]{64}")
# A pattern that holds one of these is a list, an assignment or a reference, and would never match.
_NAME_PATTERN = re.compile(r"[^\s,;=$\0]+")
# A network rule with any other character, as a URL or a CIDR range has, would never match.
_DESTINATION_PATTERN = re.compile(r"[A-Za-z0-9_.:*?\[\]-]+")
_LEAST_OUTPUT_BYTES = KIB


def find_config(given: Path | None) -> Path | None:
    if given:
        return given.expanduser().absolute()
    return default if (default := default_config_file()).exists() else None


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        document = tomllib.loads(_decode(path.read_bytes()))
        convert = partial(_convert, path.parent)
        _check_profile_tables(document)
        config = msgspec.convert(document, Config, strict=False, dec_hook=convert)
        if problem := next(_problems(config), None):
            raise ValueError(problem)
    except OSError as error:
        raise StartupError(f"cannot read the config {path}: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise StartupError(f"{path}: {visible(_by_key(str(error)))}") from None
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"{path}: not valid TOML: {error}") from None
    except ValueError as error:
        raise StartupError(f"{path}: {error}") from None
    config.server.listen = [_anchor(address, path.parent) for address in config.server.listen]
    for rules in (config.permissions.rules, *(table.rules for table in config.principals)):
        for rule in rules:
            if rule.action == "external_directory":
                rule.resource = os.path.expanduser(rule.resource)
    return config


def _decode(content: bytes) -> str:
    encoding = "utf-16" if content.startswith((codecs.BOM_LE, codecs.BOM_BE)) else "utf-8-sig"
    try:
        return re.sub(r"\r+\n?", "\n", content.decode(encoding))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None


def _check_profile_tables(document: dict[str, Any]) -> None:
    """Convert each profile by itself, because msgspec's errors leave out a dictionary's keys."""
    sandbox = document.get("sandbox")
    if isinstance(sandbox, str):
        raise ValueError(
            "sandbox must be a table; write [sandbox], and then default = NAME below it"
        )
    profiles = sandbox.get("profiles") if isinstance(sandbox, dict) else None
    for name, table in profiles.items() if isinstance(profiles, dict) else ():
        try:
            msgspec.convert(table, ProfileTable, strict=False)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$")
            raise msgspec.ValidationError(
                f"{problem} - at `$.{profile_key(name)}{place or '`'}"
            ) from None


def _convert(base: Path, kind: type, value: Any) -> object:
    if kind is Seconds:
        return Seconds(parse_seconds(value))
    if kind is Bytes:
        return Bytes(parse_bytes(value))
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError(f"{value!r} is not a path")
    return base / os.path.expanduser(value)


def _anchor(address: str, base: Path) -> str:
    """Make a relative Unix socket path relative to `base`, the config file's directory."""
    if not address.startswith("unix:"):
        return address
    return f"unix:{base / os.path.expanduser(address.removeprefix('unix:').removeprefix('//'))}"


def _by_key(message: str) -> str:
    """Turn msgspec's "… - at `$.limits`" into a sentence that starts with the key."""
    problem, _, place = message.partition(" - at `$.")
    key = place.removesuffix("`")
    if field := re.fullmatch(
        r"Object (contains unknown|missing required) field `(.*)`", problem, re.S
    ):
        key = f"{key}.{field[2]}".removeprefix(".")
        if field[1] == "missing required":
            return f"{key} is missing"
        similar = difflib.get_close_matches(field[2], _every_key(), n=1)
        if similar == [field[2]]:
            return f"unknown key {key}; {field[2]} belongs in another table"
        return f"unknown key {key}" + (f"; did you mean {similar[0]}?" if similar else "")
    problem = problem.replace(" | null`", "`")  # TOML has no null.
    if problem.startswith("Invalid enum value"):
        problem = f"{problem.removeprefix('Invalid enum value ')} is not one of {_choices(key)}"
    return f"{key}: {problem[:1].lower()}{problem[1:]}"


def _every_key() -> list[str]:
    return [key for table in schema.Table.__subclasses__() for key in table.__struct_fields__]


def _choices(key: str) -> str:
    name = key.rpartition(".")[2].partition("[")[0]
    tables = (table for table in schema.Table.__subclasses__() if name in table.__struct_fields__)
    choices = get_args(get_type_hints(next(tables))[name])
    while inner := get_args(choices[0]):  # The choices may be inside a list or an optional.
        choices = inner
    return ", ".join(choices)


def _problems(config: Config) -> Iterator[str]:
    if config.server.node and not NODE_NAME.fullmatch(config.server.node):
        yield f"server.node {NODE_NAME_RULE}"
    if config.limits.output_bytes < _LEAST_OUTPUT_BYTES:
        yield f"limits.output_bytes must be at least {_LEAST_OUTPUT_BYTES} bytes"
    for name, value in config.spawn.env.items():
        if not name or "=" in name or "\0" in name + value:
            yield (
                f"spawn.env has the invalid entry {quoted(name)}; a name must not be empty or "
                "contain =, and neither a name nor a value may contain NUL"
            )
    for index, pattern in enumerate(config.spawn.inherit):
        if not _NAME_PATTERN.fullmatch(pattern):
            yield f'spawn.inherit[{index}] must be one name or pattern, such as "LANG" or "LC_*"'
    yield from sandbox_problems(config)

    policy = config.policy()
    for rule in (*policy.rules, *(rule for p in policy.principals for rule in p.rules)):
        yield from _rule_problems(rule)
    taken: set[tuple[str, str]] = set()
    for index, principal in enumerate(policy.principals):
        key, digest = f"principals[{index}]", principal.token_sha256
        if not PRINCIPAL_NAME.fullmatch(principal.name):
            yield f"{key}.name must be 1 to 128 characters, with no control characters"
        if digest and not _SHA256.fullmatch(digest):
            yield f"{key}.token_sha256 must be 64 hex digits; `ptyrpc token new` prints them"
        if digest == hash_token(""):
            yield f"{key}.token_sha256 is the hash of an empty token"
        if not digest and not principal.certificate_names:
            yield f"{key} needs token_sha256 or certificate_names"
        if not principal.roles:
            yield f"{key}.roles is empty, so the principal could do nothing"
        claims = [("name", principal.name), ("token_sha256", digest)]
        for claim in (*claims, *(("certificate_names", n) for n in principal.certificate_names)):
            if claim[1] and claim in taken:
                yield f"{key}.{claim[0]} repeats an earlier one; each must be unique"
            taken.add(claim)


def _rule_problems(rule: Rule) -> Iterator[str]:
    if not any(matches(rule.action, action) for action in ACTIONS):
        yield f"{rule.source}.action: {quoted(rule.action)} is not one of {', '.join(ACTIONS)}"
    if rule.command is not None and not matches(rule.action, "input"):
        yield f"{rule.source}.command can be used only with the action input"
    if rule.action == "network" and not _DESTINATION_PATTERN.fullmatch(rule.resource):
        yield (
            f"{rule.source}.resource: {quoted(rule.resource)} is not one HOST:PORT or a pattern "
            'for it, such as "pypi.org:443", "*.example.com" or "10.0.0.7:*"'
        )
