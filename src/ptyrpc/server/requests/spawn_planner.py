"""Deciding what a Spawn will run: its fields are checked, and `before_spawn` may change them."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ptyrpc import limits
from ptyrpc.access.audit import AuditLog
from ptyrpc.access.hook_runner import Hook
from ptyrpc.errors import Reason, Refusal, invalid, shortage
from ptyrpc.hooks import SpawnDraft
from ptyrpc.linux.paths import open_directory, path_of
from ptyrpc.server.call import Call
from ptyrpc.server.requests import fields
from ptyrpc.server.settings import Settings
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.text import quoted
from ptyrpc.v1 import session_pb2
from ptyrpc.v1.pty_service_pb2 import SpawnRequest


@dataclass
class SpawnPlan:
    """Exactly what a Spawn will run, which is what the permission rules are shown."""

    record: SessionRecord
    # The command's whole environment.
    env: dict[str, str]
    # The entries of `env` that the caller named, which are the ones that rules check.
    callers_env: dict[str, str]
    # The workdir is opened once, so that the directory that is checked is the one that is used.
    workdir: int


class SpawnPlanner:
    def __init__(
        self, settings: Settings, registry: Registry, spawner: Spawner, audit: AuditLog
    ) -> None:
        self._project = settings.project
        self._before_spawn = settings.before_spawn
        self._base_env = _base_env() | settings.config.spawn.env
        self._registry = registry
        self._spawner = spawner
        self._audit = audit

    async def plan(self, request: SpawnRequest, call: Call) -> SpawnPlan:
        self._spawner.require_accepting(call.scope, call.began)
        if not request.description.strip():
            raise invalid("description", "is required; say what the session is for")
        fields.within_characters("description", request.description, limits.DESCRIPTION_CHARACTERS)
        fields.within_characters("title", request.title, limits.TITLE_CHARACTERS)
        fields.check_labels(request.labels)
        fields.known_value("mode", request.mode, session_pb2.Mode.DESCRIPTOR)
        rows, columns = fields.screen_size(request.size)

        session_id = self._registry.unused_id()
        draft = SpawnDraft(
            principal=call.principal.name,
            owner=call.owner,
            session_id=session_id,
            labels=dict(request.labels),
            workdir=request.workdir or str(self._project),
            argv=[request.command, *request.args],
            env=dict(request.env),
            timeout=fields.seconds("timeout", request.timeout),
            description=request.description,
        )
        if hook := self._before_spawn:
            draft = await self._run_hook(hook, draft)
        _check_argv(draft.argv)
        _check_env(draft.env)
        if draft.timeout is not None and not 1 <= draft.timeout <= limits.SESSION_SECONDS:
            raise invalid(
                "timeout",
                f"is {draft.timeout:.10g} s, and must be from 1 to {limits.SESSION_SECONDS} s",
            )
        workdir = _open_workdir(draft.workdir, self._project)
        call.until_acted.callback(os.close, workdir)

        call.record = record = SessionRecord(
            id=session_id,
            principal=call.principal.name,
            owner=call.owner,
            title=request.title or shlex.join(draft.argv)[: limits.TITLE_CHARACTERS],
            description=request.description,
            argv=draft.argv,
            workdir=path_of(workdir).decode(errors="backslashreplace"),
            labels=dict(request.labels),
            pipes=request.mode == session_pb2.MODE_PIPES,
            rows=rows,
            columns=columns,
            notify_on_exit=request.notify_on_exit,
            timeout=draft.timeout,
            request_key=call.fingerprint.key,
            request_digest=call.fingerprint.digest,
        )
        callers_env = {name: value for name, value in draft.env.items() if name in request.env}
        return SpawnPlan(record, self._base_env | draft.env, callers_env, workdir)

    async def _run_hook(self, hook: Hook, draft: SpawnDraft) -> SpawnDraft:
        """Return a copy of the hook's result. The hook could go on changing the original."""
        entry = {"principal": draft.principal, "owner": draft.owner, "session": draft.session_id}
        try:
            revised = await hook.run(draft)
            try:
                argv, env = msgspec.convert(
                    (revised.argv, revised.env), tuple[list[str], dict[str, str]]
                )
                timeout = msgspec.convert(revised.timeout, float | None)
                workdir = msgspec.convert(os.fspath(revised.workdir), str)
                msgspec.json.encode((argv, env, workdir))  # This refuses text that is not UTF-8.
            except (msgspec.ValidationError, TypeError, UnicodeError):
                raise hook.failed(
                    "left argv, env, workdir or timeout with the wrong type"
                ) from None
        except Refusal as refusal:
            self._audit.record(
                **entry,
                action="spawn",
                decision="deny",
                by="hook:before_spawn",
                reason=refusal.reason,
            )
            raise
        return replace(revised, argv=argv, env=env, workdir=workdir, timeout=timeout)


def _base_env() -> dict[str, str]:
    """Return the variables that every command gets. The server's other ones are left out."""

    def inherited(name: str, default: str) -> str:
        return (os.environ.get(name) or default).encode(errors="replace").decode()

    return {
        "HOME": inherited("HOME", os.path.expanduser("~")),
        "PATH": inherited("PATH", "/usr/local/bin:/usr/bin:/bin"),
        "LANG": inherited("LANG", "C.UTF-8"),
        "SHELL": "/bin/sh",
        "TERM": "xterm-256color",
        "PAGER": "cat",
        "GIT_PAGER": "cat",
    }


def _check_argv(argv: list[str]) -> None:
    command, *args = argv or [""]
    if not command:
        raise invalid("command", "is required; name the program to run")
    _check_c_string("command", command, limits.COMMAND_BYTES)
    fields.within_count("args", args, limits.ARGUMENTS)
    size = sum(
        _check_c_string(f"args[{index}]", argument, limits.ARGUMENT_BYTES)
        for index, argument in enumerate(args)
    )
    if size > limits.ALL_ARGUMENTS_BYTES:
        raise fields.over_limit("args", size, "bytes in all", limits.ALL_ARGUMENTS_BYTES)


def _check_env(env: dict[str, str]) -> None:
    fields.within_count("env", env, limits.ENV_VARIABLES)
    size = 0
    for name, value in env.items():
        if not name or "=" in name or "\0" in name:
            # Whatever follows an = may be a secret value, so the message leaves it out.
            shown = quoted(name.partition("=")[0], 40)
            raise invalid("env", f"has a name ({shown}) that is empty, or holds = or NUL")
        size += _check_c_string(f"env[{quoted(name, 40)}]", name + value, limits.ENV_BYTES)
    if size > limits.ENV_BYTES:
        raise fields.over_limit("env", size, "bytes in all", limits.ENV_BYTES)


def _check_c_string(field: str, text: str, limit: int) -> int:
    if "\0" in text:
        raise invalid(field, "holds a NUL byte, which no program can be given")
    return fields.within_bytes(field, text, limit)


def _open_workdir(workdir: str, project: Path) -> int:
    _check_c_string("workdir", workdir, limits.WORKDIR_BYTES)
    path = os.path.join(project, workdir)
    try:
        return open_directory(path)
    except OSError as error:
        hint = " (~ is not expanded)" if workdir.startswith("~") else ""
        raise shortage(error) or Refusal(
            Reason.BAD_WORKDIR,
            f"cannot use the workdir {quoted(path, 500)}: {error.strerror}{hint}; "
            "name a directory on the server",
        ) from None
