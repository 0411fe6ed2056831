"""One server keeps the projects of its local user apart, and nobody else can choose a project."""

import os
import shutil
import subprocess

import pytest

from tests.access.configs import ALWAYS, asks, permissions, principal, reload, spawning
from tests.harness import need, refused

FROM_CALLER = "[server]\nproject_from_caller = true\n"


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([need("git"), "-C", folder, *identity, *words], check=True, capture_output=True)


def make_repository(folder, message):
    (folder / "src").mkdir(parents=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", message)
    return str(folder.resolve())


@pytest.fixture
def a(tmp_path):
    return make_repository(tmp_path / "a", "a")


@pytest.fixture
def b(tmp_path):
    """A project that is no repository, and whose path starts with that of `a`."""
    (tmp_path / "ab").mkdir()
    return str((tmp_path / "ab").resolve())


def approve_always(api, call):
    (ask,) = asks(api)
    approval = api.AnswerAsk(id=ask.id, decision=ALWAYS).approval
    call.result()
    return approval


def asked_about(api, call):
    """Return the action and resources that a call is held for, and cancel it."""
    (ask,) = asks(api)
    call.cancel()
    asks(api, 0)
    return ask.action, *ask.resources


def test_case_32_the_callers_project_decides_the_workdir_and_what_is_external(serve, a, b):
    server = serve(FROM_CALLER + permissions("allow spawn *"))
    api = server.api()
    (link := server.root / "link").symlink_to(a)
    os.symlink(b, f"{a}/way-out")
    for project, workdir, expected in (
        (b, "", b),
        (a, "src", f"{a}/src"),
        (f"{link}/", f"{a}/src", f"{a}/src"),
        ("/", b, b),
        ("", "", server.project),
    ):
        assert api.run("pwd -P", project=project, workdir=workdir).text == f"{expected}\n"
    for workdir, real in ((b, b), ("../ab", b), ("way-out", b), (server.project,) * 2):
        call = spawning(api, "pwd", project=a, workdir=str(workdir))
        assert asked_about(api, call) == ("external_directory", str(real))
    for project, reason in (
        ("relative", "INVALID_FIELD"),
        ("/a\0b", "INVALID_FIELD"),
        ("/" * 4097, "INVALID_FIELD"),
        (f"{a}/missing", "BAD_WORKDIR"),
        (f"{a}/.git/HEAD", "BAD_WORKDIR"),
    ):
        with refused(reason, "project"):
            api.spawn("pwd", project=project, workdir=a)


def test_the_project_is_ignored_unless_the_server_takes_it_from_callers(server, api, b):
    for project in (b, "C:\\work"):
        assert api.run("pwd", project=project).text == f"{server.project}\n"


def test_another_principal_gains_nothing_by_naming_a_project(serve, a):
    rules = permissions("allow spawn pwd")
    server = serve(FROM_CALLER + rules)
    approve_always(server.api(), spawning(server.api(), "ls", project=a))
    people = principal("ci") + principal("local", "admin") + principal("judge", "approver")
    reload(server, FROM_CALLER + rules + people)
    judge = server.api(token="judge")
    for api in (server.api(token="ci"), server.api(token="local")):
        assert api.finish(api.spawn("pwd", project=a)).text == f"{server.project}\n"
        for project in (a, "/"):
            call = spawning(api, "pwd", project=project, workdir=a)
            assert asked_about(judge, call) == ("external_directory", a)
        assert asked_about(judge, spawning(api, "ls", project=a)) == ("spawn", "ls")


def test_an_approval_covers_one_project_and_can_be_listed_and_revoked(serve, a, b, tmp_path):
    server = serve(FROM_CALLER + permissions("allow spawn cat"))
    api = server.api()
    git(a, "worktree", "add", tree := str(tmp_path / "tree"))
    calls = [spawning(api, "ls", project=project) for project in (a, tree, b)]
    ask = next(ask for ask in asks(api, 3) if ask.workdir == a)
    of_a = api.AnswerAsk(id=ask.id, decision=ALWAYS).approval
    assert [call.result().session.workdir for call in calls[:2]] == [a, tree]
    assert [ask.workdir for ask in api.ListAsks().asks] == [b]
    of_b = approve_always(api, calls[2])
    assert asked_about(api, spawning(api, "ls")) == ("spawn", "ls")

    api = server.restart().api()
    assert api.ListApprovals().approvals == [of_a, of_b]
    assert (of_a.project, of_b.project) == (a, b)
    assert api.RevokeApproval(id=of_b.id).revoked
    api.spawn("ls", project=a)
    assert asked_about(api, spawning(api, "ls", project=b)) == ("spawn", "ls")

    shutil.rmtree(a)
    make_repository(tmp_path / "a", "another repository in the same place")
    assert asked_about(api, spawning(api, "ls", project=a)) == ("spawn", "ls")


def test_a_session_keeps_its_project_for_writes_and_kills_across_a_restart(serve, a, b):
    server = serve(FROM_CALLER + permissions("allow spawn cat", "ask kill *"))
    api = server.api()
    first, in_a, in_b, in_own = (api.spawn("cat", project=project) for project in (a, a, b, ""))
    for session_id, line in ((first, "for a\n"), (in_own, "for its own\n")):
        approve_always(api, api.Write.future(id=session_id, text=line))
    approve_always(api, api.Kill.future(id=first))

    # The next server's own project is `a`, which must not take over the other sessions.
    config = server.config_file.read_text()
    server.config_file.write_text(config.replace("[server]", f'[server]\nproject = "{a}"'))
    api = server.restart().api()
    api.Write(id=in_a, text="for a\n")
    api.Write(id=in_own, text="for its own\n")
    api.Kill(id=in_a)
    for other in (in_b, in_own):
        assert asked_about(api, api.Write.future(id=other, text="for a\n")) == ("input", "for a")
        assert asked_about(api, api.Kill.future(id=other)) == ("kill", "cat")


def test_git_runs_once_for_a_project_and_holds_up_no_other(serve, a, b, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    (runs := tmp_path / "runs").touch()
    (slow_git := tmp_path / "git").write_text(
        f'#!/bin/sh\n[ "$2" = {a} ] && echo >>{runs} && read x <{gate}\nexec {need("git")} "$@"\n'
    )
    slow_git.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    api = serve(FROM_CALLER + permissions("allow spawn *"), env={"PATH": path}).api()
    calls = [spawning(api, "true", project=a) for _ in range(3)]
    with gate.open("w") as opened:
        assert api.run("echo served", project=b).text == "served\n"
        calls.pop(0).cancel()
        opened.write("\n")
    assert [call.result().session.workdir for call in calls] == [a, a]
    git(a, "commit", "--allow-empty", "-m", "everyday work")
    api.spawn("true", project=a, deadline=20)
    assert runs.read_text() == "\n"
