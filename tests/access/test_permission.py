"""Rules and asks, through a real server."""

import subprocess

import pytest

from ptyrpc.v1 import session_pb2
from tests.access.configs import (
    ALWAYS,
    ONCE,
    REJECT,
    asks,
    permissions,
    principal,
    reload,
    spawning,
)
from tests.harness import SHELL, eventually, need, refused

ECHO_ONLY = permissions("allow spawn echo *")


def test_a_shell_is_asked_about_as_a_shell(serve):
    server = serve(ECHO_ONLY)
    api = server.api("agent")
    assert "matches none waits" in server.logged("serving")[0]["message"]
    assert api.finish(api.spawn("echo", "a; touch m")).text == "a; touch m\n"
    call = spawning(api, "sh", "-c", "echo a; touch m", labels={"task": "t"})
    (ask,) = asks(api)
    assert (ask.principal, ask.owner, ask.action) == ("local", "agent", "spawn")
    assert ask.resources == [ask.command] == ["sh -c 'echo a; touch m'"]
    assert (ask.workdir, ask.description, ask.labels) == (
        str(server.project),
        "a test",
        {"task": "t"},
    )
    assert not (server.project / "m").exists()
    api.AnswerAsk(id=ask.id, decision=ONCE)
    api.finish(call.result().session.id)
    assert (server.project / "m").exists()
    with refused("ASK_NOT_FOUND"):
        api.AnswerAsk(id=ask.id, decision=ONCE)
    assert api.ListApprovals().approvals == []


def test_a_callers_env_is_asked_about(serve):
    api = serve(permissions("allow spawn python3 *", "deny env LD_*")).api()
    call = spawning(api, "python3", "-V", env={"PYTHONPATH": "/evil"})
    (ask,) = asks(api)
    assert (ask.action, ask.resources) == ("env", ["PYTHONPATH=/evil"])
    api.AnswerAsk(id=ask.id, decision=REJECT)
    with refused("DECLINED"):
        call.result()
    with refused("BLOCKED", "LD_PRELOAD", "permissions.rules[1]"):
        api.spawn("python3", env={"A": "would be asked about", "LD_PRELOAD": "x"})


def test_a_denied_line_cannot_be_typed_in_pieces(serve):
    server = serve(permissions("allow spawn *", "allow input *", "deny input touch *"))
    api = server.api()
    shell = api.prompt(*SHELL)
    api.Write(id=shell, text="tou")
    for fields in ({"text": "ch m", "keys": ["Enter"]}, {"keys": [*"ch", "Space", "m"]}):
        with refused("BLOCKED", "touch m"):
            api.Write(id=shell, **fields)
    api.type(shell, keys=["C-c"])
    for fields in ({"text": "touch m\n"}, {"escaped": r"\nls\r\x74ouch m\n"}):
        with refused("BLOCKED"):
            api.Write(id=shell, **fields)
    racing = [api.Write.future(id=shell, text=text) for text in ("\ntou", "ch m\n") * 20]
    for call in racing:
        call.exception()
    api.type(shell, "\n")
    assert list(server.project.iterdir()) == []


def test_kill_and_signal_are_allowed_unless_a_rule_says_otherwise(serve):
    api = serve(permissions("allow spawn *", "deny kill sleep *")).api()
    assert api.Kill(id=api.spawn("cat")).session.status == session_pb2.STATUS_KILLED
    guarded = api.spawn("/bin/sleep", "30")
    for call, fields in ((api.Kill, {}), (api.Signal, {"signal": "INT"})):
        with refused("BLOCKED"):
            call(id=guarded, **fields)


def test_outside_the_project_is_asked_about_by_its_real_path(serve):
    server = serve(permissions("allow spawn *"))
    api = server.api()
    (sibling := server.root / "project-evil").mkdir()
    (server.project / "link").symlink_to(sibling)
    (server.root / "way-in").symlink_to(server.project)
    assert api.run("pwd -P", workdir=str(server.root / "way-in")).text == f"{server.project}\n"
    for workdir in (str(sibling), "link", "../project-evil/."):
        call = spawning(api, "pwd", workdir=workdir)
        (ask,) = asks(api)
        assert (ask.action, ask.resources) == ("external_directory", [str(sibling)])
        call.cancel()
        asks(api, 0)


