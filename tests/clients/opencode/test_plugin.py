"""The plugin in the real OpenCode. OpenCode is slow to start, so the tests share one."""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ptyrpc.mcp.arguments import INSTRUCTIONS
from ptyrpc.mcp.tools import TOOLS
from ptyrpc.v1 import session_pb2
from tests.clients.opencode.host import Chat, OpenCode
from tests.harness import PTYRPC, eventually, is_alive, parent_of

pytestmark = [pytest.mark.timeout(300), pytest.mark.xdist_group("opencode")]


@pytest.fixture(scope="module")
def opencode():
    with closing(OpenCode()) as opencode:
        opencode.await_log("listening on")
        yield opencode


@pytest.fixture(scope="module")
def project(opencode):
    return opencode.project("first")


def await_news_so_far(project):
    """Return once the plugin has handled all earlier news, by sending more news after it."""
    marker = project.chat()
    job = marker.start_job("true")
    marker.end_turn()
    job.release()
    assert job.id in marker.hear()
    marker.end_turn()


def test_an_idle_agent_is_woken_once_by_a_failure_and_searches_the_output(project):
    model = {"providerID": "scripted", "modelID": "other"}
    chat = project.chat(agent="plan", model=model, variant="deep")
    for name, tool in TOOLS.items():
        assert chat.asked.tools[name]["parameters"] == tool.arguments.input_schema()
    [system] = [message for message in chat.asked.body["messages"] if message["role"] == "system"]
    assert INSTRUCTIONS in system["content"]

    job = chat.start_job("echo error: no disk in $PWD; seq 100; exit 3")
    chat.end_turn()
    job.release()
    news = chat.hear()
    assert job.id in news
    assert "exited 3" in news
    assert "no disk" not in news
    found = chat.call("pty_read", id=job.id, pattern="error")
    assert f"error: no disk in {project.directory}" in found
    chat.end_turn()

    await_news_so_far(project)
    _, woken = (message["info"] for message in chat.user_messages())
    assert (woken["agent"], woken["model"]) == ("plan", model | {"variant": "deep"})


def test_a_command_that_outlasts_its_wait_wakes_the_agent_once(project):
    chat, other = project.chat(), project.chat()
    os.mkfifo(gate := project.directory / "run-gate")
    assert "exit code 0, now in /usr" in chat.call("pty_run", script="cd /usr")
    assert str(project.directory) in other.call("pty_run", script="pwd")
    other.end_turn()
    script = f"read go < {gate}; echo built in $PWD; false"
    assert "still running" in chat.call("pty_run", script=script, wait_seconds=0)
    chat.end_turn()
    gate.write_text("\n")
    news = chat.hear()
    assert ("exit code 1" in news, "built in /usr" in news) == (True, True)
    assert "notice" not in chat.call("pty_run", script="true")
    chat.end_turn()
    await_news_so_far(project)
    assert (len(chat.user_messages()), len(other.user_messages())) == (2, 1)


def test_the_sandbox_option_confines_commands(opencode):
    chat = opencode.project("confined", [str(opencode.plugin), {"sandbox": "read-only"}]).chat()
    assert 'sandbox "read-only"' in chat.call("pty_run", script="touch made")
    chat.end_turn()
    assert not (chat.project.directory / "made").exists()
    chat.project.request("POST", "/instance/dispose")


def test_a_watch_wakes_at_its_first_match(project):
    chat = project.chat()
    job = chat.start_job("echo port $((40 + 2)); read x; echo port 43; read x")
    chat.call("pty_watch", id=job.id, pattern=r"port \d+")
    chat.end_turn()
    job.release()
    assert "port 42" in chat.hear()
    job.api.type(job.id, "\n", pattern="port 43")
    chat.end_turn()
    chat.prompt("Anything else?")
    assert "port 43" not in chat.call("pty_list")
    chat.end_turn()
    assert chat.mentions(job) == 1


