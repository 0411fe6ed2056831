"""Reporting a wait's result, and choosing the command's exit status."""

from typing import TextIO

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.client import Reason, Session, ShellCommand, Until, WaitResult
from ptyrpc.client.descriptions import (
    explain_sandbox,
    has_failed,
    leftovers_of,
    refusal_of,
    stopped_of,
    text_of,
    wait_reason_of,
)

_WAIT_EXPIRED_STATUS = 124  # timeout(1) uses the same status.


def exit_status(session: Session) -> int:
    """Return a session's exit code, or 1 if that is not a valid exit status."""
    return session.exit.code if 0 <= session.exit.code < 256 else 1


def missed_by(result: WaitResult, until: Until | None) -> str:
    """If the session or the command ended before the wanted line or port came, say what did not."""
    if not until or result.reason not in (Reason.REASON_EXIT, Reason.REASON_COMMAND_DONE):
        return ""
    missed = ["a line matched"] * bool(until.pattern or until.literals)
    return " or ".join(missed + ["a port was opened"] * until.listening)


def wait_status(result: WaitResult, until: Until | None) -> int:
    """Return the exit status for a wait. An end that comes before what was wanted is a failure."""
    missed = int(bool(missed_by(result, until)))
    if result.reason == Reason.REASON_EXIT:
        return exit_status(result.session) or missed
    if result.reason == Reason.REASON_COMMAND_DONE:
        return result.command.exit_code or missed
    return _WAIT_EXPIRED_STATUS if result.reason == Reason.REASON_WAIT_EXPIRED else 0


def report_wait(result: WaitResult, until: Until | None, out: TextIO | None) -> int:
    """Print a wait's result, and return the exit status that the command should have.

    The text goes to `out` and the reason to stderr. If `out` is None, nothing is printed.
    """
    if out:
        if text := text_of(result):
            print(text.removesuffix("\n"), file=out, flush=True)
        if result.alternate:
            print_diagnostic("the text is the alternate screen of a full-screen program")
        report_findings(result)
        report_reason(result, until)
    return wait_status(result, until)


def report_reason(result: WaitResult, until: Until | None) -> None:
    too_soon = f" before {missed}" if (missed := missed_by(result, until)) else ""
    print_diagnostic(f"{wait_reason_of(result)}{too_soon}; next position {result.position}")


def report_findings(result: WaitResult) -> None:
    """Report what the text does not show: stopped or ended processes, and a sandbox's refusals."""
    if stopped := stopped_of(result):
        print_diagnostic(stopped)
    report_leftovers(result.session)
    if has_failed(result):
        report_sandbox(result.session, result.text, result.command)
    else:
        for refused in result.session.refused_connections:
            if refused.destination in result.denials:
                print_diagnostic(refusal_of(refused))


def report_leftovers(session: Session) -> None:
    """Name any processes that were ended with a session, on stderr."""
    if leftovers := leftovers_of(session):
        print_diagnostic(leftovers)


def report_sandbox(session: Session, output: str, since: ShellCommand | None = None) -> None:
    """For a confined command that has failed, say what was refused and how to ask for more."""
    again = "spawn a shell" if session.shell else "run it"
    how = f"{again} with --sandbox and a wider profile, or `none`"
    if session.refused_connections:
        how += ", or allow the host with a `network` rule"
    for line in explain_sandbox(session, output, how, since):
        print_diagnostic(line)
