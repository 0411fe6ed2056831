"""Replacing a call's protobuf message with a checked, typed request, before anything is done."""

from typing import Any

from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.server.requests.spawn_planner import SpawnPlanner
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.store.state_check import StateCheck


class ValidationInterceptor(Interceptor):
    def __init__(
        self, registry: Registry, planner: SpawnPlanner, state: StateCheck, node: str
    ) -> None:
        super().__init__()
        self._registry = registry
        self._planner = planner
        self._state = state
        self._node = node

    async def around(self, request: Any, call: Call, proceed: Proceed) -> Any:
        token = request.control_token if call.method.obeys_control else ""
        resolver = Resolver(call, self._registry, self._planner, self._node, has_token=bool(token))
        parsed = await call.method.parser(request, resolver)
        if call.session is None:
            if call.method.is_ours:
                resolver.require_addressed_here()
        elif call.receipt is None:
            # A repeated request is exempt: it gets its first result even if the session has ended.
            for require in call.method.needs:
                require(call.session)
            if call.method.reads_files:
                self._state.require_usable(writing=False)
            if call.method.obeys_control:
                admit = call.session.control.admit(call.principal.name, token, call.interrupt)
                call.admission = call.until_acted.enter_context(admit)
        return await proceed(parsed, call)
