"""A real keeper, sent what a server from a later release might send."""

import random

from ptyrpc.protocol import messages
from ptyrpc.sessions.keeper_client import connect_to_keeper
from ptyrpc.v1 import session_pb2
from tests.harness import SHELL
from tests.protocol.peers import frame, message, receive


def test_a_keeper_refuses_what_it_does_not_know_and_lives(serve):
    server = serve()
    api = server.api()
    shell = api.prompt(*SHELL)
    api.type(shell, "word=kept\n")
    server.crash()

    with connect_to_keeper(f"{server.state_dir}/sessions/{shell}") as keeper:
        keeper.settimeout(60)
        with keeper.makefile("rb") as reports:

            def answer_to(call, tag, **fields):
                keeper.sendall(message(call, tag, **fields))
                number, answer = receive(reports)
                assert number == call
                return answer["type"], answer.get("reason")

            assert receive(reports)[1]["version"] == messages.VERSION
            too_old = ("Failed", "SESSION_TOO_OLD")
            assert answer_to(1, "Teleport", where="elsewhere") == too_old
            assert answer_to(2, "Resize", rows="many") == too_old
            assert answer_to(3, "End", cause="A_NEW_CAUSE") == too_old
            assert answer_to(4, "Probe", deep=False, a_new_field=1) == ("Probed", None)
            replay = {"directory": "/", "segment_bytes": 1, "rows": 1, "columns": 1}
            assert answer_to(5, "Replay", extent=[0, 0, 0, False], **replay) == (
                "Failed",
                "INTERNAL",
            )

            # Nothing answers a request that is not a call, or a frame that is not a request.
            keeper.sendall(message(0, "Teleport"))
            rng = random.Random(1)
            nested = b"\x92\x00" + b"\x91" * 100_000
            for body in (b"", nested, *(b"\x92\x00" + rng.randbytes(size) for size in range(200))):
                keeper.sendall(frame(body))
            assert answer_to(6, "Probe", deep=False) == ("Probed", None)

    api = server.start().api()
    assert api.Get(id=shell).session.status == session_pb2.STATUS_RUNNING
    assert api.type(shell, "echo was $word\n", pattern="was kept").line == "was kept"
