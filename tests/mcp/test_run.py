"""`pty_run`, and the other tools on a shell."""

import os
import shlex
import sys

import pytest

from tests.access.configs import ONCE, asks, permissions
from tests.harness import eventually, need
from tests.mcp.host import Agent, api_of, output_of, session_named
from tests.mcp.test_waits import SILENT_SERVER, connect_to


class Gate:
    """Holds a script up, without reading the terminal, until the test opens it."""

    def __init__(self, path):
        os.mkfifo(path)
        self._path, self.script = path, f"read go < {path}"

    def open(self):
        self._path.write_text("\n")


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


def id_in(text):
    return text.partition(":")[0]


def test_one_shell_keeps_its_state_and_results_are_short(agent, tmp_path):
    text = agent.run("A='b!'; f() { printf %s \"$A\"; }", sandbox="none")
    shell = id_in(text)
    assert text == f"{shell}: exit code 0"
    assert agent.run("f; false") == f"{shell}: exit code 1\n<output>\nb!\n</output>"
    assert agent.run(f"cd {tmp_path}") == f"{shell}: exit code 0, now in {tmp_path}"
    assert agent.run("pwd") == f"{shell}: exit code 0\n<output>\n{tmp_path}\n</output>"
    assert agent.run("echo 'open").startswith(f"{shell}: exit code 2\n")
    assert "omitted" in agent.run("seq 100000")
    assert agent.run("true") == f"{shell}: exit code 0"
    assert agent.ask("take_news") == {"text": ""}

    other = agent.host.agent()
    assert output_of(other.run('echo "${A-unset}"')) == "unset"
    other.ask("close_conversation")


def test_a_shell_from_pty_spawn(agent):
    text = agent("spawn", command=need("zsh"), shell=True, wait_seconds=60)
    assert text.startswith(f"{id_in(text)}: at its prompt")
    shell = id_in(text)
    assert output_of(agent.run("printf %s $ZSH_NAME", id=shell)) == "zsh"
    assert agent.run("(exit 4)", id=shell) == f"{shell}: exit code 4"
    assert id_in(agent.run("true")) != shell
    assert "NOT_A_SHELL" in agent.run("true", id=agent.sh("cat")[0], fails=True)


def test_a_prompt_is_answered_and_a_stuck_command_is_interrupted(agent):
    text = agent.run("read -p 'Name? ' name; echo hi $name; (exit 5)")
    shell = id_in(text)
    assert text.startswith(f"{shell}: waiting for input\n<output>\nName?")
    text = agent.write(shell, "Ada")
    assert text.startswith(f"{shell}: exit code 5\n")
    assert output_of(text).endswith("hi Ada")

    assert "waiting for input" in agent.run("cat")
    assert f'{shell} is busy with "cat"' in agent.run("echo no", fails=True)
    assert agent.write(shell, keys=["C-c"]).startswith(f"{shell}: exit code 130")
    assert agent.run("true") == f"{shell}: exit code 0"
    assert agent.ask("take_news") == {"text": ""}


def test_a_command_that_outlasts_its_wait_is_told_once(agent, gate):
    text = agent.run(f"{gate.script}; echo late; cd /; (exit 3)", wait_seconds=0)
    shell = id_in(text)
    assert "still running" in text
    gate.open()
    news = agent.news()
    assert f"Command notice: {shell}" in news
    assert "exit code 3, in /\n<output>\nlate\n</output>" in news
    assert agent.run("true") == f"{shell}: exit code 0, now in /"

    agent.run(f"{gate.script}; echo waited", wait_seconds=0)
    waiting = agent.start("wait")
    gate.open()
    assert agent.result(waiting) == f"{shell}: exit code 0\n<output>\nwaited\n</output>"
    assert "at its prompt" in agent("wait")

    agent.run(f"{gate.script}; seq 30", wait_seconds=0)
    gate.open()
    assert "These are its last lines" in agent.news()
    assert "at its prompt" in agent("wait")
    assert agent.ask("take_news") == {"text": ""}


def test_a_cancelled_command_runs_on_and_is_told(agent, server, gate):
    shell = id_in(agent.run("true"))
    running = agent.start("run", script=f"echo $((6 * 7)); {gate.script}; (exit 6)")
    api_of(server, shell).expect(shell, "^42")
    agent.host.cancel(running)
    assert "is busy" in agent.run("true", fails=True)
    gate.open()
    assert "exit code 6" in agent.news()
    assert agent.run("true") == f"{shell}: exit code 0"


def test_parallel_calls_run_in_order_in_one_shell(agent):
    calls = [agent.start("run", script=f"S+={n}; echo $S") for n in range(10)]
    texts = [agent.result(call) for call in calls]
    assert [output_of(text) for text in texts] == ["0123456789"[: n + 1] for n in range(10)]
    assert len(set(map(id_in, texts))) == 1
    assert "notice" not in "".join(texts)


