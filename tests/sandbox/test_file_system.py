"""How the file system looks from a sandbox, also while programs outside change it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from ptyrpc.linux.syscalls import number_of
from ptyrpc.v1.session_pb2 import MODE_PIPES
from tests.harness import eventually, need, refused
from tests.sandbox.machines import ALLOW_ALL, Machine, profile
from tests.sandbox.targets import make_files

TIERS = pytest.mark.parametrize("machine", [Machine(), Machine(namespaces=False)], ids=str)


def succeeds(api, shell, command):
    typed = api.type(shell, f"({command}) >/dev/null 2>&1; echo status=$?\n", pattern=r"status=\d+")
    return "status=0" in typed.text


def test_the_temporary_directory_is_private_and_goes_with_the_session(either):
    script = """cd "$TMPDIR"; echo secret >own; mkdir -p shut/in; chmod 0 shut/in shut
        mkdir -p $(yes deep | head -1100 | tr '\\n' /); echo "$PWD/own made"; read line"""
    first = either.api.sh(script, sandbox="work")
    path = Path(either.api.expect(first, "made").text.split()[0])
    assert either.run(f'cat {path} 2>/dev/null || ls -A "$TMPDIR" | grep own || true') == ""
    either.api.Write(id=first, text="\n")
    either.api.finish(first)
    assert not path.exists()
    assert not (either.server.state_dir / "sessions" / first / "tmp").exists()


def test_a_project_under_tmp_keeps_its_neighbours_and_the_rest_of_tmp_is_new(strong):
    assert strong.project.is_relative_to("/tmp")
    make_files(strong.server.root, "neighbour")
    with tempfile.NamedTemporaryFile(dir="/tmp") as other:
        script = f"cat ../neighbour; ! test -e {other.name}; echo own >{other.name}; touch made"
        assert strong.run(script) == "the content of neighbour\n"
        assert other.read() == b""
    assert (strong.project / "made").exists()


def test_the_workdir_is_entered_through_the_sandboxs_mounts(strong):
    make_files(strong.project, ".vscode/tasks.json")
    script = "for f in tasks.json /proc/self/cwd/tasks.json; do true >>$f && echo $f; done 2>&-; :"
    assert strong.run(script, workdir=".vscode") == ""


def test_a_hidden_workdir_is_refused(either):
    make_files(either.server.home, ".gnupg/key")
    with refused("BAD_WORKDIR", ".gnupg", "hidden"):
        either.api.spawn("cat", "key", workdir=str(either.server.home / ".gnupg"), sandbox="work")


def test_the_command_is_looked_up_inside_the_sandbox(either):
    hidden, shown = either.server.home / ".aws", either.project / "bin"
    for directory in (hidden, shown):
        directory.mkdir(exist_ok=True)
        (directory / "tool").write_text(f"#!/bin/sh\necho {directory.name}\n")
        (directory / "tool").chmod(0o755)
    api, env = either.api, {"PATH": f"{hidden}:{shown}"}
    assert api.finish(api.spawn("tool", env=env)).text == ".aws\n"
    assert api.finish(api.spawn("tool", env=env, sandbox="work")).text == "bin\n"
    with refused("COMMAND_NOT_FOUND"):
        api.spawn(str(hidden / "tool"), sandbox="work")
    (shown / "tool").write_text("no interpreter line")
    with refused("CANNOT_EXECUTE", "#!"):
        api.spawn("bin/tool", sandbox="work")


@pytest.mark.parametrize("fields", [{}, {"mode": MODE_PIPES}, {"shell": True}], ids=str)
def test_a_command_that_cannot_be_executed_leaves_no_session(either, fields):
    """A shell named zsh is typed a first line, which must not count as a sign that it ran."""
    (command := either.project / "zsh").write_text("no interpreter line")
    command.chmod(0o755)
    before = either.api.ids()
    with refused("CANNOT_EXECUTE", "#!"):
        either.api.spawn(str(command), sandbox="work", **fields)
    assert either.api.ids() == before


def test_a_command_has_only_its_standard_descriptors(either):
    assert either.run("ls /proc/$$/fd").split() == ["0", "1", "2"]


def test_no_device_but_the_harmless_ones_can_be_opened_or_changed(either):
    """Each call would change nothing if it succeeded."""
    program = """
        import os
        attempts = (
            lambda: os.open("/dev/kmsg", os.O_PATH) and os.open("/dev/kmsg", os.O_RDONLY),
            lambda: os.chmod("/dev/null", os.stat("/dev/null").st_mode),
            lambda: os.fchmod(0, os.fstat(0).st_mode),
            lambda: os.open("/dev/urandom", os.O_RDWR),
        )
        for attempt in attempts:
            try:
                attempt()
                print("works")
            except OSError:
                print("stopped")
    """
    assert either.python(program, mode=MODE_PIPES).split() == ["stopped"] * 3 + ["works"]


def test_git_config_stays_protected_after_git_has_replaced_it_outside(strong):
    git = [need("git"), "-C", strong.project]
    subprocess.run([*git, "init", "-q"], check=True)
    shell = strong.shell()
    for name in ("first", "second"):
        subprocess.run([*git, "config", "user.name", name], check=True)
        eventually(lambda: not succeeds(strong.api, shell, "true >>.git/config"))
        assert succeeds(strong.api, shell, f"git config user.name | grep {name}")
        assert not succeeds(strong.api, shell, "git config core.pager evil")


def test_a_protected_directory_stays_protected_after_it_was_made_anew_outside(strong):
    make_files(strong.project, ".vscode/tasks.json", ".idea/a")
    shell = strong.shell()
    shutil.rmtree(strong.project / ".vscode")
    (strong.project / ".idea").rename(strong.project / "moved")
    make_files(strong.project, ".vscode/", ".idea/")
    eventually(lambda: not succeeds(strong.api, shell, "touch .vscode/a || touch .idea/a"))


def test_a_secret_that_is_replaced_or_appears_later_is_hidden(either):
    home = either.server.home
    make_files(home, ".pgpass", "plain")
    shell = either.shell()
    make_files(home, "new", ".kube/config", ".cargo/credentials.toml")
    (home / "new").rename(home / ".pgpass")
    for name in (".pgpass", ".kube/config", ".cargo/credentials.toml"):
        eventually(lambda name=name: not succeeds(either.api, shell, f"cat ~/{name}"))
    assert succeeds(either.api, shell, "cat ~/plain")


def test_a_session_whose_mount_cannot_be_restored_is_killed(serve_on, tmp_path):
    server = serve_on(env={"BROKEN_CALLS": str(tmp_path)})
    make_files(server.project, ".envrc", "new")
    api = server.api()
    session_id = api.prompt("cat", sandbox="workspace")
    (tmp_path / str(number_of("setns"))).touch()
    (server.project / "new").rename(server.project / ".envrc")
    assert api.finish(session_id).session.exit.signal == "SIGKILL"


@TIERS
def test_the_innermost_path_decides(serve_on, machine):
    paths = {"hide": ["~"], "write": ["~/a/out", "~/log", "~/absent"]}
    server = serve_on(machine, ALLOW_ALL + profile("nested", **paths))
    make_files(server.home, "secret", "a/secret", "a/out/", "log")
    api = server.api()
    shell = api.prompt("sh", sandbox="nested")
    assert succeeds(api, shell, "touch ~/a/out/new && ls ~/a/out && echo more >>~/log")
    for command in (
        "ls ~",
        "ls ~/a",
        "cat ~/secret",
        "cat ~/a/secret",
        "mkdir ~/absent",
        "touch x",
    ):
        assert not succeeds(api, shell, command), command


def test_what_is_hidden_in_the_project_cannot_be_uncovered(serve_on):
    config = ALLOW_ALL + profile("p", write=["{project}"], hide=["{project}/a/.env", "{project}/k"])
    server = serve_on(config=config)
    make_files(server.project, "a/.env", "k/key")
    api = server.api()
    shell = api.prompt("sh", sandbox="p")
    for command in ("cat a/.env", "mv a b", "rm a/.env", "chmod 755 k", "touch k/x", "mv k j"):
        assert not succeeds(api, shell, command), command
    assert succeeds(api, shell, "touch a/other")

    weak = serve_on(Machine(namespaces=False), config)
    with refused("SANDBOX_UNAVAILABLE", "`files`", "a/.env", "unshare"):
        weak.api().spawn("true", sandbox="p")


@TIERS
def test_a_profile_may_write_everywhere_but_the_servers_files(serve_on, machine):
    """The attempts stay within directories that the test made."""
    server = serve_on(machine, ALLOW_ALL + profile("all", write=["/"], tolerate=["protect"]))
    if not machine.namespaces:
        with refused("SANDBOX_UNAVAILABLE", "`server`"):
            server.api().spawn("true", sandbox="all")
        return
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:
        script = (
            f"touch {outside}/made made; cat ../config.toml; mv {server.root} {server.root}.moved"
        )
        server.api().run(script, sandbox="all")
        assert os.listdir(outside) == os.listdir(server.project) == ["made"]


def test_shutting_a_directory_does_not_unprotect_it_for_the_next_session(serve_on):
    server = serve_on(Machine(root=False))
    make_files(server.project, ".git/HEAD", ".git/config", ".git/hooks/")
    server.own(server.project)
    api = server.api()
    assert api.run("chmod 0 .git", sandbox="workspace").session.exit.code == 0
    with refused("SANDBOX_UNAVAILABLE", ".git", "chmod u+x"):
        api.sh("chmod 755 .git; touch .git/hooks/pre-commit", sandbox="workspace")
    (server.project / ".git").chmod(0o755)


def test_a_link_that_a_command_could_redirect_does_not_widen_the_sandbox(serve_on):
    server = serve_on(config=ALLOW_ALL + profile("p", write=["{project}", "~/out"]))
    make_files(server.home, "private/")
    (server.home / "out").symlink_to(server.project / "out")
    (server.project / "out").symlink_to(server.home / "private")
    with refused("SANDBOX_UNAVAILABLE", "symbolic link", server.project / "out"):
        server.api().spawn("true", sandbox="p")


def test_a_path_variable_of_any_shape_is_harmless(strong):
    (strong.project / "loop").symlink_to("loop/loop")
    odd = ["/tmp" + "/" * 3000, "/tmp" + "/a" * 2000, "/run/..", f"{strong.project}/loop", "/tmp/"]
    env = {"PATH": ":".join([*odd, os.defpath]), "XDG_RUNTIME_DIR": "/"}
    assert strong.run("touch /tmp/a; echo $TMPDIR", env=env) == "/tmp\n"
