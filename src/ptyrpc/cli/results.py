"""Reporting a wait's result, and choosing the command's exit status."""

from typing import TextIO

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.client import Reason, Session, Until, WaitResult
from ptyrpc.client.descriptions import leftovers_of, stopped_of, text_of, wait_reason_of

_WAIT_EXPIRED_STATUS = 124  # timeout(1) uses the same status.


def exit_status(session: Session) -> int:
    """Return a session's exit code, or 1 if that is not a valid exit status."""
    return session.exit.code if 0 <= session.exit.code < 256 else 1


def report_leftovers(session: Session) -> None:
    """Name any processes that were ended with a session, on stderr."""
    if leftovers := leftovers_of(session):
        print_diagnostic(leftovers)


def report_wait(result: WaitResult, until: Until | None, out: TextIO | None) -> int:
    """Print a wait's result, and return the exit status that the command should have.

    The text goes to `out` and the reason to stderr. If `out` is None, nothing is printed.
    """
    if out:
        if text := text_of(result):
            print(text.removesuffix("\n"), file=out, flush=True)
        if result.alternate:
            print_diagnostic("the text is the alternate screen of a full-screen program")
        if stopped := stopped_of(result):
            print_diagnostic(stopped)
        report_leftovers(result.session)
        print_diagnostic(f"{wait_reason_of(result)}; next position {result.position}")
    if result.reason == Reason.REASON_EXIT:
        match_missed = bool(until and (until.pattern or until.literals))
        return exit_status(result.session) or int(match_missed)
    return _WAIT_EXPIRED_STATUS if result.reason == Reason.REASON_WAIT_EXPIRED else 0
