"""The programs that developers run every day work under `workspace`."""

import os
import sys

import pytest

from ptyrpc.v1 import wait_pb2
from tests.harness import SHELL, is_alive, need, seconds
from tests.profiles.indexes import package_index
from tests.profiles.support import GIT_ENV, git, output_of, repository, write_files


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with package_index(tmp_path_factory.mktemp("index")) as address:
        yield address


def connections(server, owner):
    entries = (e for e in server.audit() if e["action"] == "network" and e["owner"] == owner)
    return {(*entry["resources"], entry["decision"]) for entry in entries}


def test_git_commits_and_no_placeholder_is_left(agent, project):
    repository(project)
    script = """set -e; git checkout -qb topic; echo 1 > file; git add .; git commit -qm second
        echo 2 > file; git stash -q; git rebase -qf HEAD~; git tag v1; git gc -q
        git status --short; ls -A"""
    assert output_of(agent, script, env=GIT_ENV).split() == [".git", "file"]
    assert git(project, "log", "--format=%s").split() == ["second", "first"]
    assert sorted(os.listdir(project)) == [".git", "file"]


def test_git_commits_in_a_worktree(agent, tmp_path):
    main, linked = repository(tmp_path / "main"), tmp_path / "linked"
    git(main, "worktree", "add", "-q", "-b", "topic", linked)
    script = "echo 1 > file && git add . && git commit -qm second && git pack-refs --all"
    assert output_of(agent, script, env=GIT_ENV, project=str(linked)) == ""
    assert git(main, "log", "--format=%s", "topic").split() == ["second", "first"]


@pytest.mark.parametrize("project_is", ["the parent", "the submodule"])
def test_git_commits_in_a_submodule(agent, project, tmp_path, project_is):
    git(repository(project), "submodule", "add", "-q", repository(tmp_path / "library"), "deps/lib")
    inner = project / "deps/lib"
    where = {
        "project": str(project if project_is == "the parent" else inner),
        "workdir": str(inner),
    }
    output_of(agent, "echo 1 > file && git add . && git commit -qm second", env=GIT_ENV, **where)
    assert git(inner, "log", "--format=%s").split() == ["second", "first"]


def test_pip_installs_into_a_virtualenv_through_the_proxy(workspace_server, agent, index):
    script = f"""set -e; "$PYTHON" -m venv .venv; . .venv/bin/activate
        pip install -q --disable-pip-version-check --index-url http://{index}/simple greeting
        python -c 'import greeting; print(greeting.TEXT)'"""
    env = {"PYTHON": sys.executable, "PIP_CONFIG_FILE": os.devnull}
    assert output_of(agent, script, env=env) == "hello from pip\n"
    assert connections(workspace_server, agent.owner) == {(index, "allow")}


def test_npm_installs_through_the_proxy(workspace_server, agent, project, index):
    write_files(project, {"package.json": "{}"})
    script = f"""set -e; {need("npm")} install --silent --no-audit --no-update-notifier \
        --no-progress --registry http://{index}/npm/ greeting
        {need("node")} -p 'require("greeting")'; ls "$npm_config_cache" """
    text = output_of(agent, script, inherited_env={"NPM_CONFIG_CACHE": "/usr/npm-cache"})
    assert "hello from npm\n" in text
    assert "_cacache" in text
    assert connections(workspace_server, agent.owner) == {(index, "allow")}


def test_gcc(agent, project):
    write_files(project, {"main.c": '#include <stdio.h>\nint main() { puts("from C"); }'})
    assert output_of(agent, f"{need('gcc')} main.c -o main && ./main") == "from C\n"


def test_go_build(agent, project):
    main = 'package main\nfunc main() { println("from Go") }'
    write_files(project, {"go.mod": "module example\ngo 1.18\n", "main.go": main})
    script = f"{need('go')} build -o main . && ./main"
    assert output_of(agent, script, inherited_env={"GOCACHE": "/usr/go-cache"}) == "from Go\n"


PYTHON_PROGRAM = """
import asyncio, multiprocessing
from multiprocessing import shared_memory

async def talk():
    server = await asyncio.start_server(lambda _, peer: peer.write(b"socket\\n"), "127.0.0.1", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
    child = await asyncio.create_subprocess_exec("echo", "child", stdout=asyncio.subprocess.PIPE)
    print((await reader.readline() + (await child.communicate())[0]).decode().split())

if __name__ == "__main__":
    asyncio.run(talk())
    for method in ("fork", "forkserver", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(method, pool.map(abs, [-1, -2]))
    with multiprocessing.Manager() as manager:
        print(manager.list([3]))
    shared_memory.SharedMemory(create=True, size=16).unlink()
"""


def test_asyncio_and_multiprocessing(agent, project):
    write_files(project, {"program.py": PYTHON_PROGRAM})
    assert output_of(agent, f"{sys.executable} program.py").splitlines() == [
        "['socket', 'child']",
        "fork [1, 2]",
        "forkserver [1, 2]",
        "spawn [1, 2]",
        "[3]",
    ]


def test_vim(agent, project):
    session = agent.prompt(need("vim"), "--clean", "notes.txt")
    agent.type(session, "ihello", keys=["Escape"])
    agent.Write(id=session, text=":wq\r")
    assert agent.finish(session).session.exit.code == 0
    assert (project / "notes.txt").read_text() == "hello\n"
    assert os.listdir(project) == ["notes.txt"]


def test_job_control(agent):
    session = agent.prompt(*SHELL)
    agent.type(session, "sh -c 'echo $((6 * 7)); exec cat'\r", pattern="^42")
    assert "Stopped" in agent.type(session, keys=["C-z"], pattern="Stopped").text
    agent.type(session, "fg\r", pattern="exec cat")
    agent.wait(session, input_wanted=True)
    agent.type(session, keys=["C-c"])
    assert "status 130" in agent.type(session, "echo status $?\r", pattern=r"status \d+").text


def test_a_prompt_is_told_from_work(agent, project):
    os.mkfifo(project / "work")
    session = agent.sh("echo working; cat work; printf 'name? '; read name; echo hi $name")
    agent.expect(session, "working")
    busy = agent.wait(session, input_wanted=True, timeout=seconds(0.3))
    assert busy.reason == wait_pb2.REASON_WAIT_EXPIRED
    (project / "work").write_text("")
    assert agent.wait(session, input_wanted=True).reason == wait_pb2.REASON_INPUT_WANTED
    assert "hi Ada" in agent.type(session, "Ada\r", pattern="hi").text


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_run_in_a_confined_shell(workspace_server, agent, project, shell):
    session = agent.spawn(need(shell), shell=True)
    assert agent.Run(id=session, script="mkdir out && cd out").result.command.exit_code == 0
    result = agent.Run(id=session, script="cat > file <<EOF\ntext\nEOF\ncat file").result
    assert (result.text, result.command.workdir) == ("text\n", str(project / "out"))
    outside = workspace_server.home / "outside"
    assert agent.Run(id=session, script=f"touch {outside}").result.command.exit_code == 1
    assert not outside.exists()


def test_kill_ends_the_whole_tree(agent):
    script = "(setsid sh -c 'trap \"\" HUP; echo pid $$; exec sleep 600' &); exec sleep 600"
    session = agent.sh(script)
    pid = int(agent.expect(session, r"pid \d+").text.split()[1])
    assert is_alive(pid)
    assert agent.Kill(id=session).session.exit.signal == "SIGTERM"
    assert not is_alive(pid)
