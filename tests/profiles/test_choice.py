"""Which profile a Spawn gets, and when leaving a default needs permission."""

import pytest

from tests.access.configs import ONCE, REJECT, asks, permissions, principal, reload, spawning
from tests.harness import error_info, refused
from tests.profiles.support import output_of, writable

DEFAULT = '[sandbox]\ndefault = "workspace"\n'
TOLERANT = 'tolerate = ["sockets", "signals"]\n'


def profile_of(api, **fields):
    return api.run("true", **fields).session.sandbox


def answer(api, call, decision):
    """Answer the one ask that a Spawn has raised, and return its action and resources."""
    (ask,) = asks(api)
    assert not call.done()
    api.AnswerAsk(id=ask.id, decision=decision)
    return ask.action, *ask.resources


def test_with_no_default_any_profile_may_be_named(api):
    names = ["", "none", "read-only", "workspace"]
    assert [profile_of(api, sandbox=name) for name in names] == ["", "", "read-only", "workspace"]


@pytest.mark.parametrize("field", ["sandbox", "default_sandbox"])
def test_an_unknown_profile_is_refused_with_the_known_ones(api, field):
    with refused("INVALID_FIELD", field, "Workspace", "read-only, workspace, none"):
        api.spawn("true", **{field: "Workspace"})


def test_leaving_the_servers_default_is_asked_about_even_with_no_rules(serve):
    server = serve(DEFAULT)
    api = server.api()
    assert profile_of(api) == profile_of(api, sandbox="workspace") == "workspace"
    for fields in ({"sandbox": "none"}, {"default_sandbox": "none"}):
        call = spawning(api, "touch", str(server.home / "outside"), **fields)
        assert answer(api, call, REJECT) == ("sandbox", "none")
        with refused("DECLINED"):
            call.result()
    assert not (server.home / "outside").exists()
    call = spawning(api, "true", sandbox="read-only")
    assert answer(api, call, ONCE) == ("sandbox", "read-only")
    session = call.result().session
    assert server.restart().api().Get(id=session.id).session.sandbox == "read-only"


def test_an_ask_to_leave_the_default_names_the_calls_variables(serve):
    api = serve(DEFAULT).api()
    call = spawning(api, "true", sandbox="none", env={"LD_PRELOAD": "secret.so"})
    (ask,) = asks(api)
    assert ask.message == 'the call also sets the variables "LD_PRELOAD"'
    call.cancel()


def test_leaving_a_hosts_default_is_asked_about(serve):
    api = serve().api()
    assert profile_of(api, default_sandbox="read-only") == "read-only"
    assert profile_of(api, default_sandbox="none", sandbox="read-only") == "read-only"
    call = spawning(api, "true", default_sandbox="read-only", sandbox="workspace")
    assert answer(api, call, ONCE) == ("sandbox", "workspace")
    assert call.result().session.sandbox == "workspace"


def test_a_principals_own_default_wins_and_rules_decide_the_rest(serve):
    server = serve(
        DEFAULT
        + permissions("allow spawn *", "allow sandbox read-only", "deny sandbox none")
        + principal("agent")
        + (principal("reviewer") + 'sandbox = "read-only"\n')
        + (principal("person") + 'sandbox = "none"\n')
    )
    agent, reviewer, person = (server.api(token=name) for name in ("agent", "reviewer", "person"))
    assert [profile_of(api) for api in (agent, reviewer, person)] == ["workspace", "read-only", ""]
    assert profile_of(agent, sandbox="read-only") == "read-only"
    assert profile_of(person, sandbox="workspace") == "workspace"
    with refused("BLOCKED", "permissions.rules[2]"):
        agent.spawn("true", sandbox="none")
    caches = {output_of(api, "echo $GOCACHE", sandbox="workspace") for api in (agent, person)}
    assert len(caches) == 2


def test_a_reload_applies_new_profiles_and_defaults_to_new_sessions(serve):
    server = serve()
    api, out = server.api(), server.home / "out"
    out.mkdir()
    build = '[sandbox]\ndefault = "build"\n[sandbox.profiles.build]\nwrite = ["~/out"]\n' + TOLERANT
    assert "reloaded" in reload(server, build)["message"]
    assert writable(api, [out / "file", "file"]) == [str(out / "file")]
    assert "failed" in reload(server, '[sandbox]\ndefault = "gone"')["message"]
    assert profile_of(api) == "build"


HOOK = """
import dataclasses
def hook(draft):
    draft.env["SEEN"] = draft.sandbox
    if "choose" in draft.labels:
        draft.sandbox = draft.labels["choose"]
    if "rebuild" in draft.labels:
        kept = dataclasses.asdict(draft)
        del kept["sandbox"]
        return type(draft)(**kept)
"""


def test_a_hook_sees_the_profile_and_may_choose_another(make_server):
    server = make_server(DEFAULT + '[hooks]\nbefore_spawn = "mine.py:hook"')
    (server.root / "mine.py").write_text(HOOK)
    api = server.start().api()
    result = api.run("echo $SEEN", labels={"choose": "read-only"})
    assert (result.text, result.session.sandbox) == ("workspace\n", "read-only")
    assert profile_of(api, labels={"rebuild": "yes"}) == "workspace"
    with refused("HOOK_FAILED", "sandbox"):
        api.spawn("true", labels={"choose": "no-such-profile"})


def test_a_missing_guarantee_refuses_the_spawn_unless_it_is_tolerated(serve):
    config = """
        [sandbox.profiles.strict]
        extends = "read-only"
        network = "open"
        [sandbox.profiles.lax]
        network = "open"
        tolerate = ["server", "sockets", "signals", "files"]
    """
    server = serve(config, listen="127.0.0.1:0", args=["--insecure"])
    api = server.api()
    with refused("SANDBOX_UNAVAILABLE", "strict", "`server`", "ptyrpc token new") as caught:
        api.spawn("true", sandbox="strict")
    assert error_info(caught.value).metadata["missing"] == "server"
    assert api.ids() == []
    gaps = api.run("true", sandbox="lax").session.sandbox_gaps
    assert set(gaps) - {"sockets", "signals"} == {"server"}


def test_a_link_in_the_project_cannot_widen_what_is_written(serve):
    server = serve('[sandbox.profiles.build]\nwrite = ["{project}/out"]\n' + TOLERANT)
    (server.project / "out").symlink_to(server.home)
    with refused("SANDBOX_UNAVAILABLE", "symbolic link", server.home):
        server.api().spawn("true", sandbox="build")


def test_directories_are_made_only_for_a_session_that_starts(serve):
    build = """
        permissions.rules = [
          { action = "spawn", resource = "*", effect = "allow" },
          { action = "spawn", resource = "false", effect = "deny" },
        ]
        [sandbox.profiles.build]
        write = ["{project}", "~/out"]
        protect = ["{project}/.git/hooks"]
        hide = ["~/.ssh"]
    """
    server = serve(build + TOLERANT)
    api, git_dir = server.api(), server.project / ".git"
    git_dir.mkdir()
    for profile in ("workspace", "build"):
        with refused("BLOCKED"):
            api.spawn("false", sandbox=profile)
    assert [*git_dir.iterdir(), *server.home.iterdir()] == []
    assert writable(api, [".git/hooks/pre-commit", ".git/HEAD"], sandbox="build") == [".git/HEAD"]
    assert (git_dir / "hooks").is_dir()
    assert [entry["path"] for entry in server.logged("`write` path")] == [f"{server.home}/out"]