def test_an_idle_agent_is_woken_by_a_password_prompt_and_again_by_its_answer(project):
    chat = project.chat()
    job = chat.start_job("bash -c 'read -s -p Password: x'; echo Welcome; read x")
    chat.end_turn()
    job.release()
    news = chat.hear()
    assert (f"ptyrpc attach --take-control {job.id}" in news, "in chat" in news) == (True, True)
    chat.end_turn()

    control = job.api.TakeControl(id=job.id)
    job.api.Write(id=job.id, text="correct-horse\n", control_token=next(control).control_token)
    job.api.expect(job.id, "Welcome")
    control.cancel()
    assert "Welcome" in chat.hear()
    assert "correct-horse" not in str(chat.asked.body)
    chat.end_turn()
    assert len(chat.user_messages()) == 3


def test_a_busy_agent_gets_news_in_a_tool_result_and_the_rest_as_one_message(project):
    chat = project.chat()
    carried, *backlog = jobs = [chat.start_job(f"exit {code}") for code in (1, 2, 3)]
    carried.release()
    assert "exited 1" in chat.call("pty_wait", id=carried.id)
    for job in backlog:
        job.release()
        job.await_end()
    await_news_so_far(project)
    assert len(chat.user_messages()) == 1

    chat.asked.say("Done.")
    news = chat.hear()
    assert [job.id in news for job in jobs] == [False, True, True]
    chat.end_turn()
    assert len(chat.user_messages()) == 2


def test_conversations_are_apart_and_deleting_one_ends_only_its_sessions(project):
    deleted, kept = project.chat(), project.chat()
    doomed, spared = deleted.start_job("true"), kept.start_job("true")
    assert doomed.id not in kept.call("pty_list")
    assert "no session" in kept.call("pty_kill", id=doomed.id).lower()
    deleted.end_turn()
    kept.end_turn()

    # The request names no directory, so OpenCode has to find the conversation's own.
    project.opencode.request("DELETE", f"/session/{deleted.id}")
    assert doomed.await_end().exit.cause == session_pb2.CAUSE_OWNER_CLOSED
    assert spared.api.Get(id=spared.id).session.status == session_pb2.STATUS_RUNNING


def test_compaction_gets_a_digest_of_running_and_finished_sessions(project):
    chat = project.chat()
    running, finished = chat.start_job("true"), chat.start_job("exit 5")
    finished.release()
    chat.call("pty_wait", id=finished.id)
    chat.end_turn()

    with ThreadPoolExecutor() as pool:  # The request returns only once the model has answered.
        pool.submit(
            chat.request, "POST", "/summarize", {"providerID": "scripted", "modelID": "usual"}
        )
        digest = chat.hear().rpartition("\n\n")[2]
        chat.end_turn()
    assert running.id in digest
    assert finished.id in digest
    assert "exited 5" in digest


def test_an_abort_cancels_the_call_and_waiting_news_starts_no_turn(project):
    chat = project.chat()
    ended, awaited = chat.start_job("true"), chat.start_job("exit 4")
    streams = ended.api.GetServerInfo().usage.streams
    chat.asked.call("pty_wait", {"id": awaited.id, "wait_seconds": 600})
    eventually(lambda: ended.api.GetServerInfo().usage.streams > streams)
    ended.release()
    ended.await_end()
    await_news_so_far(project)

    streams = ended.api.GetServerInfo().usage.streams
    chat.request("POST", "/abort")
    eventually(lambda: ended.api.GetServerInfo().usage.streams < streams)
    eventually(lambda: chat.mentions(ended))
    awaited.release()
    news = chat.hear()
    assert (ended.id in news, awaited.id in news) == (False, True)
    chat.end_turn()


def test_news_for_a_finished_subagent_goes_to_its_parent(project):
    parent = project.chat()
    task = {"description": "build", "prompt": "Start the build.", "subagent_type": "general"}
    parent.asked.call("task", task)
    [info] = eventually(lambda: parent.request("GET", "/children"))
    child = Chat(project, info["id"])
    child.hear()
    job = child.start_job("exit 6")
    child.end_turn()
    parent.hear()
    parent.end_turn()

    job.release()
    news = parent.hear()
    assert job.id in news
    assert f"task_id {child.id}" in news
    parent.end_turn()
    assert child.mentions(job) == 0


