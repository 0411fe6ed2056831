"""The profiles that the manual gives do what it says, in the tier that it gives them for."""

import json
import subprocess
import sys

import pytest

from ptyrpc.sandbox.built_in import BUILT_IN
from tests.harness import PTYRPC, ROOT, refused
from tests.profiles.support import GIT_ENV, git, output_of, repository, writable, write_files
from tests.sandbox.machines import ALLOW_ALL, Machine
from tests.test_docs import blocks


@pytest.fixture
def serve_example(serve_on):
    def start(page, machine):
        (example,) = blocks(page, "toml")
        return serve_on(machine, example + ALLOW_ALL)

    return start


def test_it_lists_what_the_built_in_profiles_hide_and_protect():
    manual, workspace = (ROOT / "docs/sandbox.md").read_text(), BUILT_IN["workspace"]
    names = (path.partition("/")[2] for path in (*workspace.hide, *workspace.protect))
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_its_own_profiles(serve_example):
    server = serve_example("docs/sandbox.md", Machine(root=False))
    write_files(server.home, {"out/old": "", "notes": "notes\n"})
    write_files(server.project, {".env": "secret\n", ".git/HEAD": ""})
    server.own(server.root)
    api, out = server.api(), server.home / "out/new"
    paths, script = [out, ".git/HEAD", "file"], "cat .env ~/notes 2> /dev/null; true"
    assert writable(api, paths) == [str(out), ".git/HEAD", "file"]
    assert output_of(api, script) == "notes\n"
    assert writable(api, paths, sandbox="tenant") == ["file"]
    assert output_of(api, script, sandbox="tenant") == "secret\n"


def test_its_profile_for_a_container(serve_example):
    server = serve_example("docs/deployment.md", Machine(namespaces=False))
    api = server.api()
    repository(server.project)
    with refused("SANDBOX_UNAVAILABLE", "workspace", "`protect`", "`network`", "user namespaces"):
        api.spawn("true", sandbox="workspace")
    assert writable(api, ["file"], sandbox="read-only") == []

    pool = (
        "import multiprocessing; print(multiprocessing.get_context('fork').Pool(1).map(abs, [-1]))"
    )
    script = f'echo 1 > file && git add . && git commit -qm second && {sys.executable} -c "{pool}"'
    result = api.run(script, env=GIT_ENV)
    assert result.text == "[1]\n"
    assert set(result.session.sandbox_gaps) - {"signals"} == {"protect", "network"}
    assert git(server.project, "log", "--format=%s").split() == ["second", "first"]

    check = [*server.prefix, *PTYRPC, "sandbox", "check", "--config", server.config_file, "--json"]
    report = json.loads(subprocess.check_output(check, cwd=server.project, env=server.env))
    tolerated = [row["name"] for row in report["guarantees"] if row["status"] == "tolerated"]
    assert (report["tier"], tolerated) == ("landlock", result.session.sandbox_gaps)