def test_a_shell_that_has_ended_is_replaced(agent, server, tmp_path):
    project = output_of(agent.run("pwd"))
    text = agent.run(f"cd {tmp_path}; A=b; exit 7")
    assert text.startswith(f"{id_in(text)}: exited 7")
    text = agent.run('echo "$PWD ${A-unset}"')
    assert (output_of(text), "This is a new one" in text) == (f"{project} unset", True)

    # The agent does not know of this end, so its next command must not run somewhere else.
    (tmp_path / "sub").mkdir()
    for is_gone in (False, True):
        shell = id_in(agent.run(f"cd {tmp_path}/sub"))
        api_of(server, shell).Kill(id=shell, cleanup=True)
        if is_gone:
            (tmp_path / "sub").rmdir()
        text = agent.run("pwd", fails=is_gone)
        assert f"{tmp_path}/sub" in (text if is_gone else output_of(text))
    assert output_of(agent.run("pwd")) == project


def test_a_background_jobs_output_comes_before_the_next_command(agent, server, gate):
    shell = id_in(agent.run(f"({gate.script}; echo job $((6 * 7))) &"))
    gate.open()
    api_of(server, shell).expect(shell, "job 42")
    before, _, own = agent.run("echo mine").partition(f"{shell}: exit code 0")
    assert (before.startswith("Before your command"), "job 42" in before) == (True, True)
    assert "mine" in own


def test_a_command_that_a_person_typed_is_shown_and_is_no_news(agent, server):
    shell = id_in(agent.run("true"))
    api_of(server, shell).type(shell, "echo $((6 * 7))\n", command_done=True)
    text = agent.run("true")
    assert (text.startswith("Before your command"), output_of(text)[-3:]) == (True, "\n42")
    assert "notice" not in text


def test_a_port_and_a_wait_on_shells_and_other_sessions(agent, server, gate):
    text = agent.run(shlex.join([sys.executable, "-c", SILENT_SERVER]), listening=True)
    connect_to(text)
    assert "shell is busy" in text
    agent.write(shell := id_in(text), keys=["C-c"])
    script = f"{{ {gate.script}; exec {shlex.join([sys.executable, '-c', SILENT_SERVER])}; }} &"
    assert "pty_wait with listening" in agent.run(script, listening=True)
    gate.open()
    connect_to(agent("wait", listening=True))

    job, _ = agent.sh("read x; exit 2")
    agent.run(f"{gate.script}; false", wait_seconds=0)
    waiting = agent.start("wait", ids=[job, shell], input_wanted=False)
    gate.open()
    assert agent.result(waiting).startswith(f"{shell}: exit code 1")
    waiting = agent.start("wait", ids=[shell, job], input_wanted=False)
    api_of(server, job).Write(id=job, text="\n")
    assert agent.result(waiting).startswith(f"{job}: exited 2")


def test_the_shell_and_then_the_script_are_held_and_the_agent_is_told_of_each(serve, make_host):
    server = serve(permissions("ask spawn *"))
    agent, approver = (
        make_host("--address", server.address, cwd=server.project).agent(),
        server.api(),
    )
    shell = id_in(text := agent.run("echo one; echo two"))
    (ask,) = asks(approver)
    assert f"ptyrpc approve {ask.id}" in text
    assert "held for approval" in agent.run("true", fails=True)

    approver.AnswerAsk(id=ask.id, decision=ONCE)
    text = agent("wait", id=shell)
    (ask,) = asks(approver)
    assert f"ptyrpc approve {ask.id}" in text

    server.crash()
    approver = server.start().api()
    text = agent("wait", id=shell)
    (ask,) = asks(approver)
    assert f"ptyrpc approve {ask.id}" in text
    approver.AnswerAsk(id=ask.id, decision=ONCE)
    news = agent.news()
    assert (news.count("exit code 0"), output_of(news)) == (1, "one\ntwo")
    assert agent.ask("take_news") == {"text": ""}


def test_a_command_that_ends_while_the_server_is_down_is_told(serve, make_host, gate):
    server = serve()
    agent = make_host("--address", server.address, cwd=server.project).agent()
    agent.run(f"{gate.script}; (exit 8)", wait_seconds=0)
    server.crash()
    gate.open()
    server.start()
    assert "exit code 8" in agent.news()


def test_a_named_owner_is_left_with_no_idle_shell(server, api, make_host):
    host = make_host("--address", server.address, "--owner", api.owner)
    idle, with_job = id_in(Agent(host).run("true")), id_in(host.agent().run("sleep 600 &"))
    assert host.close() == ""
    assert session_named(api, idle).HasField("exit")
    assert not session_named(api, with_job).HasField("exit")
    api_of(server, with_job).CloseOwner()


def test_an_old_conversation_gives_up_its_shell_but_not_its_directory(server, api, make_host):
    host = make_host("--address", server.address)
    old = host.agent()
    shell = id_in(old.run("cd /usr"))
    for _ in range(16):
        host.agent()("list")
    eventually(lambda: session_named(api, shell).HasField("exit"))
    text = old.run("pwd")
    assert (output_of(text), "This is a new one" in text) == ("/usr", True)
