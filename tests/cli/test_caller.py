"""What a front end sends of its caller's environment and project, and which way it connects."""

import os
import socket
import subprocess

import pytest

from ptyrpc import limits
from ptyrpc.client import AsyncClient, Client, Until
from ptyrpc.client.caller import Caller, Inherit
from ptyrpc.client.environment import select_variables
from ptyrpc.client.settings import is_local
from ptyrpc.features import FEATURES
from tests.harness import need

LOCAL, REMOTE = "unix:/run/sock", "example.invalid:7777"
NEEDED = {
    "PATH": "/project/.venv/bin:/bin",
    "LC_TIME": "C",
    "SSH_AUTH_SOCK": "/run/agent",
    "https_proxy": "http://me:password@proxy.invalid",
    "NODE_EXTRA_CA_CERTS": "/ca.pem",
    "npm_config_cafile": "/ca.pem",
    "PIP_INDEX_URL": "https://index.invalid/simple",
    "CARGO_HOME": "/cargo",
    "CONDA_PREFIX": "/conda",
    "GOFLAGS": "-mod=mod",
    "JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStorePassword=changeit",
}
SECRETS = {
    **dict.fromkeys(("API_KEY", "GOOGLE_API_KEY", "NODE_AUTH_TOKEN", "PYTHON_DB"), "s"),
    **dict.fromkeys(("npm_config__auth", "npm_config_//registry.invalid/:_authToken"), "s"),
    **dict.fromkeys(("CARGO_REGISTRIES_X_TOKEN", "UV_PUBLISH_PASSWORD", "NPM_CONFIG_OTP"), "s"),
    "PIP_EXTRA_INDEX_URL": "https://a.invalid/ https://me:s@b.invalid/",
    "CONDA_CHANNELS": "https://conda.invalid/t/s/channel",
    "GOPROXY": "https://s@go.invalid",
    "MAVEN_OPTS": "-Drepo.password=s",
}


def test_toolchain_variables_are_chosen_and_secrets_only_on_request():
    environment = NEEDED | SECRETS | {"PTYRPC_TOKEN": "s", "TERM": "dumb"}
    assert select_variables(environment, everything=False) == (NEEDED, [])
    assert select_variables(environment, everything=True) == (NEEDED | SECRETS, [])


def test_what_is_sent_depends_on_the_address_and_the_servers_features():
    def sent(address, inherit, features=FEATURES):
        return set(Caller(address, inherit).spawn_arguments(features)) - {"workdir"}

    assert sent(LOCAL, Inherit.DEFAULT) == {"inherited_env", "project"}
    assert sent(LOCAL, Inherit.NONE) == {"project"}
    assert sent(LOCAL, Inherit.ALL, features=[]) == set()
    assert sent(REMOTE, Inherit.DEFAULT) == set()
    assert sent(REMOTE, Inherit.ALL) == {"inherited_env"}
    assert Caller(REMOTE, directory="app").spawn_arguments([], "src") == {"workdir": "app/src"}


@pytest.mark.parametrize("size", [1, 100_000], ids=["many", "large"])
def test_an_environment_that_cannot_all_be_sent_does_not_break_a_spawn(server, api, size):
    environment = {f"V{n}": "x" * size for n in range(limits.INHERITED_VARIABLES + 1)}
    environment |= {"BAD": os.fsdecode(b"\xff"), "PATH": os.fsdecode(b"/\xff:/usr/bin:/bin")}
    variables, unsendable = select_variables(environment, everything=True)
    assert {"BAD", "V1024"} <= set(unsendable)
    with Client(server.address, owner=api.owner) as client:
        started = client.spawn("printenv", "PATH", inherited_env=variables, wait=Until())
    assert started.result.text == "/usr/bin:/bin\n"


def test_the_project_is_what_git_calls_the_top_level(tmp_path):
    def git(*args, cwd=tmp_path / "main"):
        settings = ["user.name=a", "user.email=a@a.invalid", "protocol.file.allow=always"]
        options = [word for setting in settings for word in ("-c", setting)]
        return subprocess.check_output([need("git"), *options, *args], cwd=cwd, text=True).strip()

    def project(directory):
        return Caller(LOCAL, directory=str(directory)).spawn_arguments(FEATURES, "/")["project"]

    git("init", "-q", "main", cwd=tmp_path)
    git("commit", "-qm", "first", "--allow-empty")
    git("worktree", "add", "-q", "../linked")
    git("submodule", "-q", "add", str(tmp_path / "main"), "module")
    (tmp_path / "link").symlink_to("main")
    for name in ("main", "linked", "main/module", "link"):
        (inside := tmp_path / name / "src").mkdir(exist_ok=True)
        assert project(inside) == git("rev-parse", "--show-toplevel", cwd=inside)
    (tmp_path / ".git").mkdir()  # An empty one is no repository.
    (plain := tmp_path / "plain").mkdir()
    assert project(plain) == str(plain)


@pytest.fixture
def proxy(monkeypatch):
    """A listener that the proxy variables name. It answers nothing."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("grpc_proxy", "no_grpc_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{listener.getsockname()[1]}")
        listener.settimeout(30)
        yield listener


async def test_case_38_a_server_on_loopback_is_called_directly(serve, make_cli, proxy):
    server = serve(listen="127.0.0.1:0", args=["--insecure"])
    with Client(server.address, retry_for=0) as client:
        assert client.list() == []
    async with AsyncClient(server.address.replace("127.0.0.1", "localhost")) as client:
        assert await client.list() == []
    cli = make_cli(PTYRPC_ADDRESS=server.address, LC_TIME="C")
    assert cli("run", "sh", "-c", "echo $PWD ${LC_TIME-unset}")[0] == f"{server.project} unset\n"
    proxy.setblocking(False)
    with pytest.raises(BlockingIOError):
        proxy.accept()


def test_a_remote_address_goes_to_the_proxy(proxy, make_cli):
    make_cli().start("list", "--address", REMOTE)
    with proxy.accept()[0] as connection:
        assert connection.recv(100).startswith(f"CONNECT {REMOTE} ".encode())


def test_every_spelling_of_loopback_is_local():
    hosts = "127.9.9.9 127.1 LocalHost. app.localhost [::1] [::ffff:127.0.0.1] 0.0.0.0"
    for host in hosts.split():
        assert all(is_local(f"{scheme}{host}:1") for scheme in ("", "dns:", "dns:///")), host
    hosts = "10.0.0.1 128.1 localhost.invalid notlocalhost 127.0.0.1.invalid [2001:db8::1]"
    assert not [host for host in hosts.split() if is_local(f"{host}:1")]