def test_a_link_swapped_during_an_ask_changes_nothing(serve):
    server = serve(ECHO_ONLY)
    api = server.api()
    (inside := server.project / "inside").mkdir()
    (link := server.project / "link").symlink_to(inside)
    call = spawning(api, "pwd", "-P", workdir="link", wait={})
    (ask,) = asks(api)
    link.unlink()
    link.symlink_to(server.home)
    inside.rename(server.project / "moved")
    inside.symlink_to(server.home)
    api.AnswerAsk(id=ask.id, decision=ONCE)
    assert call.result().result.text == f"{server.project}/moved\n"


def test_a_rejection_carries_feedback_and_declines_the_owners_other_asks(serve):
    server = serve(ECHO_ONLY)
    api, other = server.api("one"), server.api("two")
    first = spawning(api, "ls")
    (ask,) = asks(api)
    second, unrelated = spawning(api, "pwd"), spawning(other, "pwd")
    asks(api, 3)
    api.AnswerAsk(id=ask.id, decision=REJECT, message="use écho instead")
    with refused("CORRECTED", "use écho instead"):
        first.result()
    with refused("DECLINED"):
        second.result()
    assert ([ask.owner for ask in asks(api)], unrelated.done()) == (["two"], False)


def test_always_is_exact_lasts_and_can_be_revoked(serve):
    server = serve(ECHO_ONLY)
    api = server.api()
    calls = [
        spawning(api, "ls", "*"),
        spawning(server.api("two"), "ls", "*"),
        spawning(api, "ls", "a b"),
    ]
    ask = next(ask for ask in asks(api, 3) if "*" in ask.command)
    approval = api.AnswerAsk(id=ask.id, decision=ALWAYS).approval
    assert all(call.result().session.id for call in calls[:2])
    assert [ask.command for ask in asks(api)] == ["ls 'a b'"]

    api = server.restart().api()
    assert api.ListApprovals().approvals == [approval]
    api.spawn("ls", "*")
    assert api.RevokeApproval(id=approval.id).revoked
    assert not api.RevokeApproval(id="../FORMAT").revoked
    api = server.restart().api()
    call = spawning(api, "ls", "*")
    assert (asks(api)[0].command, call.done()) == ("ls '*'", False)


def test_saved_patterns_hold_for_one_principal_and_never_beat_a_deny(serve):
    people = principal("a") + principal("b") + principal("judge", "approver")
    server = serve(permissions("deny spawn ls /etc") + people)
    a, b, judge = (server.api(token=name) for name in ("a", "b", "judge"))
    call = spawning(a, "ls")
    judge.AnswerAsk(id=asks(judge)[0].id, decision=ALWAYS, save=["ls *"])
    call.result()
    a.spawn("ls", "-l")
    with refused("BLOCKED"):
        a.spawn("ls", "/etc")
    call = spawning(b, "ls")
    assert (asks(judge)[0].principal, call.done()) == ("b", False)


def test_an_approval_of_input_holds_for_one_command(serve):
    api = serve(permissions("allow spawn *")).api()
    call = api.Write.future(id=api.spawn("cat"), text="y\n")
    api.AnswerAsk(id=asks(api)[0].id, decision=ALWAYS)
    call.result()
    api.Write(id=api.spawn("cat"), text="y\n")
    call = api.Write.future(id=api.spawn("sh"), text="y\n")
    assert (asks(api)[0].command, call.done()) == ("sh", False)


