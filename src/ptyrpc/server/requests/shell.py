"""The requests about a shell session's commands: Run and ListCommands."""

from dataclasses import dataclass, replace

from ptyrpc import limits
from ptyrpc.errors import invalid
from ptyrpc.server.requests import fields
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.conditions import parse_condition
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.sessions.waiting import Condition
from ptyrpc.v1 import pty_service_pb2 as pb2


@dataclass
class Run(SessionRequest):
    script: str
    wait: Condition


async def parse_run(message: pb2.RunRequest, resolver: Resolver) -> Run:
    if not message.script:
        raise invalid("script", "is required; give the shell code to run")
    fields.c_string("script", message.script, limits.SCRIPT_BYTES)
    wait = replace(parse_condition(message.wait), command_done=True, rendered=True)
    return Run(resolver.session(message.id), message.script, wait)


@dataclass
class ListCommands(SessionRequest):
    first_number: int


async def parse_list_commands(message: pb2.ListCommandsRequest, resolver: Resolver) -> ListCommands:
    first_number = fields.page_start(message.page_token)
    return ListCommands(resolver.session(message.id), first_number)
