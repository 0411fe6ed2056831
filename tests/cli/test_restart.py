"""`ptyrpc restart`, and what a command says of a local server from the last release."""

import subprocess
import sys

import pytest

from ptyrpc.cli.local_server import listener_on
from ptyrpc.client import Client, Until
from ptyrpc.features import FEATURES
from tests.harness import is_alive
from tests.release.versions import NO_PYTHONPATH, install_release


@pytest.mark.timeout(300)
def test_restart_replaces_a_released_server_and_keeps_its_sessions(fresh, machine):
    (folder := machine.root / "XDG_CONFIG_HOME/ptyrpc").mkdir(parents=True)
    config, socket = folder / "config.toml", machine.root / "XDG_RUNTIME_DIR/ptyrpc/ptyrpc.sock"
    rules = '[permissions]\nrules = [{ action = "*", resource = "*", effect = "allow" },\n'
    config.write_text(rules := rules + '{ action = "spawn", resource = "true", effect = "ask" }]')
    session_id = subprocess.check_output(
        [*install_release().command_line, "spawn", "cat"],
        env=fresh.env | NO_PYTHONPATH,
        cwd=machine.project,
        text=True,
    ).strip()
    released = listener_on(socket).pid

    held = fresh.start("run", "true")
    warning, hold = held.stderr.readline().decode(), held.stderr.readline().decode()
    assert "older than this client and lacks inherited_env" in warning
    assert "`ptyrpc restart`" in warning
    with Client(f"unix:{socket}") as client:
        [ask] = client.list_asks()
        assert f"`ptyrpc approve {ask.id}`" in hold
        client.answer_ask(ask.id, "DECISION_ONCE")
        assert held.communicate(timeout=90) == (b"", b"")

        config.write_text("[server]\nnoed = 'a'")
        assert "the old one stays" in fresh.fails("restart")
        assert is_alive(released)

        # Neither the caller's own config nor a change to the server's moves it to other sessions.
        config.write_text(f"{rules}\n[server]\nstate_dir = 'elsewhere'")
        elsewhere = {"XDG_CONFIG_HOME": "/nonexistent"}
        for _ in ("the release", "today's server"):
            old = listener_on(socket).pid
            assert "sessions were kept" in fresh("restart", env=elsewhere, cwd=machine.home)[1]
            assert not is_alive(old)
        info = client.server_info()
        assert set(FEATURES) <= set(info.features)
        assert info.limits.sessions_per_owner == 100
        assert (
            client.write(session_id, "alive\n", wait=Until(pattern="alive")).result.line == "alive"
        )
        assert client.spawn("pwd", wait=Until()).result.text == f"{machine.project}\n"
    assert (
        "rules are in force"
        in (machine.root / "XDG_STATE_HOME/ptyrpc/server.log").read_text().rpartition("serving;")[2]
    )


@pytest.mark.timeout(300)
def test_stop_keeps_the_sessions_of_a_released_server(fresh, machine):
    subprocess.run(
        [*install_release().command_line, "spawn", "cat"],
        env=fresh.env | NO_PYTHONPATH,
        cwd=machine.project,
        check=True,
    )
    assert "kept 1 session" in fresh("stop", "--keep")[1]
    assert "alive" in fresh("write", "cat", "alive", "--enter", "--pattern", "alive")[0]


def test_restart_leaves_a_server_that_was_started_by_hand(make_cli, serve, machine):
    server = serve(fork=False)
    cli = make_cli(HOME=str(machine.home), XDG_STATE_HOME="")
    error = cli.fails("restart", "--address", server.address)
    assert f"`kill -KILL {server.process.pid}`" in error
    assert f"in {server.project} as `{sys.executable} -m ptyrpc serve --listen" in error
    assert server.process.poll() is None
