"""What rules, asks and the audit log make of input under control."""

import pytest

from tests.access.configs import ALWAYS, ONCE, asks, permissions, principal
from tests.harness import SHELL, eventually, need, refused
from tests.service.test_control import release, take

RULES = permissions("allow spawn cat", "allow spawn bash *", "deny input *forbidden*")
HOOK = """
def evaluate(check):
    if "vetoed" in "".join(check.resources):
        check.effect = "deny"
"""


def audited_input(server):
    entries = (e for e in server.audit() if e["action"] == "input" and e["decision"] == "allow")
    return [line for entry in entries for line in entry["resources"]]


def type_keys(api, session_id, token, text):
    for key in text:
        api.Write(id=session_id, text=key, control_token=token)


@pytest.mark.parametrize(
    ("session_of", "roles", "is_asked"),
    [
        ("agent", ["admin", "approver"], False),
        ("agent", ["admin"], True),
        ("person", ["user", "approver"], True),
        ("person", ["admin", "approver"], True),
    ],
)
def test_no_ask_is_raised_that_the_controller_could_answer(serve, session_of, roles, is_asked):
    people = principal("agent") + principal("judge", "approver") + principal("person", *roles)
    server = serve(RULES + people)
    person, judge = server.api(token="person"), server.api(token="judge")
    shell = server.api(token=session_of).spawn("bash", shell=True)
    _stream, token = take(person, shell)
    for method, fields in ((person.Run, {"script": "ls"}), (person.Write, {"text": "pwd\n"})):
        call = method.future(id=shell, control_token=token, **fields)
        if is_asked:
            judge.AnswerAsk(id=asks(judge)[0].id, decision=ONCE)
        call.result()
    eventually(lambda: audited_input(server))
    by = [e["by"] for e in server.decisions()[2:] if e["decision"] == "allow"]
    assert by == ["approver:judge" if is_asked else "controller:person"] * 2


@pytest.mark.parametrize("program", [["cat"], SHELL], ids=["kernel echo", "line editor"])
def test_deny_rules_hooks_and_the_audit_log_still_apply(serve, tmp_path, program):
    (tmp_path / "hook.py").write_text(HOOK)
    server = serve(RULES + f'[hooks]\nevaluate = "{tmp_path}/hook.py:evaluate"')
    api = server.api()
    session_id = api.prompt(*program)
    _stream, token = take(api, session_id)
    for line in ("forbidden\n", "vetoed\n"):
        with refused("BLOCKED"):
            api.Write(id=session_id, text=line, control_token=token)
    api.Write(id=session_id, text=": whole\n", control_token=token, wait={"input_wanted": True})
    type_keys(api, session_id, token, ": keys\r")
    eventually(lambda: {": whole", ": keys"} <= set(audited_input(server)))
    assert api.wait(session_id, input_wanted=True)
    written = api.Write(id=session_id, text="v", control_token=token)
    with refused("BLOCKED", "hook"):
        type_keys(api, session_id, token, "etoe")
        api.expect(session_id, "vetoe", written.position)
        type_keys(api, session_id, token, "d")
        api.expect(session_id, "vetoed", written.position)
        type_keys(api, session_id, token, "\r")


@pytest.mark.parametrize("program", [SHELL, ["zsh", "-f"], ["fish", "-N"]], ids=lambda p: p[0])
def test_a_line_that_wraps_in_an_editor_is_audited(serve, program):
    server = serve()
    api = server.api()
    shell = api.prompt(need(program[0]), *program[1:], size={"rows": 20, "columns": 70})
    _stream, token = take(api, shell)
    lines = [f"true {words * 12}" for words in ("typed-at-once.", "key-by-key.")]
    for text in (f"{lines[0]}\r", *lines[1], "\r"):
        api.Write(id=shell, text=text, control_token=token, wait={"input_wanted": True})
    eventually(lambda: len(audited_input(server)) == 2)
    assert sorted(audited_input(server)) == sorted(lines)


def test_calls_that_were_held_before_control_do_not_go_in(serve):
    server = serve(RULES)
    api = server.api()
    shell = api.spawn("bash", shell=True)
    held = [api.Write.future(id=shell, text="echo asked\n"), api.Run.future(id=shell, script="id")]
    first, _ = asks(api, 2)
    # This one waits for the session's write lock, which the first Write holds.
    held.append(api.Write.future(id=shell, text="echo queued\n", wait={}))
    eventually(lambda: api.GetServerInfo().usage.streams == 2)
    _stream, token = take(api, shell)
    for call in held:
        with refused("SESSION_CONTROLLED"):
            call.result()
    with refused("ASK_NOT_FOUND"):
        api.AnswerAsk(id=first.id, decision=ONCE)
    assert [e["by"] for e in server.audit() if e["decision"] == "deny"] == ["control"] * 2
    api.Run(id=shell, script="echo mine", control_token=token)
    assert [command.script for command in api.ListCommands(id=shell).commands] == ["echo mine"]


def test_a_controllers_held_write_does_not_go_in_after_the_release(serve):
    server = serve(RULES + principal("agent") + principal("judge", "approver"))
    api, judge = server.api(token="agent"), server.api(token="judge")
    cat = api.spawn("cat")
    stream, token = take(api, cat)
    held = api.Write.future(id=cat, text="late\n", control_token=token)
    asks(judge)
    release(api, cat, stream)
    with refused("CONTROL_ENDED"):
        held.result()
    assert (judge.ListAsks().asks, api.lines(cat)) == ([], [])


def test_a_line_is_judged_whole_across_a_handover(serve):
    server = serve(permissions("allow * *", "deny input *forbidden*"))
    api = server.api()
    shell = api.prompt(*SHELL)
    api.type(shell, ": forb")
    stream, token = take(api, shell)
    with refused("BLOCKED"):
        api.Write(id=shell, text="idden\n", control_token=token)
    api.Write(id=shell, text="id", control_token=token, wait={"input_wanted": True})
    release(api, shell, stream)
    with refused("BLOCKED", ": forbidden"):
        api.Write(id=shell, text="den\n")
    api.Write(id=shell, text="s\n")
    assert audited_input(server) == [": forb", ": forbid", ": forbids"]


@pytest.mark.parametrize("restart", [False, True])
def test_the_rest_of_a_line_is_shown_without_the_controllers_hidden_part(serve, restart):
    server = serve(RULES)
    api = server.api()
    session_id = api.prompt("bash", "-c", "stty raw -echo; cat > /dev/null")
    stream, token = take(api, session_id)
    type_keys(api, session_id, token, "hunter2\x03")
    if restart:
        api = server.restart().api()
    else:
        release(api, session_id, stream)
    with refused("BLOCKED", "<secret>forbidden"):
        api.Write(id=session_id, text="forbidden\n")
    call = api.Write.future(id=session_id, text="ls\npwd\n")
    (ask,) = asks(api)
    assert ask.resources == ["<secret>ls", "pwd"]
    with refused("INVALID_FIELD", "ALWAYS"):
        api.AnswerAsk(id=ask.id, decision=ALWAYS)
    api.AnswerAsk(id=ask.id, decision=ONCE)
    call.result()
    assert audited_input(server)[-2:] == ["<secret>ls", "pwd"]
    assert "hunter" not in str(server.audit())
