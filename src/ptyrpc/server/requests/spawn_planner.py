"""Deciding what a Spawn will run: its fields are checked, and `before_spawn` may change them."""

import os
import shlex
from dataclasses import dataclass, replace

import msgspec

from ptyrpc import limits
from ptyrpc.access import resources
from ptyrpc.access.audit import AuditLog
from ptyrpc.access.hook_runner import Hook
from ptyrpc.access.project import Projects
from ptyrpc.errors import Reason, Refusal, invalid, shortage
from ptyrpc.hooks import SpawnDraft
from ptyrpc.linux.paths import open_directory, path_of
from ptyrpc.sandbox.profile import NO_SANDBOX
from ptyrpc.sandbox.session_sandbox import SessionSandbox
from ptyrpc.server.call import Call
from ptyrpc.server.requests import fields, spawn_env
from ptyrpc.server.requests.spawn_sandbox import choose_profile
from ptyrpc.server.sandboxes import Sandboxes
from ptyrpc.server.settings import Settings
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.text import quoted
from ptyrpc.v1 import session_pb2
from ptyrpc.v1.pty_service_pb2 import SpawnRequest

# The shells that can report on their commands. The first is the default.
_SHELLS = ("bash", "zsh")


@dataclass
class SpawnPlan:
    """Exactly what a Spawn will run, which is what the permission rules are shown."""

    record: SessionRecord
    env: spawn_env.Environment
    # The entries of `env` that the caller named, which are the ones that rules check.
    callers_env: dict[str, str]
    # The workdir is opened once, so that the directory that is checked is the one that is used.
    workdir: int
    # Whether the workdir is outside the session's project.
    is_external: bool
    # What `before_spawn` has put in front of the command. Rules and the record leave it out.
    wrapper: list[str]
    sandbox: SessionSandbox | None
    # The profile to check as the action `sandbox`, or "" if the Spawn leaves no default.
    sandbox_to_check: str


