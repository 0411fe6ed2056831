"""The commands that look at sessions and their output."""

import sys
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connecting import Target
from ptyrpc.cli.messages import Failure, say
from ptyrpc.text import visible

if TYPE_CHECKING:
    from ptyrpc.client import Client, Until, WaitResult
    from ptyrpc.v1.pty_service_pb2 import Line, ReadResponse

_EXPIRED = 124  # As timeout(1) has it

Position = Annotated[int, typer.Option(help="The byte of the output to start at.")]
StreamName = StrEnum("StreamName", ["stdout", "stderr"])
StatusName = StrEnum("StatusName", ["running", "killing", "killed", "exited", "lost"])


def read(
    session_id: opt.SessionId,
    pattern: Annotated[str, typer.Option(metavar="RE2", help="Only lines that match.")] = "",
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i")] = False,
    context: Annotated[int, typer.Option(help="Lines around each match.")] = 0,
    offset: Annotated[int, typer.Option(help="Lines to skip.")] = 0,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many.")] = None,
    tail: Annotated[int | None, typer.Option(min=1, help="Only the last so many.")] = None,
    stream: Annotated[StreamName | None, typer.Option(help="For a --pipes session.")] = None,
    numbers: Annotated[bool, typer.Option("--numbers", "-n", help="Number the lines.")] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Print a session's output as clean text, or search it. JSON is one page."""
    if limit and tail:
        raise Failure("give --limit or --tail, not both", 2)
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.showing import counted, inert, print_json
        from ptyrpc.client import Stream

        page_at = partial(
            client.read,
            session_id,
            limit=limit or tail or limits.READ_LINES,
            tail=bool(tail),
            pattern=pattern,
            ignore_case=ignore_case,
            context=context,
            stream=Stream.Value(f"STREAM_{(stream or 'unspecified').upper()}"),
        )
        page = page_at(offset=offset)
        if as_json:
            print_json(page)
            return
        if page.first_offset > offset and not tail:
            say(f"the first {counted(page.first_offset, 'line')} of output are no longer kept")
        for line in page.lines if limit or tail else _all_lines(page, page_at):
            number = f"{line.number}:" if numbers else ""
            print(f"{number}{inert(line.text)}{' [line cut]' if line.truncated else ''}")
        if limit and page.has_more and len(page.lines) < limit:
            say(f"the reply stopped early; go on with --offset {page.next_offset}")


def _all_lines(page: "ReadResponse", page_at: Callable[..., "ReadResponse"]) -> Iterator["Line"]:
    """Up to where the output stood at first, so that a busy program cannot keep us for ever."""
    end, shown = page.total_lines, 0
    while True:
        for line in page.lines:
            if line.number > shown:  # The context of two pages can overlap.
                shown = line.number
                yield line
        if not page.has_more or page.next_offset >= end:
            return
        page = page_at(offset=page.next_offset)


def wait(
    session_id: opt.SessionId,
    position: Position = 0,
    pattern: opt.Pattern = "",
    literals: opt.Literals = None,
    idle: opt.Idle = None,
    input_wanted: opt.InputWanted = False,
    timeout: opt.Patience = None,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Wait for a line, a prompt, silence or the end, and print the output up to there."""
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.showing import print_json

        until = opt.until(pattern, literals, idle, input_wanted, timeout)
        result = client.wait(session_id, until, position=position)
        if as_json:
            print_json(result)
        status = report_wait(result, until, None if as_json else sys.stdout)
    raise typer.Exit(status)


def report_wait(result: "WaitResult", until: "Until | None", out: TextIO | None) -> int:
    """Print the text to `out`, if there is one, and return the exit status that the wait earns."""
    from ptyrpc.cli.showing import exit_status, text_of, why_stopped
    from ptyrpc.client import Reason

    if out:
        if text := text_of(result):
            print(text.removesuffix("\n"), file=out, flush=True)
        say(f"{why_stopped(result)}; next position {result.position}")
    if result.reason == Reason.REASON_EXIT:
        match_missed = bool(until and (until.pattern or until.literals))
        return exit_status(result.session) or int(match_missed)
    return _EXPIRED if result.reason == Reason.REASON_WAIT_EXPIRED else 0


def watch(
    session_id: Annotated[
        str | None, typer.Argument(metavar="ID", autocompletion=opt.complete_session)
    ] = None,
    notices: Annotated[
        bool, typer.Option("--notices", help="Follow the owner's exit notices instead.")
    ] = False,
    position: Position = 0,
    from_now: Annotated[bool, typer.Option("--from-now", help="Skip earlier output.")] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Stream a session's raw output to its end, and exit as it did. JSON is an event a line."""
    if bool(session_id) == notices:
        raise Failure("give either a session's id or --notices", 2)
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.showing import exit_status, print_json
        from ptyrpc.cli.terminal.display import Display

        if not session_id:
            _print_notices(client, as_json)
            return
        with Display() as display:
            for event in client.watch(session_id, position=position, from_now=from_now):
                (print_json if as_json else display.show)(event)
    raise typer.Exit(exit_status(event.exit.session))


def _print_notices(client: "Client", as_json: bool) -> None:
    from ptyrpc.cli.showing import print_json, state_of

    for notice in client.notices():
        if as_json:
            print_json(notice)
        else:
            session = notice.session
            last_line = f": {notice.last_line}" if notice.last_line else ""
            print(visible(f"{session.id} ({session.title}) {state_of(session)}{last_line}"))
            sys.stdout.flush()


def screen(
    session_id: opt.SessionId,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Print what a session's terminal shows."""
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.showing import inert, print_json

        shown = client.screen(session_id)
        if as_json:
            print_json(shown)
        else:
            print(inert("\n".join(shown.lines)).rstrip("\n"))


def list_sessions(
    statuses: Annotated[list[StatusName] | None, typer.Option("--status")] = None,
    labels: opt.Labels = None,
    all_owners: Annotated[bool, typer.Option("--all-owners", "-a")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only ids.")] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """List sessions, oldest first."""
    tags = opt.labels_from(labels)
    # Ids alone tell nobody how a session ended.
    with Target(address, owner, node).connect(auto_acknowledge=not quiet) as client:
        from ptyrpc.cli.showing import colour_of, print_json, print_table, runtime_of, state_of
        from ptyrpc.client import Status

        wanted = [Status.Value(f"STATUS_{name.upper()}") for name in statuses or ()]
        sessions = client.list(statuses=wanted, labels=tags, all_owners=all_owners)
        if as_json:
            print_json(sessions)
        elif quiet:
            print("".join(f"{session.id}\n" for session in sessions), end="")
        else:
            print_table(
                ["ID", *["OWNER"] * all_owners, "STATE", "TIME", "LINES", "TITLE"],
                (
                    [
                        session.id,
                        *[session.owner] * all_owners,
                        (state_of(session), colour_of(session)),
                        runtime_of(session),
                        str(session.total_lines),
                        session.title,
                    ]
                    for session in sessions
                ),
            )
