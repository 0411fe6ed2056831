"""The requests about a shell session's commands: Run and ListCommands."""

from dataclasses import dataclass

from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.sessions.waiting import Condition


@dataclass
class Run(SessionRequest):
    script: str
    wait: Condition
