"""What real hosts do: cancel, time out, check schemas, and pass on whatever a model sends."""

import json

import pytest

from tests.access.configs import ONCE, REJECT, asks, permissions
from tests.harness import eventually
from tests.mcp.host import Agent, api_of, output_of


def test_case_29_a_cancelled_wait_is_harmless_and_its_output_stays_unseen(agent, server):
    session_id, _ = agent.sh("read x; echo first; cat")
    api = api_of(server, session_id)
    waiting = agent.start("write", id=session_id, text="go\n", pattern="never", wait_seconds=3600)
    api.expect(session_id, "first")
    agent.host.cancel(waiting)
    assert output_of(agent("wait", id=session_id)) == "go\nfirst"


def test_a_cancellation_that_crosses_its_result_takes_that_result_back(agent, server):
    session_id, _ = agent.sh("read x; echo first; cat")
    job, _ = agent.sh("read x; exit 3")
    api = api_of(server, session_id)
    api.type(session_id, "\n")
    api.Write(id=job, text="\n")
    # A host has a second to cancel, which a loaded machine may miss. So try until one is in time.
    for attempt in range(20):
        api.type(session_id, f"line {attempt}\n")
        text = agent.result(request_id := agent.start("wait", id=session_id))
        agent.host.cancel(request_id)
        if f"line {attempt}" in (again := agent("wait", id=session_id)):
            break
    assert again.partition("\n\nExit notice")[0] == text.partition("\n\nExit notice")[0]
    assert "Exit notice" in again or "Exit notice" not in text
    assert "(no new output)" in agent("wait", id=session_id)


def test_a_long_wait_sends_progress(agent):
    session_id, _ = agent.sh("cat")
    waiting = agent.start("wait", id=session_id, pattern="never", wait_seconds=3600)
    assert agent.host.progress(waiting)["progress"] > 0
    agent("kill", id=session_id)
    assert "killed" in agent.result(waiting)


def test_every_parameter_has_a_plain_type_and_no_default_wait_is_long(host):
    tools = host.request("tools/list")["tools"]
    assert "anyOf" not in json.dumps(tools)
    for tool in tools:
        assert tool["inputSchema"]["additionalProperties"] is False
        for name, schema in tool["inputSchema"]["properties"].items():
            assert schema["type"] in ("string", "integer", "number", "boolean", "array", "object")
            assert schema.get("default", "") is not None
            assert name != "wait_seconds" or schema.get("default", 0) <= 50


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("spawn", {"command": "pwd", "cwd": "/"}, ['"cwd"', "workdir"]),
        ("spawn", {"command": "pwd", "\x1b[2J": None}, [r'"\x1b[2J"']),
        ("list", {"all": True}, ['"all"']),
        ("spawn", {"args": ["-l"]}, ['"command"', "required"]),
        ("spawn", {"command": "ls", "args": "-l"}, ['"args"']),
        ("spawn", {"command": "ls", "rows": 0}, ['"rows"']),
        ("watch", {"id": "pty_00000000", "pattern": "("}, ["pattern"]),
        ("exec", {}, ['"pty_exec"']),
        ("run", {"command": "ls"}, ['"command"', "script"]),
        ("run", {"script": ""}, ['"script"']),
        ("wait", {}, ["id or ids"]),
        ("wait", {"ids": ["pty_00000000"] * 65}, ['"ids"', "64"]),
    ],
)
def test_case_36_a_bad_argument_is_refused_by_name(agent, tool, arguments, words):
    text = agent(tool, fails=True, **arguments)
    assert all(word in text for word in words), text
    assert "no sessions" in agent("list")


def test_null_and_json_strings_are_taken_as_hosts_mean_them(agent):
    arguments = {"args": '["-c", "echo $A"]', "env": '{"A": "b"}', "title": None, "pipes": None}
    assert output_of(agent("spawn", command="sh", wait_seconds="60", **arguments)) == "b"


def test_the_size_the_budget_and_input_wanted_beside_a_pattern(agent):
    script = "stty size; read x; seq 1000; read y"
    session_id, text = agent.sh(script, rows=7, columns=33, pattern="never", input_wanted=True)
    assert (text.split("\n")[0], output_of(text)) == (f"{session_id}: waiting for input", "7 33")
    text = agent.write(session_id, pattern="never", input_wanted=True, max_text_bytes=100)
    assert "waiting for input" in text
    assert "lines omitted" in text
    assert 80 < len(output_of(text)) < 150
    assert output_of(agent("read", id=session_id, offset=2, max_text_bytes=10)) == "3| 1\n4| 2"


