"""Finding out what a session is doing. None of these calls changes anything on the server."""

from dataclasses import dataclass, field

from ptyrpc.client import AsyncClient, Mode, Port, Reason, Session, Until

# A wait needs a moment to see that a program is blocked on its terminal.
_PROMPT = Until(input_wanted=True, timeout=0.3, max_text_bytes=1)
_PORTS = Until(listening=True, timeout=0.01, max_text_bytes=1)


@dataclass
class State:
    session: Session
    wants_password: bool = False
    ports: list[Port] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return self.session.HasField("exit")


async def look_at(client: AsyncClient, session_id: str) -> State:
    state = State(await client.get(session_id))
    if state.has_ended:
        return state
    if state.session.mode != Mode.MODE_PIPES:
        result = await client.wait(session_id, _PROMPT, position=state.session.total_bytes)
        # Any wait gives all the forwarded ports of a sandbox.
        state.session, state.ports = result.session, list(result.ports)
        state.wants_password = result.reason == Reason.REASON_INPUT_WANTED and result.secret
    result = await client.wait(session_id, _PORTS, position=state.session.total_bytes)
    # In a shell, this one gives only the ports of the latest command.
    state.session, state.ports = result.session, state.ports or list(result.ports)
    return state
