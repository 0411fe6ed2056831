"""`status`, `reload`, `drain` and `stop`, and what commands say of nodes."""

import signal

from ptyrpc import __version__
from ptyrpc.access.principals import hash_token
from ptyrpc.linux.other_process import ProcessHandle
from tests.cli.conftest import ASK_ALWAYS
from tests.harness import eventually, is_alive
from tests.mesh.envoy import NODES, Mesh


def test_status_reload_and_drain_on_a_default_local_server(fresh, machine):
    for command in ("status", "reload", "drain"):
        assert "no server is listening" in fresh.fails(command)
    assert machine.processes() == {}
    session_id = fresh("spawn", "--owner", "agent", "cat", cwd=machine.project)[0].strip()
    fresh("spawn", "--wait", "60", "true")

    (config := machine.root / "XDG_CONFIG_HOME/ptyrpc/config.toml").parent.mkdir(parents=True)
    config.write_text("[server]\nnoed = 'a'")
    assert "noed" in fresh.fails("reload")
    config.write_text(f"{ASK_ALWAYS}\n[server]\nnode = 'a'")
    out, err = fresh("reload")
    assert (out, err) == (f"reloaded {config}\n", "ptyrpc: only a restart applies: server.node\n")
    held = fresh.start("run", "true")
    assert b"`ptyrpc approve ask_" in held.stderr.readline()

    facts = fresh.json("status")
    assert "serve" in ProcessHandle(facts["pid"]).argv()
    assert (facts["version"], facts["project"]) == (__version__, str(machine.project))
    assert (facts["sessions"], facts["running_sessions"], facts["pending_asks"]) == (2, 1, 1)
    text = " ".join(fresh("status")[0].split())
    assert f"address: {facts['address']} state: serving pid: {facts['pid']} " in text
    assert "sessions: 1 running, 1 ended pending asks: 1; answer with `ptyrpc approve`" in text

    held.terminate()
    held.wait(60)
    assert fresh("drain", "--kill-after", "5m")[0] == "draining; waiting for 1 session\n"
    assert fresh.json("status")["draining"]
    fresh("kill", session_id)
    eventually(lambda: not is_alive(facts["pid"]))


def test_stop_keep_leaves_the_sessions_to_the_next_server(fresh):
    session_id = fresh("spawn", "cat")[0].strip()
    assert "; kept 1 session for the next server" in fresh("stop", "--keep")[1]
    assert "no server is listening" in fresh.fails("status")
    assert fresh("write", session_id, "on", "--enter", "--pattern", "on")[0] == "on\non\n"


def test_stop_keep_is_an_orderly_stop(make_cli, serve):
    server = serve(fork=False)
    pid = server.api().Spawn(command="cat", description="a test").session.pid
    make_cli()("stop", "--keep", "--address", server.address)
    assert (server.process.wait(60), is_alive(pid)) == (0, True)


def test_stop_says_what_the_config_made_of_the_sessions(make_cli, serve):
    server = serve('[server]\non_stop = "keep"', fork=False)
    server.api().spawn("cat")
    assert "; kept 1 session" in make_cli()("stop", "--address", server.address)[1]


def test_stop_works_without_a_token(make_cli, serve):
    server = serve(f'[[principals]]\nname = "a"\ntoken_sha256 = "{hash_token("a")}"', fork=False)
    cli = make_cli(PTYRPC_ADDRESS=server.address)
    assert "admin" in cli.fails("reload", env={"PTYRPC_TOKEN": "a"})
    assert "could not be counted" in cli("stop")[1]
    assert server.process.wait(60) == 0


def test_nodes_are_named(make_cli, serve):
    server = serve(args=["--node", "east"])
    session_id = server.api().spawn("cat")
    cli = make_cli(PTYRPC_ADDRESS=server.address)
    out, err = cli("ls", "-q")
    assert (out, 'only node "east"' in err) == (f"{session_id}\n", True)
    assert cli("ls", "-q", "--node", "east") == (out, "")
    for name in (session_id[4:], session_id[:12], session_id[:-1]):
        assert cli.json("get", name)["id"] == session_id
    assert 'for node "west"' in cli.fails("get", "pty_00000000.west")
    server.stop(signal.SIGTERM)
    assert 'node "east"' in cli.fails("ls", "--node", "east")


def test_behind_a_proxy_an_id_reaches_its_node_or_names_it(make_cli, tmp_path):
    first, second, absent = NODES
    with Mesh(tmp_path) as mesh:
        mesh.start(first, second)
        cli = make_cli(PTYRPC_ADDRESS=mesh.address)
        ids = [mesh.api(node, node).spawn("cat") for node in (first, second)]
        out, err = cli("kill", *ids, f"pty_00000000.{absent}", status=1)
        assert out.splitlines() == [f"{session_id}: killed" for session_id in ids]
        assert f'node "{absent}"' in err
