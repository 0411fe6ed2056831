"""Reloading the rules and principals while the server runs."""

import logging
from collections.abc import Collection

from msgspec.structs import replace

from ptyrpc.access.audit import AuditLog
from ptyrpc.access.guard import Guard
from ptyrpc.access.quotas import Quotas
from ptyrpc.config.loading import find_config, load_config
from ptyrpc.errors import Reason, Refusal, StartupError
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.identity import require_role
from ptyrpc.server.settings import Settings, describe_policy

log = logging.getLogger(__name__)


class Reloader:
    def __init__(
        self,
        settings: Settings,
        guard: Guard,
        quotas: Quotas,
        audit: AuditLog,
        open_calls: Collection[Call],
    ) -> None:
        self._settings = settings
        self._guard = guard
        self._quotas = quotas
        self._audit = audit
        self._open_calls = open_calls

    def reload(self) -> None:
        """Reopen the audit log and read the config again. If that fails, the old policy stays."""
        settings = self._settings
        try:
            self._audit.reopen()
            config = load_config(file := find_config(settings.config_file))
            # An editor may be halfway through saving, and an empty config allows everything.
            if file and not file.read_bytes().strip():
                raise StartupError(f"{file} is empty; restart the server to run without rules")
            settings.require_safe(policy := config.policy())
        except (StartupError, OSError) as error:
            log.error(
                "reload failed; the old rules and principals stay", extra={"error": str(error)}
            )
            return
        self._guard.policy = policy
        # The default of `running_per_principal` depends on how many principals there are.
        with_new_principals = replace(settings.config, principals=config.principals)
        self._quotas.limits = with_new_principals.limits_in_force(on_demand=settings.on_demand)
        self._quotas.by_principal = with_new_principals.limits_by_principal
        for call in list(self._open_calls):
            self._authenticate_again(call)
        self._audit.record(action="reload", decision="allow", by="signal")
        log.info(f"rules and principals reloaded; {describe_policy(policy)}")

    def _authenticate_again(self, call: Call) -> None:
        """End an open call, such as a stream or a wait, if its token or role has been revoked."""
        if not call.owner:
            return  # It is a health check, which has no identity.
        try:
            principal = self._guard.policy.authenticate(call.credentials)
            require_role(principal, call)
            if principal.name != call.principal.name or (
                call.principal.has("admin") and not principal.has("admin")
            ):
                raise Refusal(
                    Reason.BAD_CREDENTIALS, "the caller's principal has changed; call again"
                )
        except Refusal as refusal:
            call.interrupt(refusal)
