"""Waiting for a port, and for the first of several sessions."""

import re
import socket
import sys

from tests.mcp.host import api_of, output_of

SILENT_SERVER = (
    "import socket, time; server = socket.create_server(('127.0.0.1', 0)); time.sleep(600)"
)


def connect_to(text):
    """Connect to the address in a result."""
    host, port = re.search(r"listening on ([\d.]+):(\d+)", text).groups()
    socket.create_connection((host, int(port))).close()


def test_starting_a_silent_server_and_learning_its_port_is_one_call(agent):
    connect_to(agent("spawn", command=sys.executable, args=["-c", SILENT_SERVER], listening=True))


def test_a_wait_for_a_port_passes_over_a_prompt_and_ends_with_the_session(agent, server):
    session_id, _ = agent.spawn(sys.executable, "-c", f"input(); {SILENT_SERVER}")
    assert "still running" in agent("wait", id=session_id, listening=True, wait_seconds=0.1)
    waiting = agent.start("wait", id=session_id, listening=True)
    api_of(server, session_id).Write(id=session_id, text="\n")
    connect_to(agent.result(waiting))
    assert "exited 3" in agent.sh("exit 3", listening=True)[1]


def test_the_same_ids_give_each_end_once(agent, server):
    ids = [agent.sh(f"stty -echo; read x; echo job {n}; exit {n}")[0] for n in range(3)]
    api = api_of(server, ids[0])
    text = agent("wait", ids=ids, input_wanted=False, wait_seconds=0)
    assert ("still running" in text, "other sessions" in text) == (True, True)
    for n in (1, 2, 0):
        waiting = agent.start("wait", ids=ids, input_wanted=False)
        api.Write(id=ids[n], text="\n")
        text = agent.result(waiting)
        assert text.startswith(f"{ids[n]}: exited {n}")
        assert (output_of(text), "notice" in text) == (f"job {n}", False)
    idle_shell = agent("spawn", shell=True, wait_seconds=60).partition(":")[0]
    assert "as you have been told" in agent("wait", ids=[*ids, idle_shell])
    assert "pty_00000000" in agent("wait", ids=[*ids, "pty_00000000"], fails=True)
