"""Starting a server on demand, stopping it and draining it."""

import hashlib
import re
import socket

from tests.harness import eventually, is_alive


def test_the_first_command_starts_a_server_and_stop_ends_it(fresh, machine):
    out, err = fresh("run", "pwd", cwd=machine.project)
    assert (out, err.count("\n")) == (f"{machine.project}\n", 1)
    assert "started a server" in err
    assert fresh("run", "pwd", cwd=machine.home) == (f"{machine.home}\n", "")

    pid = fresh.json("spawn", "cat")["session"]["pid"]
    fresh("spawn", "--owner", "agent", "cat")
    assert re.search(r"stopped the server on \S+; ended 2 sessions$", fresh("stop")[1])
    assert not is_alive(pid)
    eventually(lambda: not machine.processes())
    assert "no server is listening" in fresh("stop")[1]


def test_commands_that_race_share_one_server(fresh):
    racers = [fresh.start("run", "echo", str(number)) for number in range(3)]
    outs, errs = zip(*(racer.communicate(timeout=90) for racer in racers), strict=True)
    assert outs == (b"0\n", b"1\n", b"2\n")
    assert b"".join(errs).count(b"\n") == 1


def test_the_server_is_found_without_the_runtime_directory(fresh):
    session_id = fresh("spawn", "cat")[0]
    assert fresh("list", "-q", env={"XDG_RUNTIME_DIR": ""}) == (session_id, "")


def test_a_dead_servers_socket_is_no_obstacle(fresh, machine):
    (folder := machine.root / "XDG_RUNTIME_DIR/ptyrpc").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / "ptyrpc.sock"))
    assert fresh.json("list") == []


def test_a_server_that_cannot_start_says_why(fresh, machine):
    (folder := machine.root / "XDG_CONFIG_HOME/ptyrpc").mkdir(parents=True)
    (folder / "config.toml").write_text("[server]\nnoed = 'a'")
    assert "noed" in fresh.fails("list")


def test_no_server_is_started_for_a_given_address(fresh, machine):
    address = f"unix:{machine.root}/XDG_RUNTIME_DIR/ptyrpc/ptyrpc.sock"
    assert f"cannot reach the server at {address}" in fresh.fails("list", "--address", address)
    assert machine.processes() == {}


def test_stop_leaves_other_listeners_alone(fresh, machine):
    with socket.create_server(str(machine.root / "other"), family=socket.AF_UNIX):
        error = fresh.fails("stop", "--address", f"unix:{machine.root}/other")
    assert "not `ptyrpc serve`" in error
    assert "use drain" in fresh.fails("stop", "--address", "127.0.0.1:0")


def test_drain(make_cli, serve):
    digest = hashlib.sha256(b"secret").hexdigest()
    server = serve(f'[[principals]]\nname = "boss"\ntoken_sha256 = "{digest}"\nroles = ["admin"]')
    api = server.api(token="secret")
    session_id = api.spawn("cat")
    admin = make_cli(PTYRPC_ADDRESS=server.address, PTYRPC_TOKEN="secret")
    assert admin("drain", "--timeout", "5m")[0] == "draining; waiting for 1 session\n"
    assert api.GetServerInfo().draining
    api.Kill(id=session_id)
    assert server.process.wait(60) == 0
