"""One of each hook. A config beside this file would name them thus:

[hooks]
before_spawn = "hooks.py:cap_and_tag"
evaluate = "hooks.py:review"
after_call = "hooks.py:log_call"
"""

import logging

from ptyrpc.hooks import CallOutcome, Evaluation, SpawnDraft

LONGEST_SECONDS = 600

# Loggers under `ptyrpc` write to the server's own log.
log = logging.getLogger("ptyrpc.calls")


def cap_and_tag(spawn: SpawnDraft) -> None:
    """Let nothing run for over ten minutes, and tell each command whose it is."""
    spawn.timeout = min(spawn.timeout or LONGEST_SECONDS, LONGEST_SECONDS)
    spawn.env["AGENT_OWNER"] = spawn.owner


async def review(check: Evaluation) -> None:
    """Have a person look at anything forced, even where the rules allow it."""
    if check.effect == "allow" and any("--force" in resource for resource in check.resources):
        check.effect = "ask"
        check.message = "this uses --force"


def log_call(call: CallOutcome) -> None:
    log.info(
        "call",
        extra={"method": call.method, "owner": call.owner, "outcome": call.reason or call.code},
    )
