"""`ptyrpc signal` sends a signal to a session."""

from signal import Signals

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.holds import reporting_holds
from ptyrpc.cli.session_names import find_session
from ptyrpc.client import AsyncClient

_NAMES_BY_NUMBER = {str(member.value): member.name for member in Signals}


@click.command()
@opt.session()
@click.argument("signal_name", metavar="SIGNAL")
@opt.target
def signal(name: str, signal_name: str, target: Target) -> None:
    """Send a signal, such as INT, SIGHUP or 15, to a session's foreground processes."""
    target, session = find_session(target, name, prefer_running=True)

    async def send(client: AsyncClient) -> None:
        with reporting_holds(client, session_id=session.id):
            await client.signal(session.id, _NAMES_BY_NUMBER.get(signal_name, signal_name))

    target.run(send)
