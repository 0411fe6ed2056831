"""The command line where some packages are missing: an extra, or all that only a server needs."""

import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import distribution

import pytest

SERVER_MODULES = (
    "pyghostty re2 uvloop msgspec h11 prometheus_client tree_sitter tree_sitter_bash "
    "grpc_health grpc_reflection grpc_status"
)


def run_without(modules, cli, *args, setup=""):
    """Run the command line as if `modules` were not installed."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules.split()}))"
    command = [sys.executable, "-c", f"{hide}\n{setup}\nimport ptyrpc.__main__", *args]
    return subprocess.run(command, env=cli.env, capture_output=True, text=True, timeout=60)


def advice_in(cli, prefix, installer, marker, origin):
    """Return the advice for the mcp extra, in an environment as that installer leaves it."""
    metadata = prefix / "ptyrpc-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(distribution("ptyrpc").read_text("METADATA"))
    (metadata / "INSTALLER").write_text(f"{installer}\n")
    (metadata / "direct_url.json").write_text(json.dumps(origin))
    (prefix / marker).touch()
    setup = f"import sysconfig; sys.prefix = {str(prefix)!r}; sys.path.insert(0, sys.prefix)"
    done = run_without("mcp", cli, "mcp", setup=setup)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return shlex.split(done.stderr.partition("install it with: ")[2])


GIT = {"url": "ssh://git.example/p", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
WITH_UV_PIP = f"uv pip install --python {sys.executable} mcp<3,>=2"


@pytest.mark.parametrize(
    ("installer", "marker", "origin", "advice"),
    [
        ("pip", "pyvenv.cfg", GIT, f"{sys.executable} -m pip install mcp<3,>=2"),
        ("uv", "pipx_metadata.json", GIT, "pipx inject ptyrpc-x mcp<3,>=2"),
        ("uv", "pyvenv.cfg", GIT, WITH_UV_PIP),
        ("uv", "uv-receipt.toml", {"url": "file:///gone/ptyrpc.whl"}, WITH_UV_PIP),
        (
            "uv",
            "uv-receipt.toml",
            GIT,
            "uv tool install 'ptyrpc[mcp,viewer,console,tracing] @ git+ssh://git.example/p@abc'",
        ),
    ],
)
def test_the_advice_for_an_extra_suits_the_installer(
    cli, tmp_path, installer, marker, origin, advice
):
    assert advice_in(cli, tmp_path / "ptyrpc-x", installer, marker, origin) == shlex.split(advice)


def test_ps_needs_its_extra_only_on_a_terminal(api, cli):
    on_terminal = run_without("textual", cli, "ps", setup="import os; os.isatty = lambda _: True")
    assert (on_terminal.returncode, "install 'textual>=8'" in on_terminal.stderr) == (1, True)
    session_id = api.prompt("cat")
    assert session_id in run_without("textual", cli, "ps").stdout


def test_a_client_needs_none_of_the_servers_packages(cli):
    for args in (["run", "--timeout", "1m", "echo", "hello"], ["list"], ["ps"]):
        done = run_without(SERVER_MODULES, cli, *args)
        assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr
    done = run_without(SERVER_MODULES, cli, "policy", "check", "ls")
    assert done.returncode == 1
    assert re.fullmatch(r"ptyrpc: this needs the Python module \w+, which .*\n", done.stderr)
