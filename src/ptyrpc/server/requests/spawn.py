"""The Spawn request."""

from dataclasses import dataclass

from ptyrpc.protocol import messages
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.conditions import parse_condition
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.server.requests.spawn_planner import SpawnPlan
from ptyrpc.sessions.waiting import Condition
from ptyrpc.v1.pty_service_pb2 import SpawnRequest


@dataclass
class NewSpawn:
    plan: SpawnPlan
    wait: Condition | None


@dataclass
class RepeatedSpawn(SessionRequest):
    """A Spawn whose request id has already started a session."""

    wait: Condition | None


Spawn = NewSpawn | RepeatedSpawn


async def parse_spawn(message: SpawnRequest, resolver: Resolver) -> Spawn:
    wait = parse_condition(message.wait) if message.HasField("wait") else None
    if wait and wait.command_done and not message.shell:
        raise messages.NOT_A_SHELL.refusal()
    if receipt := resolver.call.receipt:
        return RepeatedSpawn(resolver.session(receipt.session_id), wait)
    resolver.require_addressed_here()  # A Spawn for another node must not run this node's hook.
    return NewSpawn(await resolver.planner.plan(message, resolver.call), wait)
