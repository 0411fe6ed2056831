"""One local server, which a careless program in project A has started, serves project B too."""

import os
import shutil
import signal
import subprocess
import sys
import venv
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from ptyrpc.cli.local_server import listener_on
from ptyrpc.cli.server_start import server_environment
from ptyrpc.client import Client, Until
from ptyrpc.linux.other_process import ProcessHandle
from tests.cli.conftest import Cli, user_variables
from tests.harness import PTYRPC, Server, children_of, eventually, need

pytestmark = pytest.mark.xdist_group("cli-daemon")

ALLOW_SPAWN = '[permissions]\nrules = [{ action = "spawn", resource = "*", effect = "allow" }]'
# Everything that this sets is kept across exec, and so reaches `ptyrpc`.
CARELESS_HOST = """
import os, resource, signal, sys
from ptyrpc.linux.prctl import become_subreaper
become_subreaper()
os.set_inheritable(os.open("held-open", os.O_CREAT), True)
signal.signal(signal.SIGQUIT, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for kind, soft in (resource.RLIMIT_NOFILE, 200), (resource.RLIMIT_FSIZE, 10**7):
    resource.setrlimit(kind, (soft, resource.getrlimit(kind)[1]))
os.execv(sys.argv[1], sys.argv[1:])
"""


def activated_project(directory):
    """Make a project with a virtualenv, and return the variables that activating it sets."""
    venv.create(environment := directory / ".venv", symlinks=True)
    return {"VIRTUAL_ENV": str(environment), "PATH": f"{environment}/bin:{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def local():
    with ExitStack() as stack:
        machine = Server()
        stack.callback(machine.close)
        cli = Cli(stack, **user_variables(machine))
        stack.callback(cli, "stop")
        (config := machine.root / "XDG_CONFIG_HOME/ptyrpc").mkdir(parents=True)
        (config / "config.toml").write_text(ALLOW_SPAWN)
        a, b = machine.root / "a", machine.root / "b"
        extra = {"API_KEY": "hunter2", "https_proxy": "http://me:hunter2@127.0.0.1:1"}
        in_a = activated_project(a)
        (tools := machine.home / ".local/bin").mkdir(parents=True)
        (tools / "my-tool").symlink_to(need("true"))
        in_a["PATH"] = f"{a}/bin:{in_a['PATH']}:{tools}"
        starter = subprocess.Popen(
            [sys.executable, "-c", CARELESS_HOST, *PTYRPC, "watch", "--notices"],
            env=cli.env | in_a | extra,
            cwd=a,
            stderr=subprocess.PIPE,
        )
        stack.enter_context(starter)
        stack.callback(starter.kill)
        assert b"started a server" in starter.stderr.readline()
        socket = machine.root / "XDG_RUNTIME_DIR/ptyrpc/ptyrpc.sock"
        yield SimpleNamespace(
            cli=cli, machine=machine, starter=starter, socket=socket, a=a, b=b,
            in_b={"cwd": b, "env": activated_project(b)},
        )  # fmt: skip


def server_of(local):
    return ProcessHandle(listener_on(local.socket).pid)


def test_case_33_the_server_keeps_nothing_of_its_starter(local):
    server = server_of(local)
    assert children_of({local.starter.pid}) == set()
    assert os.getsid(server.pid) != os.getsid(local.starter.pid)
    for pid in (server.pid, *children_of({server.pid})):
        process = ProcessHandle(pid)
        held = [process.current_directory(), *process.open_files().values()]
        assert not [path for path in held if path.is_relative_to(local.a)]
        assert not [
            v for v in process.environment().values() if "hunter2" in v or f"{local.a}/" in v
        ]
    assert server.open_files()[1].name == "server.log"
    lines = Path(f"/proc/{server.pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    assert not int(status["SigBlk"], 16) & 1 << signal.SIGTERM - 1
    assert not int(status["SigIgn"], 16) & 1 << signal.SIGQUIT - 1

    # A caller that names no project still starts in the starter's directory.
    with Client(f"unix:{local.socket}") as client:
        script = 'pwd; ulimit -n; test "$(ulimit -f)" = "$(ulimit -Hf)" && echo raised'
        script += "; my-tool && echo found; echo $PATH"
        *facts, path = client.spawn("sh", "-c", script, wait=Until()).result.text.splitlines()
    assert facts == [str(local.a), "1024", "raised", "found"]
    assert str(local.a) not in path


def test_the_servers_path_loses_only_what_belongs_to_one_project(tmp_path):
    for folder in ("conda/conda-meta", "conda/condabin", "conda/envs/x/conda-meta", "app/src"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "app/.git").touch()
    shared = [f"{tmp_path}/conda/bin", f"{tmp_path}/.cargo/bin", "/usr/bin"]
    own = [f"{tmp_path}/conda/envs/x/bin", f"{tmp_path}/lib/node_modules/.bin", ".", ""]
    starter = {"HOME": str(tmp_path), "PATH": ":".join([*own, f"{tmp_path}/app/bin", *shared])}

    def path_from(directory):
        return server_environment(starter, str(directory))["PATH"].split(":")

    assert path_from(tmp_path / "app/src") == shared
    for directory in (tmp_path, "/", "/usr", tmp_path / "gone"):
        assert path_from(directory) == [f"{tmp_path}/app/bin", *shared]


def test_cases_30_and_32_a_second_project_runs_its_own_python_in_its_own_directory(local):
    script = "import os, sys; print(sys.prefix, os.getcwd())"
    printed = local.cli("run", "python", "-c", script, **local.in_b)
    assert printed == (f"{local.b}/.venv {local.b}\n", "")


def test_case_31_a_command_reaches_the_callers_ssh_agent_and_has_a_user(local):
    socket, key = local.machine.root / "agent", local.machine.root / "key"
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-C", "mine", "-f", key])
    with subprocess.Popen([need("ssh-agent"), "-Da", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            env = {"SSH_AUTH_SOCK": str(socket)}
            script = f"ssh-add -q {key} && ssh-add -l && test $USER = $(id -un)"
            assert " mine (ED25519)" in local.cli("run", "bash", "-uc", script, env=env)[0]
        finally:
            agent.terminate()


def test_case_35_a_command_waits_for_a_server_that_has_lost_its_socket(local):
    server, log = server_of(local), local.machine.root / "XDG_STATE_HOME/ptyrpc/server.log"
    # The server is held still, so that the command is certain to arrive while there is no socket.
    server.send(signal.SIGSTOP)
    try:
        shutil.rmtree(local.machine.root / "XDG_RUNTIME_DIR")
        sockets = Path("/proc/net/unix")
        [beacon] = [
            line.split()[-1]
            for line in sockets.read_text(errors="replace").splitlines()
            if "@ptyrpc-beacon" in line
            and Path(f"socket:[{line.split()[6]}]") in server.open_files().values()
        ]
        command = local.cli.start("run", "echo", "back")
        eventually(lambda: sockets.read_text(errors="replace").count(beacon) > 1, timeout=60)
    finally:
        server.send(signal.SIGCONT)
    assert command.communicate(timeout=90) == (b"back\n", b"")
    assert server_of(local).pid == server.pid
    assert "another server" not in log.read_text()
    modes = [path.stat().st_mode & 0o777 for path in (local.socket, *local.socket.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]


def test_the_server_is_found_while_its_runtime_directory_cannot_be_made(local):
    server, runtime = server_of(local), local.machine.root / "XDG_RUNTIME_DIR"
    server.send(signal.SIGSTOP)
    try:
        shutil.rmtree(runtime)
        runtime.touch()
    finally:
        server.send(signal.SIGCONT)
    assert local.cli("run", "echo", "found") == ("found\n", "")
    runtime.unlink()
    assert eventually(lambda: listener_on(local.socket)).pid == server.pid


def test_case_39_stop_needs_no_pidfd_and_a_later_command_starts_a_server(local):
    without_pidfd = (
        "import os, signal; vars(os).pop('pidfd_open', 0); vars(signal).pop('pidfd_send_signal', 0)"
        "\nfrom ptyrpc.cli.main import main; main()"
    )
    server = server_of(local)
    subprocess.run([sys.executable, "-c", without_pidfd, "stop"], env=local.cli.env, check=True)
    assert server.wait(0)
    assert not list(local.machine.root.glob("XDG_*/ptyrpc/*.sock"))
    # The starter's directory has been removed, which must not keep a server from starting.
    (gone := local.machine.root / "gone").mkdir()
    script = ["sh", "-c", 'rmdir "$PWD" && exec "$@"', "sh", *PTYRPC, "list"]
    started = subprocess.run(script, env=local.cli.env, cwd=gone, capture_output=True)
    assert (started.returncode, b"started a server" in started.stderr) == (0, True), started
