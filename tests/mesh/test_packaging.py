"""The systemd unit and the container's files, as far as they go without systemd or an engine."""

import os
import re
import signal
import subprocess
import tomllib

import pytest

from ptyrpc.v1 import session_pb2
from tests.harness import PTYRPC, ROOT, eventually, need
from tests.mesh.envoy import DEPLOY, replace_once

UNIT = DEPLOY / "systemd/ptyrpc.service"


@pytest.fixture
def shipped_server(make_server):
    """A server with a shipped config, whose addresses and directories alone are the test's."""

    def make(config_file):
        server, text = make_server(), config_file.read_text()
        text = replace_once(text, f'"{tomllib.loads(text)["server"]["project"]}"', '"project"')
        server.config_file.write_text(text.replace("0.0.0.0:9464", "127.0.0.1:0"))
        return server

    return make


def test_systemd_accepts_the_unit():
    command = [need("systemd-analyze"), "verify", "--recursive-errors=no", UNIT]
    verdict = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")


def test_a_restart_as_the_unit_does_it_keeps_the_sessions(shipped_server):
    # With this KillMode, systemd sends SIGTERM to the server alone, which is what this test does.
    assert re.findall(r"^Kill\w+=.*", UNIT.read_text(), re.MULTILINE) == ["KillMode=process"]
    server = shipped_server(DEPLOY / "systemd/config.toml").start()
    session_id = server.api().spawn("head", "-n1")
    assert server.stop(signal.SIGTERM) == 0

    api = server.start().api()
    api.Write(id=session_id, text="still here\n")
    assert api.finish(session_id).text == "still here\n" * 2


def test_a_killed_containers_sessions_come_back_lost_with_their_output(shipped_server):
    server = shipped_server(DEPLOY / "kubernetes/base/config.toml").start()
    session_id = server.api().sh("echo kept; exec sleep 1000")
    server.api().expect(session_id, "kept")
    # Stop all the processes, then kill children before parents, so that none reacts to a death.
    names = ("sleep", "ptyrpc-keeper", "ptyrpc-launcher")
    pids = [*(pid for name in names for pid in server.processes(name)), server.process.pid]
    for signum in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            os.kill(pid, signum)
    server.process.wait(30)
    eventually(lambda: not server.processes())

    api = server.start().api()
    assert api.Get(id=session_id).session.status == session_pb2.STATUS_LOST
    assert api.lines(session_id) == ["kept"]


def test_the_containers_config_needs_a_principal_and_takes_one_appended(shipped_server):
    server = shipped_server(DEPLOY / "kubernetes/base/config.toml")

    def ptyrpc(*args):
        return subprocess.check_output([*PTYRPC, *args], env=server.env, text=True, timeout=60)

    assert "refusing to listen" in ptyrpc("config", "check", server.config_file)
    with server.config_file.open("a") as config:
        config.write(ptyrpc("token", "new", "agent"))
    assert "refusing to listen" not in ptyrpc("config", "check", server.config_file)


def test_the_images_git_accepts_a_workspace_that_another_user_owns(shipped_server):
    config_file = DEPLOY / "kubernetes/base/config.toml"
    workspace = tomllib.loads(config_file.read_text())["server"]["project"]
    [set_up] = re.findall(
        r"^RUN (git config .*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE
    )
    server = shipped_server(config_file).start()
    # These stand in for the image's /etc/gitconfig, and for a directory that root owns.
    env = {"GIT_CONFIG_SYSTEM": str(server.root / "gitconfig")}
    foreign = env | {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    api = server.api()
    project = api.run(f"{need('git')} init -q; pwd", env=env).text.strip()

    assert "dubious ownership" in api.run("git status", env=foreign).text
    api.run(replace_once(set_up, workspace, project), env=env)
    assert api.run("git status", env=foreign).session.exit.code == 0


def test_the_build_context_is_what_the_dockerfile_copies():
    copies = re.findall(r"^COPY (?!--)(.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    sources = {source for copy in copies for source in copy.split()}
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in sources)