def test_each_hint_is_given_once_for_a_session(agent):
    for _ in range(2):
        session_id, text = agent.sh("cat")
        assert "pty_write" in text
        assert agent.write(session_id, "hi").endswith("</output>")


def test_case_37_processes_that_were_ended_with_a_session_are_named(agent, server):
    _, text = agent.sh("sleep 100 & sleep .5")
    assert all(words in text for words in ("sleep outlived", "in the foreground"))
    job, _ = agent.sh("read x; setsid sleep 100 & sleep .5")
    api_of(server, job).Write(id=job, text="\n")
    assert "sleep outlived" in agent.news()


def test_sessions_that_were_removed_to_make_room_are_named(agent):
    first, *_ = (agent.sh("true")[0] for _ in range(5))
    assert f"removed: {first}" in agent.sh("true")[1]


def test_a_held_call_says_so_and_goes_on_once_it_is_answered(serve, make_host):
    server = serve(permissions("allow spawn *", "ask spawn echo *", "ask input *"))
    host, approver = make_host("--address", server.address, cwd=server.project), server.api()
    quick, slow, refused, withdrawn, typing = (host.agent() for _ in range(5))
    terminal, _ = typing.sh("trap 'echo meanwhile' USR1; while :; do read x && echo got $x; done")

    def hold(agent, word):
        return agent.start("spawn", command="echo", args=[word], wait_seconds=60)

    def ask_of(resource):
        return next(ask for ask in approver.ListAsks().asks if resource in ask.resources[0])

    # An answer that comes soon gives the ordinary result. Until then, progress says why it waits.
    request_id = hold(quick, "soon")
    (ask,) = asks(approver)
    eventually(lambda: f"ptyrpc approve {ask.id}" in host.progress(request_id)["message"])
    approver.AnswerAsk(id=ask.id, decision=ONCE)
    assert output_of(quick.result(request_id)) == "soon"

    requests = {
        slow: hold(slow, "late"),
        refused: hold(refused, "no"),
        withdrawn: hold(withdrawn, "never"),
        typing: typing.start("write", id=terminal, text="this\n", pattern="got this"),
    }
    texts = {agent: agent.result(request_id) for agent, request_id in requests.items()}
    ids = {agent: text.partition(": held for approval")[0] for agent, text in texts.items()}
    assert f"ptyrpc approve {ask_of('late').id} --address {server.address}" in texts[slow]
    assert "held for approval" in slow("wait", id=ids[slow], wait_seconds=0)

    waiting = slow.start("wait", id=ids[slow])
    approver.AnswerAsk(id=ask_of("late").id, decision=ONCE)
    text = slow.result(waiting)
    assert ("was approved" in text, text.count("<output>"), output_of(text)) == (True, 1, "late")
    assert slow.ask("take_news") == {"text": ""}

    approver.AnswerAsk(id=ask_of("no").id, decision=REJECT, message="use printf")
    assert "use printf" in refused.news()

    assert "withdrawn" in withdrawn("kill", id=ids[withdrawn])
    (ask,) = asks(approver)
    assert "Nothing was typed" in typing("write", id=terminal, text="more\n", fails=True)
    api = api_of(server, terminal)
    api.Signal(id=terminal, signal="USR1")
    api.expect(terminal, "meanwhile")
    approver.AnswerAsk(id=ask.id, decision=ONCE)
    assert output_of(typing.news()) == "meanwhile\nthis\ngot this"


def test_workdir_and_variables(server, make_host, tmp_path):
    (tmp_path / "sub").mkdir()
    env = {"VIRTUAL_ENV": "/venv", "MY_API_KEY": "secret", "PASSED": "on"}
    options = ["--address", server.address, "--workdir", tmp_path, "--env", "PASSED"]
    agent = Agent(make_host(*options, env=env, cwd="/"))
    script = 'echo "$PWD $VIRTUAL_ENV ${MY_API_KEY-unset} $PASSED"'
    assert output_of(agent.sh(script)[1]) == f"{tmp_path} /venv unset on"
    assert output_of(agent.spawn("pwd", workdir="sub")[1]) == str(tmp_path / "sub")
