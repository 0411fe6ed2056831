"""`ptyrpc kill` ends sessions."""

import asyncio
from typing import Any

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import reporting_holds
from ptyrpc.client import AsyncClient, Outcome, PtyrpcError
from ptyrpc.client.descriptions import leftovers_of, state_of
from ptyrpc.text import visible

_PARALLEL_KILLS = 32


@click.command()
@opt.session("session_ids", many=True)
@opt.flag("--cleanup", help="Also remove them and their output.")
@opt.as_json
@opt.target
def kill(session_ids: tuple[str, ...], cleanup: bool, as_json: bool, target: Target) -> int:
    """End sessions with all their processes, and say how each went."""

    async def kill_all(client: AsyncClient) -> bool:
        # The kills run in parallel, because each one can take two seconds.
        turns = asyncio.Semaphore(_PARALLEL_KILLS)

        async def in_turn(session_id: str) -> dict[str, Any]:
            async with turns:
                return await _kill(client, session_id, cleanup)

        reports = await asyncio.gather(*map(in_turn, dict.fromkeys(session_ids)))
        if as_json:
            print_json(reports)
        else:
            for report in reports:
                _print_outcome(report)
        return any("error" in report for report in reports)

    return target.run(kill_all)


async def _kill(client: AsyncClient, session_id: str, cleanup: bool) -> dict[str, Any]:
    """Kill one session, and return its outcome or error in the form that `--json` prints."""
    try:
        with reporting_holds(client, session_id=session_id):
            killed = await client.kill(session_id, cleanup=cleanup)
    except PtyrpcError as error:
        details = {"code": error.code.name, "reason": error.reason, "message": error.message}
        return {"id": session_id, "error": details}
    return {"id": session_id, "outcome": Outcome.Name(killed.outcome), "session": killed.session}


def _print_outcome(report: dict[str, Any]) -> None:
    if error := report.get("error"):
        print_diagnostic(f"{report['id']}: {error['message']} ({error['reason'] or error['code']})")
        return
    session, outcome = report["session"], report["outcome"].removeprefix("OUTCOME_")
    words = [outcome.lower().replace("_", " ")]
    if outcome != "KILLED" and session.HasField("exit"):
        words.append(state_of(session))
    if session.exit.survivors:
        words.append(f"would not die: {', '.join(map(str, session.exit.survivors))}")
    print(visible(f"{report['id']}: {'; '.join(words)}"), flush=True)
    if leftovers := leftovers_of(session):
        print_diagnostic(f"{report['id']}: {leftovers}")
