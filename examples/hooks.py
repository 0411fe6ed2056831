"""An example of each kind of hook. A config file in this directory would enable them with:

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
    """Limit every command to ten minutes, tell it its owner's name, and obey a priority label."""
    spawn.timeout = min(spawn.timeout or LONGEST_SECONDS, LONGEST_SECONDS)
    spawn.env["AGENT_OWNER"] = spawn.owner
    if spawn.labels.get("priority") == "low":
        # If these words were put in front of `argv`, rules would see `nice` and not the real
        # command, and a rule that denies `rm *` would no longer match.
        spawn.wrapper = ["nice", "-n", "5"]


async def review(check: Evaluation) -> None:
    """Require an approver for anything that uses --force, even if the rules allow it."""
    if check.effect == "allow" and any("--force" in resource for resource in check.resources):
        check.effect = "ask"
        check.message = "this uses --force"


def log_call(call: CallOutcome) -> None:
    """Write each call's method, owner and outcome to the server's log."""
    log.info(
        "call",
        extra={"method": call.method, "owner": call.owner, "outcome": call.reason or call.code},
    )
