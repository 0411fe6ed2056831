"""Parsing a script so that no script can stall or crash the server.

On broken syntax, tree-sitter's time and memory grow with the square of the script's size, and it
cannot be interrupted. So only a short script is parsed here. Any other is parsed by a process with
limits on both.
"""

import asyncio
import subprocess
import sys

import msgspec

from ptyrpc.access.scripts import syntax
from ptyrpc.access.scripts.parts import ScriptParts

# The grammar keeps the open heredocs' delimiters in a buffer of 1,024 bytes. A script of this size
# with one heredoc cannot fill it.
_SHORT_CHARACTERS = 1000
_PROCESSES_AT_ONCE = 2
# The process limits its own processor time. This is for one that gets none.
_WAIT_SECONDS = 30


def is_short(script: str) -> bool:
    return len(script) <= _SHORT_CHARACTERS and script.count("<<") <= 1


class ScriptParser:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_PROCESSES_AT_ONCE)

    async def parse(self, script: str) -> ScriptParts:
        if is_short(script):
            return syntax.find_parts(script)
        await self._turns.acquire()
        parsing = asyncio.get_running_loop().run_in_executor(None, parse_in_subprocess, script)
        # The turn lasts as long as the process, even if the caller hangs up.
        parsing.add_done_callback(lambda _: self._turns.release())
        return await asyncio.shield(parsing)


def parse_in_subprocess(script: str) -> ScriptParts:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", syntax.__name__],
            input=script.encode(),
            capture_output=True,
            check=True,
            timeout=_WAIT_SECONDS,
        )
        return msgspec.json.decode(done.stdout, type=ScriptParts)
    except (OSError, subprocess.SubprocessError, msgspec.DecodeError):
        return ScriptParts(doubts=["syntax that could not be parsed within the limits"])
