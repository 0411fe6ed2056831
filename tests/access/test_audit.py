"""The audit log records who did what and what decided it, and it holds no secret."""

import pytest

from tests.access.configs import ALWAYS, ONCE, asks, permissions, principal, spawning
from tests.harness import refused

TOKEN, VALUE, PASSWORD = "s3cret-token", "s3cret-value", "s3cret-password"


def everything_written(server):
    files = (path for path in server.state_dir.rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in (*files, server.log_file))


def test_each_decision_names_what_made_it(serve):
    people = principal("agent", rules=["deny spawn rm *"]) + principal("judge", "approver")
    server = serve(permissions("allow spawn true") + people)
    api, judge = server.api("task", "agent"), server.api(token="judge")
    session_id = api.spawn("true")
    with refused("BLOCKED"):
        api.spawn("rm", "\x1b[2J\n\x9b")
    call = spawning(api, "ls")
    approval = judge.AnswerAsk(id=asks(judge)[0].id, decision=ALWAYS).approval
    call.result()
    api.spawn("ls")
    with refused("BAD_CREDENTIALS"):
        server.api(token=TOKEN).List()

    entries = server.decisions()
    assert [(e["decision"], e["by"]) for e in entries if e["action"] != "StoreApproval"] == [
        ("allow", "rule:permissions.rules[0]"),
        ("deny", "rule:principals[0].rules[0]"),
        ("ask", "default"),
        ("allow", "approver:judge"),
        ("allow", f"approval:{approval.id}"),
        ("deny", "identity"),
    ]
    who = {"principal": "agent", "owner": "task", "action": "spawn", "session": session_id}
    assert who.items() <= entries[0].items()
    assert entries[1]["resources"] == ["rm '\x1b[2J\n\x9b'"]
    raw = (server.state_dir / "audit.jsonl").read_text()
    assert raw.isascii()
    assert raw.replace("\n", "").isprintable()
    assert TOKEN.encode() not in everything_written(server)


@pytest.mark.parametrize("config", ["", permissions("allow * *")], ids=["no rules", "rules"])
def test_no_env_value_or_password_is_written_down(serve, config):
    server = serve(config)
    api = server.api()
    session_id = api.prompt("bash", "-c", "read -s a; read b; read c", env={"KEY": VALUE})
    api.type(session_id, PASSWORD, keys=["Enter"])
    api.Write(id=session_id, text="public\n", request_id="1")
    assert [entry["resources"] for entry in server.decisions() if entry["action"] != "spawn"] == [
        ["KEY"],
        ["<secret>"],
        ["public"],
    ]
    assert b"s3cret" not in everything_written(server)


def test_a_password_stays_secret_when_its_line_outlasts_the_prompt(serve):
    server = serve()
    api = server.api()
    session_id = api.prompt("sh", "-c", "stty -echo; trap 'stty echo; echo on' USR1; read a; cat")
    api.Write(id=session_id, text=PASSWORD)
    api.Signal(id=session_id, signal="USR1")
    api.expect(session_id, "on")
    api.Write(id=session_id, text="rest")
    assert server.decisions()[-1]["resources"] == ["<secret>"]


def test_an_ask_about_a_password_hides_it_and_cannot_be_stored(serve):
    server = serve(permissions("allow spawn *", "deny input *wrong*"))
    api = server.api()
    session_id = api.prompt("bash", "-c", "read -s x; echo ${#x}")
    with refused("BLOCKED", "<secret>"):
        api.Write(id=session_id, text=f"wrong {PASSWORD}")
    call = api.Write.future(id=session_id, text=f"{PASSWORD}\n", wait={})
    (ask,) = asks(api)
    assert (ask.resources, ask.secret) == (["<secret>"], True)
    with refused("INVALID_FIELD", "ALWAYS"):
        api.AnswerAsk(id=ask.id, decision=ALWAYS)
    api.AnswerAsk(id=ask.id, decision=ONCE)
    assert call.result().result.text == f"{len(PASSWORD)}\n"
    assert b"s3cret" not in everything_written(server)


def test_the_log_is_rotated_at_its_size(serve):
    server = serve('[audit]\nmax_bytes = "2KiB"')
    api = server.api()
    session_id = api.spawn("cat")
    for number in range(40):
        api.Write(id=session_id, text=f"{number}\n")
    assert [path.stat().st_size <= 2048 for path in server.state_dir.glob("audit*")] == [True] * 2
    assert server.decisions()[-1]["resources"] == ["39"]
