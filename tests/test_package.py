"""The package installs and runs outside the checkout, with only the dependencies that it names."""

import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT, need

USE_THE_SDK = """
import importlib.resources, sys
from ptyrpc.client import Client
assert importlib.resources.files("ptyrpc").joinpath("py.typed").is_file()
with Client(sys.argv[1]) as client:
    print(client.server_info().principal)
"""


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_it_installs_and_serves(source, tmp_path, make_server):
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, copy)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ("init --quiet", "add .", "commit --quiet --message source"):
            run(*git, *words.split(), cwd=copy)
        requirement = f"git+file://{copy}"
    run(sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv")
    run(*pip, "--python", venv / "bin/python", "install", "--no-compile", requirement)
    shutil.rmtree(copy)

    server = make_server()
    arguments = server.command()[3:]
    server.command = lambda: [venv / "bin/ptyrpc", *arguments]
    api = server.start().api()
    assert api.GetScreen(id=api.run("echo installed").session.id).lines[0] == "installed"
    assert run(venv / "bin/python", "-c", USE_THE_SDK, server.address, cwd=tmp_path) == "local\n"
    command = [venv / "bin/ptyrpc", "run", "--address", server.address, "--", "echo", "ran"]
    assert run(*command, cwd=tmp_path, stdin=subprocess.DEVNULL).strip() == "ran"
