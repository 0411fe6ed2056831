"""Ending several sessions at once and reporting on each, for `kill` and `rm`."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import Any

from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import reporting_holds
from ptyrpc.cli.session_names import Found, SessionFinder
from ptyrpc.client import AsyncClient, Outcome, PtyrpcError
from ptyrpc.client.descriptions import leftovers_of, state_of
from ptyrpc.text import visible

# Sessions by their ids, and errors by the names that caused them.
Selection = dict[str, Found | PtyrpcError]
# One session's outcome or error, in the form that `--json` prints.
Report = dict[str, Any]

# The kills run in parallel, because each one can take two seconds.
_PARALLEL_KILLS = 32


def select_named(finder: SessionFinder, names: Iterable[str], prefer_running: bool) -> Selection:
    """Look up each name. One that fails does not stop the others."""
    selection: Selection = {}
    for name in names:
        try:
            found = finder.find(name, prefer_running=prefer_running)
        except PtyrpcError as error:
            selection[name] = error
        else:
            selection[found.session.id] = found
    return selection


def kill_selected(selection: Selection, *, cleanup: bool, as_json: bool, word: str = "") -> int:
    """Kill the sessions, print each one's outcome (or else `word`), and return the exit status."""
    reports = asyncio.run(_kill_all(selection, cleanup))
    if as_json:
        print_json(reports)
    else:
        for report in reports:
            _print_report(report, word)
    return int(any("error" in report for report in reports))


async def _kill_all(selection: Selection, cleanup: bool) -> list[Report]:
    turns = asyncio.Semaphore(_PARALLEL_KILLS)
    clients: dict[Target, AsyncClient] = {}

    async def kill(name: str, found: Found | PtyrpcError) -> Report:
        if isinstance(found, PtyrpcError):
            return _failure(name, found)
        client = clients[found.target]
        try:
            async with turns:
                with reporting_holds(client, session_id=name):
                    killed = await client.kill(name, cleanup=cleanup)
        except PtyrpcError as error:
            return _failure(name, found.target.naming_node(error))
        return {"id": name, "outcome": Outcome.Name(killed.outcome), "session": killed.session}

    async with AsyncExitStack() as stack:
        for target in {found.target for found in selection.values() if isinstance(found, Found)}:
            clients[target] = await stack.enter_async_context(target.async_client())
        return await asyncio.gather(*map(kill, selection, selection.values()))


def _failure(name: str, error: PtyrpcError) -> Report:
    details = {"code": error.code.name, "reason": error.reason, "message": error.message}
    return {"id": name, "error": details}


def _print_report(report: Report, word: str) -> None:
    if error := report.get("error"):
        print_diagnostic(f"{report['id']}: {error['message']} ({error['reason'] or error['code']})")
        return
    session, outcome = report["session"], report["outcome"].removeprefix("OUTCOME_")
    words = [word or outcome.lower().replace("_", " ")]
    if not word and outcome != "KILLED" and session.HasField("exit"):
        words.append(state_of(session))
    if session.exit.survivors:
        words.append(f"would not die: {', '.join(map(str, session.exit.survivors))}")
    print(visible(f"{report['id']}: {'; '.join(words)}"), flush=True)
    if leftovers := leftovers_of(session):
        print_diagnostic(f"{report['id']}: {leftovers}")
