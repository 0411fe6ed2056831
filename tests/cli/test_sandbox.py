"""What commands say when a sandbox has refused something."""

import re
import shlex

import pytest

from tests.access.configs import permissions
from tests.harness import Server, need
from tests.network.origin import serving

pytestmark = pytest.mark.xdist_group("cli-sandbox")


@pytest.fixture(scope="module")
def ruled_server():
    rules = ("allow * *", "deny network localhost:*", "ask network 127.0.0.1:*")
    server = Server(permissions(*rules))
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture
def user(make_cli, ruled_server, monkeypatch):
    monkeypatch.chdir(ruled_server.project)
    return make_cli(PTYRPC_ADDRESS=ruled_server.address)


@pytest.fixture
def origin(tmp_path):
    with serving(tmp_path) as started:
        yield started


def test_a_refused_write_is_explained(user, ruled_server):
    err = user("run", "--sandbox", "read-only", "touch", "file", status=1)[1]
    profile, refusal, remedy = err.splitlines()
    assert 'sandbox "read-only", where it can write only' in profile
    assert re.search("touch: .*file.*(Read-only file system|Permission denied)", refusal)
    assert "--sandbox" in remedy
    assert not (ruled_server.project / "file").exists()
    assert user("run", "--sandbox", "workspace", "touch", "file") == ("", "")
    assert (ruled_server.project / "file").exists()


def test_a_hidden_file_is_explained(user, ruled_server):
    (key := ruled_server.home / ".ssh/key").parent.mkdir()
    key.write_text("made up")
    err = user("run", "--sandbox", "workspace", "cat", str(key), status=1)[1]
    assert f'may be the cause of "cat: {key}: ' in err


def test_only_a_confined_failure_mentions_the_sandbox(user):
    assert "no sign of a refusal" in user.fails("run", "--sandbox", "read-only", "false")
    assert user("run", "-c", "echo Permission denied; false", status=1)[1] == ""
    assert "workspace" in user.fails("run", "--sandbox", "nonsense", "true")


def test_a_shell_blames_a_refused_connection_on_the_right_command(user, origin):
    shell = user("spawn", "--shell", "--sandbox", "workspace")[0].strip()
    err = user("exec", shell, need("curl"), "-sf", origin.url(host="localhost"), status=22)[1]
    assert f"refused a connection to localhost:{origin.port}: " in err
    assert "`network` rule" in err
    assert "localhost" not in user.fails("exec", shell, "false")
    details = " ".join(user("get", shell)[0].split())
    assert "sandbox: workspace " in details
    assert f"refused: localhost:{origin.port}: " in details


@pytest.mark.parametrize("command", ["run", "spawn", "wait", "exec", "write"])
def test_a_held_connection_says_how_to_approve_it(user, origin, command):
    curl = [need("curl"), "-sf", origin.url(host="127.0.0.1")]

    def spawned(*args):
        return user("spawn", "--sandbox", "workspace", *args)[0].strip()

    match command:
        case "run":
            args = ["--sandbox", "workspace", *curl]
        case "spawn":
            args = ["--sandbox", "workspace", "--wait", "100", *curl]
        case "wait":
            args = [spawned(*curl), "--wait", "100"]
        case "exec":
            args = [spawned("--shell"), *curl]
        case "write":
            args = [spawned("-c", f"read x; {shlex.join(curl)}"), "--enter", "--wait", "100"]
    process = user.start(command, *args)
    line = process.stderr.readline().decode()
    user(*shlex.split(re.search(r"waiting for approval \(network\).*`(.*)`", line)[1])[1:])
    out, err = process.communicate(timeout=90)
    assert process.returncode == 0
    assert b"hello\n" in (err if command == "spawn" else out)
    assert b"approval" not in err
