"""The package installs and runs outside the checkout, with only the dependencies that it names."""

import re
import shutil
import subprocess
import sys
from importlib.metadata import PathDistribution

import pytest

from tests.harness import ROOT, need

# One worker runs both tests, so that the dependencies are installed once.
pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("package")]

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
USE_THE_SDK = """
import importlib.resources, sys
from ptyrpc.client import Client
assert importlib.resources.files("ptyrpc").joinpath("py.typed").is_file()
with Client(sys.argv[1]) as client:
    print(client.server_info().principal)
"""


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def copy_source(copy):
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def install(venv, *arguments):
    run(*PIP, "--python", venv / "bin/python", "install", "--no-compile", *arguments)


def installed_package(venv):
    (metadata,) = venv.glob("lib/*/site-packages/ptyrpc-*.dist-info")
    return PathDistribution(metadata)


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    """A new virtual environment, into which pip has installed the wheel and its dependencies."""
    root = tmp_path_factory.mktemp("wheel")
    source = copy_source(root / "source")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", root, source)
    shutil.rmtree(source)
    run(sys.executable, "-m", "venv", "--without-pip", venv := root / "venv")
    install(venv, *root.glob("*.whl"))
    return venv


@pytest.fixture
def from_git(from_wheel, tmp_path):
    """A copy of that environment, in which the package is replaced by one from a git URL.

    Installing the dependencies is the slow part. They need not be installed again, as long as this
    package names exactly the same ones as the wheel.
    """
    source = copy_source(tmp_path / "source")
    git = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in ("init --quiet", "add .", "commit --quiet --message source"):
        run(*git, *words.split(), cwd=source)
    venv = shutil.copytree(from_wheel, tmp_path / "venv", symlinks=True)
    install(venv, "--force-reinstall", "--no-deps", f"git+file://{source}")
    shutil.rmtree(source)
    assert "vcs_info" in installed_package(venv).read_text("direct_url.json")
    assert installed_package(venv).requires == installed_package(from_wheel).requires
    return venv


@pytest.mark.parametrize("fixture", ["from_wheel", "from_git"], ids=["wheel", "git URL"])
def test_it_installs_and_serves(fixture, request, tmp_path, make_server, monkeypatch):
    venv = request.getfixturevalue(fixture)
    # pip compiled nothing. Let the first program to import a module save its byte code.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    server = make_server()
    arguments = server.command()[3:]
    server.command = lambda: [venv / "bin/ptyrpc", *arguments]
    api = server.start().api()
    assert api.GetScreen(id=api.run("echo installed").session.id).lines[0] == "installed"
    assert run(venv / "bin/python", "-c", USE_THE_SDK, server.address, cwd=tmp_path) == "local\n"
    command = [venv / "bin/ptyrpc", "run", "--address", server.address, "--", "echo", "ran"]
    assert run(*command, cwd=tmp_path, stdin=subprocess.DEVNULL).strip() == "ran"


def test_no_pattern_has_a_possessive_quantifier_on_a_group():
    """Python matches those wrongly before 3.11.5, and Debian 12 has 3.11.2. Use `(?>(?:...)*)`."""
    possessive_group = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[0-9,]+\}+)\+")
    assert possessive_group.search("(?:a|bc)*+")
    sources = list(ROOT.glob("src/ptyrpc/**/*.py"))
    assert sources
    assert [path for path in sources if possessive_group.search(path.read_text())] == []
