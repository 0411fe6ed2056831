"""The commands that start, feed and end background sessions."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connecting import Target
from ptyrpc.cli.messages import Failure, say
from ptyrpc.cli.reading import report_wait
from ptyrpc.text import visible

if TYPE_CHECKING:
    from ptyrpc.client import Client

_KILLS_AT_ONCE = 32


def spawn(
    command: opt.Command,
    workdir: opt.Workdir = "",
    env: opt.Env = None,
    labels: opt.Labels = None,
    title: opt.Title = "",
    description: opt.Description = "",
    pipes: opt.Pipes = False,
    rows: Annotated[int, typer.Option(help="Default: 40.", show_default=False)] = 0,
    columns: Annotated[int, typer.Option(help="Default: 120.", show_default=False)] = 0,
    timeout: opt.Lifetime = None,
    notify: Annotated[bool, typer.Option("--notify", help="Leave a notice at its end.")] = False,
    pattern: opt.Pattern = "",
    literals: opt.Literals = None,
    idle: opt.Idle = None,
    input_wanted: opt.InputWanted = False,
    wait: opt.Patience = None,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Start a command in the background, and print its session's id."""
    variables, tags = opt.env_from(env), opt.labels_from(labels)
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.showing import print_json
        from ptyrpc.client import Mode

        until = opt.until(pattern, literals, idle, input_wanted, wait)
        started = client.spawn(
            *command,
            description=description,
            title=title,
            workdir=opt.workdir_for(client.address, workdir),
            env=variables,
            mode=Mode.MODE_PIPES if pipes else Mode.MODE_PTY,
            rows=rows,
            columns=columns,
            timeout=timeout,
            notify_on_exit=notify,
            labels=tags,
            wait=until,
        )
        if as_json:
            print_json(started)
        else:
            print(started.session.id, flush=True)
        # The text goes to stderr, so that `id=$(ptyrpc spawn ...)` holds with a wait too.
        status = report_wait(started.result, until, None if as_json else sys.stderr) if until else 0
    raise typer.Exit(status)


def write(
    session_id: opt.SessionId,
    text: Annotated[str, typer.Argument(help="Typed as it is; no newline is added.")] = "",
    enter: Annotated[bool, typer.Option("--enter", help="Press Enter last.")] = False,
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", "-k", help="After the text: Tab, Up, C-c and so on. Repeatable."),
    ] = None,
    escaped: Annotated[
        bool, typer.Option("--escaped", help=r"Decode \n, \r, \t, \\, \xNN and \uNNNN.")
    ] = False,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Take the text from stdin, as for a password.")
    ] = False,
    paste: Annotated[bool, typer.Option("--paste", help="Send the text as a paste.")] = False,
    pattern: opt.Pattern = "",
    literals: opt.Literals = None,
    idle: opt.Idle = None,
    input_wanted: opt.InputWanted = False,
    wait: opt.Patience = None,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Type into a session. With a waiting option, print what it answers."""
    pressed = [*(keys or ()), *(["Enter"] if enter else ())]
    if stdin and text:
        raise Failure("give the text as an argument or with --stdin, not both", 2)
    if not (text or stdin or pressed):
        raise Failure("there is nothing to type; give text, --key, --enter or --stdin", 2)
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.showing import print_json

        data = _read_stdin() if stdin else os.fsencode(text)
        until = opt.until(pattern, literals, idle, input_wanted, wait)
        written = client.write(
            session_id,
            b"" if escaped else data,
            escaped=os.fsdecode(data) if escaped else "",
            keys=pressed,
            paste=paste,
            wait=until,
        )
        if as_json:
            print_json(written)
        status = report_wait(written.result, until, None if as_json else sys.stdout) if until else 0
    raise typer.Exit(status)


def _read_stdin() -> bytes:
    data = sys.stdin.buffer.read(limits.WRITE_BYTES + 1) if sys.stdin else b""
    if len(data) > limits.WRITE_BYTES:
        raise Failure(f"stdin holds more than the {limits.WRITE_BYTES} bytes that one write takes")
    return data


def kill(
    session_ids: opt.SessionIds,
    cleanup: Annotated[
        bool, typer.Option("--cleanup", help="Also remove them and their output.")
    ] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """End sessions with all their processes, and say how each went."""
    with Target(address, owner, node).connect() as client:
        from concurrent.futures import ThreadPoolExecutor

        from ptyrpc.cli.showing import print_json

        pool = ThreadPoolExecutor(_KILLS_AT_ONCE)  # Each can take two seconds.
        try:
            ids = dict.fromkeys(session_ids)
            reports = list(pool.map(lambda session_id: _kill(client, session_id, cleanup), ids))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if as_json:
            print_json(reports)
        else:
            for report in reports:
                _print_outcome(report)
    raise typer.Exit(any("error" in report for report in reports))


def _kill(client: "Client", session_id: str, cleanup: bool) -> dict[str, Any]:
    from ptyrpc.client import Outcome, PtyrpcError

    try:
        killed = client.kill(session_id, cleanup=cleanup)
    except PtyrpcError as error:
        details = {"code": error.code.name, "reason": error.reason, "message": error.message}
        return {"id": session_id, "error": details}
    return {"id": session_id, "outcome": Outcome.Name(killed.outcome), "session": killed.session}


def _print_outcome(report: dict[str, Any]) -> None:
    from ptyrpc.cli.showing import state_of

    if error := report.get("error"):
        say(f"{report['id']}: {error['message']} ({error['reason'] or error['code']})")
        return
    session, outcome = report["session"], report["outcome"].removeprefix("OUTCOME_")
    words = [outcome.lower().replace("_", " ")]
    if outcome != "KILLED" and session.HasField("exit"):
        words.append(state_of(session))
    if session.exit.survivors:
        words.append(f"would not die: {', '.join(map(str, session.exit.survivors))}")
    print(visible(f"{report['id']}: {'; '.join(words)}"), flush=True)
