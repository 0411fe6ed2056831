"""The requests of AdminService."""

from dataclasses import dataclass

from ptyrpc import limits
from ptyrpc.server.requests import fields
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.v1.admin_service_pb2 import DrainRequest


@dataclass
class Drain:
    # None stands for the config's `drain_timeout`.
    timeout: float | None


async def parse_drain(message: DrainRequest, resolver: Resolver) -> Drain:
    return Drain(fields.seconds_up_to("timeout", message.timeout, limits.SESSION_SECONDS))