def test_news_does_not_discard_messages_that_the_user_has_undone(project):
    chat = project.chat()
    job = chat.start_job("true")
    chat.end_turn()
    chat.prompt("A mistake.")
    chat.end_turn()
    chat.request("POST", "/revert", {"messageID": chat.user_messages()[-1]["info"]["id"]})
    job.release()
    job.await_end()
    await_news_so_far(project)

    chat.request("POST", "/unrevert")
    assert job.id in chat.hear()
    chat.end_turn()
    assert len(chat.user_messages()) == 3


def test_opencodes_permissions_apply(project):
    chat = project.chat(agent="careful")
    assert set(TOOLS) - set(chat.asked.tools) == {"pty_kill"}
    # The config does not name pty_run, so the setting for pty_spawn covers it.
    calls = {
        "pty_spawn": {"command": "touch", "args": ["made"]},
        "pty_run": {"script": "touch made"},
    }
    for tool, arguments in calls.items():
        chat.asked.call(tool, arguments)
        [ask] = eventually(lambda: project.request("GET", "/permission"))
        assert ask["permission"] == "pty_spawn"
        rejection = {"reply": "reject", "message": "No."}
        project.request("POST", f"/permission/{ask['id']}/reply", rejection)
        assert "rejected" in chat.hear()
    chat.end_turn()

    chat = project.chat(agent="runner")
    assert "exit code 0" in chat.call("pty_run", script="true")
    chat.end_turn()
    assert not (project.directory / "made").exists()


def test_another_directory_outlasts_a_refused_message_and_a_dead_process(opencode, project):
    project.chat().end_turn()
    wrapper = shutil.copy(Path(__file__).with_name("failing_once.ts"), opencode.home)
    command = shutil.which("ptyrpc", path=opencode.env["PATH"])
    other = opencode.project("other", [wrapper, {"command": command, "args": ["--clean-env"]}])
    chat = other.chat()
    assert opencode.processes()[other.mcp_pid()][-2] == "--clean-env"
    job = chat.start_job("pwd")
    chat.end_turn()
    job.release()
    assert f"{other.directory}\n" in chat.hear()
    opencode.await_log("refused on purpose")

    job = chat.start_job("true")
    streams = job.api.GetServerInfo().usage.streams
    chat.asked.call("pty_wait", {"id": job.id, "wait_seconds": 600})
    eventually(lambda: job.api.GetServerInfo().usage.streams > streams)
    os.kill(other.mcp_pid(), signal.SIGKILL)
    assert "ended by SIGKILL" in chat.hear()
    assert "again" in chat.call("pty_spawn", command="echo", args=["again"], description="a test")
    chat.end_turn()
    eventually(lambda: "stopped unexpectedly" in str(chat.user_messages()[-1]))

    mcp = other.mcp_pid()
    other.request("POST", "/instance/dispose")
    eventually(lambda: not is_alive(mcp))
    assert is_alive(project.mcp_pid())


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("absent", {"command": "no-ptyrpc"}, "cannot run no-ptyrpc"),
        ("mistyped", {"args": "--clean-env"}, "must be a list of strings"),
    ],
)
def test_opencode_works_on_and_says_why_if_the_plugin_cannot_start(opencode, name, options, words):
    chat = opencode.project(name, [str(opencode.plugin), options]).chat()
    assert "bash" in chat.asked.tools
    assert not set(TOOLS) & set(chat.asked.tools)
    chat.end_turn()
    opencode.await_log(words)


def test_a_second_projects_session_survives_opencode_quitting(opencode, project):
    """This ends the shared OpenCode, so it has to be the last test."""
    chat = project.chat()
    job = chat.start_job("true")
    chat.end_turn()
    mcp = project.mcp_pid()
    [server] = opencode.pids_with("ptyrpc", "serve")
    assert parent_of(server) not in opencode.processes()

    second = opencode.project("second").directory
    spawn = [*PTYRPC, "spawn", "--", "sh", "-c", "read x; pwd"]
    survivor = subprocess.check_output(spawn, cwd=second, env=opencode.env, text=True).strip()
    opencode.quit()
    assert job.await_end().exit.cause == session_pb2.CAUSE_OWNER_CLOSED
    eventually(lambda: not is_alive(mcp))
    assert is_alive(server)
    assert opencode.api().type(survivor, "\n").text.split() == [str(second)]
