"""Reporting a wait's result, and choosing the command's exit status."""

from typing import TextIO

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.client import Reason, Session, Until, WaitResult
from ptyrpc.client.descriptions import text_of, wait_reason_of

_WAIT_EXPIRED_STATUS = 124  # As timeout(1) has it


def exit_status(session: Session) -> int:
    return session.exit.code if 0 <= session.exit.code < 256 else 1


def report_wait(result: WaitResult, until: Until | None, out: TextIO | None) -> int:
    """Print the text to `out`, if there is one, and return the exit status that the wait earns."""
    if out:
        if text := text_of(result):
            print(text.removesuffix("\n"), file=out, flush=True)
        print_diagnostic(f"{wait_reason_of(result)}; next position {result.position}")
    if result.reason == Reason.REASON_EXIT:
        match_missed = bool(until and (until.pattern or until.literals))
        return exit_status(result.session) or int(match_missed)
    return _WAIT_EXPIRED_STATUS if result.reason == Reason.REASON_WAIT_EXPIRED else 0