class SpawnPlanner:
    def __init__(
        self,
        settings: Settings,
        projects: Projects,
        registry: Registry,
        spawner: Spawner,
        audit: AuditLog,
    ) -> None:
        self._settings = settings
        self._sandboxes = Sandboxes(settings)
        self._projects = projects
        self._before_spawn = settings.before_spawn
        self._base_env = spawn_env.base_env()
        self._config = settings.config.spawn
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
        _check_mode(request)
        rows, columns = fields.screen_size(request.size)
        inherited = dict(request.inherited_env)
        spawn_env.check_inherited_env(inherited)
        project, real_project = self._find_project(request, call)
        profiles = self._settings.profiles
        choice = choose_profile(request, call.principal.name, profiles)

        session_id = self._registry.unused_id()
        draft = SpawnDraft(
            principal=call.principal.name,
            owner=call.owner,
            session_id=session_id,
            labels=dict(request.labels),
            workdir=request.workdir or project,
            argv=[request.command or (_SHELLS[0] if request.shell else ""), *request.args],
            env=dict(request.env),
            inherited_env=spawn_env.inheritable(inherited, call.principal, self._config.inherit),
            timeout=fields.seconds("timeout", request.timeout),
            description=request.description,
            sandbox=choice.name,
            shell=request.shell,
        )
        if hook := self._before_spawn:
            draft = await self._run_hook(hook, draft, profiles.names)
            spawn_env.check_inherited_env(draft.inherited_env)
        _check_argv(draft.argv)
        if draft.wrapper:
            _check_argv(draft.wrapper, "wrapper[0]", "wrapper[1:]")
        if request.shell:
            _check_shell(draft.argv)
        spawn_env.check_env(draft.env)
        if draft.timeout is not None and not 1 <= draft.timeout <= limits.SESSION_SECONDS:
            raise invalid(
                "timeout",
                f"is {draft.timeout:.10g} s, and must be from 1 to {limits.SESSION_SECONDS} s",
            )
        workdir = _open("workdir", draft.workdir, project)
        call.until_acted.callback(os.close, workdir)
        real_workdir = path_of(workdir)
        sandbox, gaps = None, list[str]()
        if draft.sandbox != NO_SANDBOX:
            sandbox, gaps = await self._sandboxes.plan(
                draft.sandbox,
                profiles.by_name[draft.sandbox],
                os.fsdecode(real_project),
                call.principal.name,
            )

        call.record = record = SessionRecord(
            id=session_id,
            principal=call.principal.name,
            owner=call.owner,
            title=request.title or shlex.join(draft.argv)[: limits.TITLE_CHARACTERS],
            description=request.description,
            argv=draft.argv,
            workdir=resources.of_path(real_workdir),
            project=resources.of_path(real_project)
            if self._projects.chosen_by(call.principal)
            else "",
            labels=dict(request.labels),
            pipes=request.mode == session_pb2.MODE_PIPES,
            stdin=request.stdin,
            shell=request.shell,
            sandbox=draft.sandbox if sandbox else "",
            sandbox_gaps=gaps,
            rows=rows,
            columns=columns,
            notify_on_exit=request.notify_on_exit,
            timeout=draft.timeout,
            request_key=call.fingerprint.key,
            request_digest=call.fingerprint.digest,
            request_context=call.fingerprint.context,
        )
        callers_env = {name: value for name, value in draft.env.items() if name in request.env}
        env = spawn_env.Environment(
            self._base_env,
            draft.inherited_env,
            self._config.env,
            draft.env,
            sandbox.env if sandbox else {},
        )
        is_external = not (real_workdir + b"/").startswith(real_project.rstrip(b"/") + b"/")
        # A profile that the hook chose is the operator's choice, and needs no permission.
        to_check = choice.name if choice.leaves_default and draft.sandbox == choice.name else ""
        return SpawnPlan(
            record, env, callers_env, workdir, is_external, draft.wrapper, sandbox, to_check
        )

    def _find_project(self, request: SpawnRequest, call: Call) -> tuple[str, bytes]:
        """Return the path of the session's project, and that path with no symbolic link in it."""
        if not (request.project and self._projects.chosen_by(call.principal)):
            return str(self._projects.own_directory), bytes(self._projects.own_directory)
        if not os.path.isabs(request.project):
            raise invalid("project", f"is {quoted(request.project)}, and must be an absolute path")
        descriptor = _open("project", request.project)
        try:
            return request.project, path_of(descriptor)
        finally:
            os.close(descriptor)

    async def _run_hook(self, hook: Hook, draft: SpawnDraft, profiles: list[str]) -> SpawnDraft:
        """Return a copy of the hook's result. The hook could go on changing the original."""
        entry = {"principal": draft.principal, "owner": draft.owner, "session": draft.session_id}
        chosen = draft.sandbox
        try:
            revised = await hook.run(draft)
            # A hook that builds a new draft and says nothing of the sandbox must not lift it.
            if (sandbox := revised.sandbox or chosen) not in profiles:
                raise hook.failed(f"left sandbox as something other than {', '.join(profiles)}")
            try:
                argv, wrapper = msgspec.convert((revised.argv, revised.wrapper), list[list[str]])
                env, inherited = msgspec.convert(
                    (revised.env, revised.inherited_env), list[dict[str, str]]
                )
                timeout = msgspec.convert(revised.timeout, float | None)
                workdir = msgspec.convert(os.fspath(revised.workdir), str)
                # This refuses text that is not UTF-8.
                msgspec.json.encode((argv, wrapper, env, inherited, workdir))
            except (msgspec.ValidationError, TypeError, UnicodeError):
                raise hook.failed(
                    "left argv, wrapper, env, inherited_env, workdir or timeout with the wrong type"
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
        return replace(
            revised,
            argv=argv,
            wrapper=wrapper,
            env=env,
            inherited_env=inherited,
            workdir=workdir,
            timeout=timeout,
            sandbox=sandbox,
        )


def _check_mode(request: SpawnRequest) -> None:
    pipes = request.mode == session_pb2.MODE_PIPES
    if request.shell and pipes:
        raise invalid("shell", "needs a terminal, so it cannot be used with MODE_PIPES")
    if request.stdin and not pipes:
        raise invalid("stdin", "is only for MODE_PIPES; a terminal takes input without it")


def _check_shell(argv: list[str]) -> None:
    command, *args = argv
    if os.path.basename(command) not in _SHELLS:
        raise invalid(
            "command", f"is {quoted(command)}, but a shell session runs {' or '.join(_SHELLS)}"
        )
    if args:
        raise invalid("args", "must be empty for a shell session; send its commands with Run")


def _check_argv(argv: list[str], first: str = "command", rest: str = "args") -> None:
    """`first` and `rest` name the program and its arguments in an error."""
    command, *args = argv or [""]
    if not command:
        raise invalid(first, "is required; name the program to run")
    fields.c_string(first, command, limits.COMMAND_BYTES)
    fields.within_count(rest, args, limits.ARGUMENTS)
    size = sum(
        fields.c_string(f"{rest}[{index}]", argument, limits.ARGUMENT_BYTES)
        for index, argument in enumerate(args)
    )
    if size > limits.ALL_ARGUMENTS_BYTES:
        raise fields.over_limit(rest, size, "bytes in all", limits.ALL_ARGUMENTS_BYTES)


def _open(field: str, path: str, start: str = "") -> int:
    """Open the directory that a field names. A relative path is taken from `start`."""
    fields.c_string(field, path, limits.WORKDIR_BYTES)
    whole = os.path.join(start, path)
    try:
        return open_directory(whole)
    except OSError as error:
        hint = " (~ is not expanded)" if path.startswith("~") else ""
        raise shortage(error) or Refusal(
            Reason.BAD_WORKDIR,
            f"cannot use the {field} {quoted(whole, 500)}: {error.strerror}{hint}; "
            "name a directory on the server",
        ) from None
