"""What an agent is told when a session needs a password, or when a person has control of it."""

import re
from collections.abc import Collection

from ptyrpc.client import AsyncClient, Reason, WaitResult
from ptyrpc.client.caller import command_for
from ptyrpc.mcp.replies import Handover, Reply, Seen
from ptyrpc.text import quoted

_NEVER_IN_CHAT = "Never ask for the password in chat, and never guess it."
# Matches a line such as "[sudo] password for ada: " or "? Enter your passphrase \u203a ".
_ASKS_FOR_PASSWORD = re.compile(r"\bpass(word|phrase)\b.*[:\u203a] *$", re.IGNORECASE)
_PROMPT_CHARACTERS = 200


def advice(session_id: str, now: Handover, client: AsyncClient, features: Collection[str]) -> Reply:
    """Say who has to act in a session, and how the agent waits for that. The text may be empty.

    Unlike other hints, this one is repeated each time, because it has a command to pass on.
    """
    text = ""
    if now.controller:
        text = f"{has_control(now.controller)}, so you cannot type into it."
        text += f" They can type the password. {_NEVER_IN_CHAT}" if now.is_at_prompt else ""
        text += " pty_wait waits until they give control back."
    elif now.is_at_prompt:
        text = (
            f"{_NEVER_IN_CHAT} Ask the user to type it into the session themselves: "
            f"{_how_to_type(session_id, client, features)}. Then call pty_wait, which waits "
            "until the prompt has been answered."
        )
    return Reply(text, {session_id: Seen(handover=now)})


def likely_prompt(result: WaitResult, client: AsyncClient, features: Collection[str]) -> str:
    """Give advice for a prompt that only its words show to be for a password, or return "".

    A program that draws stars, or one behind ssh, has the terminal settings of a line editor. The
    words may mislead, so `pty_wait` does not wait for such a prompt to be answered.
    """
    last_line = result.text.rpartition("\n")[2][-_PROMPT_CHARACTERS:]
    if result.session.HasField("exit") or not _ASKS_FOR_PASSWORD.search(last_line):
        return ""
    return (
        f"This may be a password prompt. {_NEVER_IN_CHAT} If it is one, ask the user to type it "
        f"into the session themselves: {_how_to_type(result.session.id, client, features)}. Then "
        "call pty_wait with a pattern for what comes next."
    )


def _how_to_type(session_id: str, client: AsyncClient, features: Collection[str]) -> str:
    address = client.address
    if "control" not in features:
        attach = command_for(address, "attach", session_id)
        return f"they run `{attach}` in a terminal of their own, and leave with Ctrl-]"
    attach = command_for(address, "attach", "--take-control", session_id)
    # A session's id names its node, but the console has to be told.
    console = command_for(address, "console", *(["--node", client.node] if client.node else []))
    return (
        f"they run `{attach}` in a terminal of their own and leave with Ctrl-], or they use "
        f"`{console}`"
    )


def state(result: WaitResult, told: Handover, now: Handover) -> str:
    """Say what a wait's reason leaves out: how the handover in `told` stands now."""
    sentences = []
    if told.controller and not now.controller:
        sentences.append("Control has been given back, so you can type again.")
    if told.has_same_prompt(now):
        sentences.append("It is still waiting for a password.")
    elif told.is_at_prompt and now.is_at_prompt:
        sentences.append("It has printed more, and is now waiting for a password again.")
    elif told.is_at_prompt:
        sentences.append("The program has moved past the password prompt.")
    elif now.is_at_prompt and not result.secret:
        sentences.append("It is waiting for a password.")
    if told.needs_person and now.controller and result.reason == Reason.REASON_WAIT_EXPIRED:
        sentences.append("You are still waiting for control to be given back.")
    return " ".join(sentences)


def refused(session_id: str, controller: str, verb: str) -> Reply:
    """Tell of input that was refused. `verb` completes "Nothing was"."""
    text = (
        f"Nothing was {verb} (SESSION_CONTROLLED). {has_control(controller, session_id)}. pty_wait "
        "with this id waits until they give control back, and shows what happened meanwhile."
    )
    return Reply(text, {session_id: Seen(handover=Handover(controller))}, is_error=True)


def has_control(controller: str, session: str = "this session") -> str:
    return f"A person ({quoted(controller)}) has control of {session}"