def test_worktrees_share_approvals_and_other_projects_do_not(serve, tmp_path):
    git = [need("git"), "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in ("init main", "-C main commit --allow-empty -m a", "-C main worktree add ../tree"):
        subprocess.run([*git, *words.split()], check=True, capture_output=True)
    server = serve(f'{ECHO_ONLY}[server]\nproject = "{tmp_path}/main"')
    api = server.api()
    call = spawning(api, "ls")
    api.AnswerAsk(id=asks(api)[0].id, decision=ALWAYS)
    call.result()
    root = subprocess.check_output([*git, "-C", "main", "rev-parse", "HEAD"], text=True).strip()
    assert api.GetServerInfo().project_id == root
    for project, count in (("tree", 1), (".", 0)):
        server.config_file.write_text(f'{ECHO_ONLY}[server]\nproject = "{tmp_path}/{project}"')
        assert len(server.restart().api().ListApprovals().approvals) == count


def test_an_unanswered_ask_is_denied(serve):
    with refused("ASK_TIMEOUT"):
        serve(permissions("ask spawn *", more='ask_timeout = "50ms"')).api().spawn("ls")


def test_an_ask_and_its_reservation_go_with_the_caller(serve):
    server = serve(ECHO_ONLY + "[limits]\nsessions_per_owner = 1")
    api = server.api()
    watch = api.WatchAsks()
    watch.initial_metadata()
    descriptors = server.descriptors()
    call = spawning(api, "ls")
    ask = next(watch).ask
    with refused("OWNER_QUOTA"):
        api.spawn("echo")
    call.cancel()
    assert next(watch).ended_id == ask.id
    eventually(lambda: server.descriptors() == descriptors)
    assert api.ids() == []
    api.spawn("echo")


def test_a_pending_ask_holds_no_server_slot_and_must_find_one_later(serve):
    server = serve(permissions("allow spawn cat") + "[limits]\nrunning_sessions = 1")
    api = server.api()
    call = spawning(api, "ls")
    (ask,) = asks(api)
    server.api("other").spawn("cat")
    api.AnswerAsk(id=ask.id, decision=ONCE)
    with refused("SERVER_QUOTA"):
        call.result()
    assert api.GetServerInfo().usage.running_sessions == 1


def test_pending_asks_are_limited(serve):
    server = serve(ECHO_ONLY + "[limits]\nsessions_per_owner = 40\nrunning_per_principal = 40")
    api = server.api()
    calls = [spawning(api, "ls") for _ in range(32)]
    assert len(asks(api, 32)) == len(calls)
    with refused("PRINCIPAL_QUOTA", 32):
        api.spawn("ls")


def test_killing_a_session_withdraws_the_ask_for_its_input(serve):
    api = serve(permissions("allow spawn *")).api()
    session_id = api.spawn("cat")
    calls = [api.Write.future(id=session_id, text="x\n") for _ in range(2)]
    asks(api)
    api.Kill(id=session_id)
    for call in calls:
        with refused("NOT_RUNNING"):
            call.result()
    assert api.ListAsks().asks == []


@pytest.mark.parametrize("owner", ["agent", "default"])
def test_closing_an_owner_ends_all_that_it_has(serve, owner):
    server = serve(permissions("allow spawn cat", "allow spawn true"))
    api, other = server.api(owner), server.api("other")
    kept = other.spawn("cat")
    api.finish(api.spawn("true", notify_on_exit=True))
    watch = api.Watch(id=(running := api.spawn("cat", notify_on_exit=True)))
    calls = [spawning(api, "ls"), api.Write.future(id=running, text="x")]
    asks(api, 2)
    api.CloseOwner()
    for call in calls:
        with refused("OWNER_CLOSED"):
            call.result()
    assert next(watch).exit.session.exit.cause == session_pb2.CAUSE_OWNER_CLOSED
    assert (api.ids(all_owners=True), api.ListAsks().asks) == ([kept], [])
    assert list((server.state_dir / "notices").iterdir()) == []
    if owner == "default":
        api.spawn("true")
    else:
        with refused("OWNER_CLOSED"):
            server.restart().api(owner).spawn("true")


def test_closing_an_owner_wins_over_spawns_in_flight(serve):
    server = serve()
    for turn in range(15):
        api = server.api(f"racer-{turn}")
        calls = [spawning(api, "cat") for _ in range(turn % 5 + 1)]
        api.CloseOwner()
        assert not server.processes("cat")
        for call in calls:
            if call.exception():
                with refused("OWNER_CLOSED"):
                    call.result()
        assert (api.ids(), api.GetServerInfo().usage.running_sessions) == ([], 0)


def test_sighup_reloads_rules_and_a_bad_file_leaves_the_old(serve):
    server = serve(ECHO_ONLY)
    api = server.api()
    call = spawning(api, "ls")
    (ask,) = asks(api)
    assert "reloaded" in reload(server, permissions("allow spawn pwd", "deny spawn ls"))["message"]
    api.AnswerAsk(id=ask.id, decision=ONCE)
    with refused("BLOCKED"):
        call.result()
    assert "permissions.rules[0].effect" in reload(server, permissions("permit spawn ls"))["error"]
    assert "is empty" in reload(server, "")["error"]
    api.spawn("pwd")
    with refused("BLOCKED"):
        api.spawn("ls")
