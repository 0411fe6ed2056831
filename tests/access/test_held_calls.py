"""A caller can see which of its own calls wait for an approver, and nobody else's."""

from ptyrpc.v1.pty_service_pb2 import HeldCall
from tests.access.configs import ONCE, asks, permissions, principal, spawning


def test_held_calls_are_the_owners_own_and_go_when_answered(serve):
    people = principal("a") + principal("b", "admin") + principal("judge", "approver")
    server = serve(permissions("allow spawn cat") + people)
    api, judge = server.api("task", "a"), server.api(token="judge")
    cat = api.spawn("cat")
    spawn = spawning(api, "cat", env={"KEY": "secret"}, request_id="first")
    asks(judge)
    write = api.Write.future(id=cat, text="secret\n")
    first, second = asks(judge, 2)
    held = [
        HeldCall(ask_id=first.id, action="env", session_id=first.session_id, request_id="first"),
        HeldCall(ask_id=second.id, action="input", session_id=cat),
    ]
    for call in held:
        call.call_id = call.ask_id  # Each of these calls has raised only one ask.
    info = api.GetServerInfo()
    assert (info.held_calls, "secret" in str(info)) == (held, False)
    for other in (server.api("other", "a"), server.api("task", "b"), judge):
        assert other.GetServerInfo().held_calls == []
    judge.AnswerAsk(id=first.id, decision=ONCE)
    assert spawn.result().session.id == first.session_id
    assert (api.GetServerInfo().held_calls, write.done()) == (held[1:], False)
