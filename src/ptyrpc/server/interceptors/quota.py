"""Reserving what a call needs before it runs, and giving it back however the call ends."""

from contextlib import ExitStack
from typing import Any

from ptyrpc.output.scan_scheduler import Pace
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.sessions.retention import over_owner_limit
from ptyrpc.sessions.store.record import SessionRecord


class QuotaInterceptor(Interceptor):
    async def around(self, call: Call, proceed: Proceed) -> Any:
        core = self.core
        if call.method != "Read":
            Pace.favour_call()
        elif call.query.is_search:
            async with core.searches:
                return await proceed()
        with ExitStack() as whole_call:
            if call.is_ours and (call.condition or call.method in ("Watch", "WatchAsks")):
                whole_call.enter_context(core.quotas.stream(call.scope.principal))
            if call.plan:
                core.quotas.reserve(call.plan.record.id, call.scope)
                call.until_acted.callback(self._settle, call.plan.record)
            return await proceed()

    def _settle(self, record: SessionRecord) -> None:
        """A session that started keeps its slot until it ends, and takes an old one's place."""
        registry = self.core.registry
        if registry.get(record.id) is None:
            self.core.quotas.release(record.id)
            return
        limit = self.core.limits.sessions_per_owner
        for session in over_owner_limit(registry.of(record.scope), limit, sparing=record.id):
            registry.remove(session)
