"""Handing a session to a person, who types a password or takes control, and getting it back."""

import http.server
import os
import re
import shlex
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import ExitStack, contextmanager

import pytest

from ptyrpc.client import Client, Until
from tests.cli.conftest import PTYRPC, Terminal
from tests.harness import eventually, need
from tests.mcp.host import ENTER, Agent, api_of, output_of, session_named

PASSWORD = "correct-horse"
# The programs must not contain the password, because a session's title shows its command.
LOGIN = """
from getpass import getpass
while getpass()[::-1] != "esroh-tcerroc":
    print("Sorry, try again.")
print("Welcome")
input("db> ")
"""


class Person:
    """Somebody who reaches the agent's session through the SDK."""

    def __init__(self, client, session_id):
        self.client, self.id, self.token = client, session_id, ""

    @contextmanager
    def in_control(self):
        with self.client.take_control(self.id) as control:
            self.token = control.token
            yield
        self.token = ""

    def type(self, line, until=None):
        """Type a line, and wait for a pattern if one is given."""
        position = self.client.write(self.id, line, keys=ENTER, control_token=self.token).position
        if until:
            assert self.client.wait(self.id, Until(pattern=until), position=position).line


@pytest.fixture
def person_at(server):
    with ExitStack() as stack:

        def make(session_id):
            owner = session_named(server.api(), session_id).owner
            client = Client(server.address, owner=owner, auto_acknowledge=False)
            return Person(stack.enter_context(client), session_id)

        yield make


@pytest.fixture(autouse=True)
def no_result_has_the_password(monkeypatch):
    def checking(method):
        def checked(*args, **options):
            result = method(*args, **options)
            assert PASSWORD not in str(result)
            return result

        return checked

    monkeypatch.setattr(Agent, "result", checking(Agent.result))
    monkeypatch.setattr(Agent, "ask", checking(Agent.ask))


def command_in(text, session_id):
    """Check that a result hands a prompt over, and return the command that it gives the person."""
    assert "Never ask for the password in chat" in text
    attach, console = (shlex.split(each) for each in re.findall("`(ptyrpc .*?)`", text))
    assert attach[:4] == ["ptyrpc", "attach", "--take-control", session_id]
    assert console == ["ptyrpc", "console", *attach[4:]]
    return attach


def login(agent):
    session_id, text = agent.spawn(sys.executable, "-c", LOGIN)
    assert text.startswith(f"{session_id}: waiting for a password\n")
    command_in(text, session_id)
    return session_id


def start_waiting(agent, **arguments):
    return agent.start("wait", **{"wait_seconds": 60, **arguments})


def test_the_person_types_the_password_with_the_command_that_the_agent_was_given(
    serve, make_host, tmp_path
):
    directory = tmp_path / "it's here"
    directory.mkdir()
    server = serve(listen=f"unix:{directory}/s")
    agent = make_host("--address", "unix:s", cwd=directory).agent()
    session_id, text = agent.spawn(sys.executable, "-c", LOGIN)
    waiting = start_waiting(agent, id=session_id)

    window = Terminal(server.api(), [*PTYRPC, *command_in(text, session_id)[1:]], {}, 24, 80)
    window.shows("Password:")
    eventually(lambda: session_named(server.api(), session_id).controller)
    window.type(PASSWORD, "Enter")
    window.shows("db>")
    window.type("", "C-]")
    text = agent.result(waiting)
    assert text.startswith(f"{session_id}: waiting for input\nThe program has moved past")
    assert output_of(text) == "Password:\nWelcome\ndb> "
    for tool in ("read", "screen"):
        assert "in chat" not in agent(tool, id=session_id)
    agent("list")


def test_every_result_that_shows_a_password_prompt_hands_it_over(agent):
    script = "read x; " + shlex.join([sys.executable, "-c", LOGIN])
    session_id, _ = agent.sh(script)
    results = [
        agent.write(session_id),
        agent("wait", id=session_id, wait_seconds=0),
        agent("wait", id=session_id, pattern="never", wait_seconds=0),
        agent("screen", id=session_id),
        agent("read", id=session_id),
        agent.write(session_id, "wrong", pattern="^Password"),
    ]
    for text in results:
        command_in(text, session_id)
    assert "ran out\nIt is still waiting for a password.\n(no new output)" in results[1]


def test_a_wait_goes_on_until_the_prompt_is_answered_and_tells_of_a_second_prompt(agent, person_at):
    person = person_at(session_id := login(agent))
    assert "still waiting for a password" in agent("wait", id=session_id, wait_seconds=0.6)
    for aim in ({}, {"pattern": "Welcome"}):
        waiting = start_waiting(agent, id=session_id, **aim)
        person.type("wrong")
        text = agent.result(waiting)
        assert text.startswith(f"{session_id}: waiting for a password\n")
        assert ("password again" in text, "Sorry, try again." in text) == (True, True)
        command_in(text, session_id)

    waiting = start_waiting(agent, id=session_id)
    with person.in_control():
        pass  # The person leaves without answering, so the wait goes on.
    person.type(PASSWORD)
    assert output_of(agent.result(waiting)).endswith("Welcome\ndb> ")


def test_a_wait_goes_on_while_the_person_stays_attached(agent, person_at):
    person = person_at(session_id := login(agent))
    with person.in_control():
        text = agent("wait", id=session_id, wait_seconds=0)
        assert ("has control" in text, "in chat" in text, "attach" in text) == (True, True, False)
        person.type("wrong", until="Password")
        person.type(PASSWORD, until="db>")
        text = agent("wait", id=session_id, wait_seconds=0.6)
        assert "still waiting for control to be given back" in text
        assert ("moved past the password prompt" in text, "Welcome" in text) == (True, True)
        waiting = start_waiting(agent, id=session_id)
    assert "waiting for input\nControl has been given back" in agent.result(waiting)
    assert "exited 0" in agent.write(session_id, "quit")


def test_a_program_that_moves_on_in_silence_ends_the_wait(agent, person_at):
    session_id, _ = agent.spawn("bash", "-c", "read -s x; sleep 600")
    waiting = start_waiting(agent, id=session_id, wait_seconds=600)
    person_at(session_id).type(PASSWORD)
    assert agent.result(waiting).startswith(f"{session_id}: still running\nThe program has moved")


def test_a_wait_on_several_sessions_passes_over_an_unanswered_prompt(agent, server, person_at):
    locked, (job, _) = login(agent), agent.sh("read x; exit 3")
    assert "still waiting for a password" in agent(
        "wait", ids=[job, locked], input_wanted=False, wait_seconds=0
    )
    api_of(server, job).type(job, "\n", pattern="never")
    assert agent("wait", ids=[locked, job]).startswith(f"{job}: exited 3")
    waiting = start_waiting(agent, ids=[locked, job])
    person_at(locked).type(PASSWORD)
    assert "Welcome" in agent.result(waiting)


def test_a_prompt_in_a_shell_is_handed_over_until_its_command_ends(agent, person_at):
    text = agent.run('read -s -p "Token: " token; echo "${#token} characters"')
    person = person_at(shell := text.partition(":")[0])
    command_in(text, shell)
    command_in(agent.run("true", fails=True), shell)
    waiting = start_waiting(agent)
    with person.in_control():
        person.type(PASSWORD)
        text = agent.result(waiting)
        assert text.startswith(f"{shell}: exit code 0\n")
        assert ("13 characters" in text, "has control" in text) == (True, True)
        waiting = start_waiting(agent)
    assert agent.result(waiting).startswith(f"{shell}: at its prompt\nControl has been given back")
    assert output_of(agent.run('echo "${#token}"')) == "13"


def test_a_prompt_in_zsh_is_answered_with_the_write_command(agent, server):
    shell, _ = agent.spawn(need("zsh"), shell=True)
    command_in(agent.run('read -s "token?Token: "; echo "${#token} characters"', id=shell), shell)
    waiting = start_waiting(agent, id=shell)
    write = [*PTYRPC, "write", shell, "--stdin", "--enter", "--address", server.address]
    subprocess.check_output(write, input=PASSWORD, text=True)
    text = agent.result(waiting)
    assert (text.startswith(f"{shell}: exit code 0"), "13 characters" in text) == (True, True)


def test_a_refused_agent_waits_for_control_and_sees_what_the_person_did(agent, person_at, tmp_path):
    person = person_at(shell := agent.run(f"cd {tmp_path}").partition(":")[0])
    with person.in_control():
        refused = agent.run("touch ran", fails=True)
        assert refused.startswith('Nothing was run (SESSION_CONTROLLED). A person ("local") has')
        assert "Nothing was typed" in agent.write(shell, "touch typed", fails=True)
        assert 'A person ("local") has control' in agent("list")
        waiting = start_waiting(agent)
        person.type("echo $((20 + 1))", until="^21")
        person.type("echo $((20 + 2)); cat", until="^22")
    text = agent.result(waiting)
    assert text.startswith(f"{shell}: waiting for input\nControl has been given back")
    assert {"21", "22"} <= set(output_of(text).split("\n"))
    assert "has control" not in agent("list")
    assert not list(tmp_path.iterdir())


def test_an_agent_that_waits_for_control_hears_if_the_prompt_was_left_unanswered(agent, person_at):
    with person_at(session_id := login(agent)).in_control():
        assert "SESSION_CONTROLLED" in agent.write(session_id, keys=["C-c"], fails=True)
        waiting = start_waiting(agent, id=session_id)
    text = agent.result(waiting)
    assert "given back" in text
    command_in(text, session_id)


def test_a_prompt_does_not_end_a_wait_during_which_a_person_took_control(
    agent, person_at, tmp_path
):
    os.mkfifo(gate := tmp_path / "gate")
    session_id, _ = agent.sh(f"read go < {gate}; cat", wait_seconds=0)
    waiting = start_waiting(agent, id=session_id)
    agent.host.progress(waiting)
    with (person := person_at(session_id)).in_control():
        gate.write_text("\n")
        agent.host.progress(waiting)
        person.type("hello", until="hello")
    text = agent.result(waiting)
    assert (text.startswith(f"{session_id}: waiting for input"), "hello" in text) == (True, True)


def test_the_end_of_a_session_ends_a_wait_for_control(agent, person_at):
    person = person_at(session_id := agent.sh("read x; exit 4")[0])
    with person.in_control():
        waiting = start_waiting(agent, id=session_id)
        person.type("")
        text = agent.result(waiting)
    assert (text.startswith(f"{session_id}: exited 4"), "control" in text) == (True, False)


def test_an_idle_agent_hears_of_a_later_prompt_and_of_its_answer(agent, person_at):
    script = "read x; " + shlex.join([sys.executable, "-c", LOGIN])
    person = person_at(session_id := agent.sh(script)[0])
    person.type("")
    for answer in ("wrong", PASSWORD):
        news = agent.news()
        assert f"Handover notice: {session_id}: waiting for a password\n" in news
        command_in(news, session_id)
        with person.in_control():
            person.type(answer, until="Password|db>")
    news = agent.news()
    assert ("moved past the password prompt" in news, "Welcome" in news) == (True, True)
    assert "notice" not in agent("wait", id=session_id)


def test_a_watch_that_matches_a_password_prompt_hands_it_over(agent, person_at):
    session_id, _ = agent.spawn("bash", "-c", "read x; read -s -p 'PIN: ' x")
    agent("watch", id=session_id, pattern="PIN")
    person_at(session_id).type("")
    command_in(agent.news(), session_id)


def test_a_pause_before_the_second_prompt_is_not_taken_for_success(agent, person_at):
    """sudo and su prompt on /dev/tty, and pause before they reject a password."""
    prompt = "stty -echo; printf 'Password: ' > /dev/tty; read x < /dev/tty; stty echo; echo"
    session_id, _ = agent.sh(f"while :; do {prompt}; sleep 0.5; echo Sorry; done")
    waiting = start_waiting(agent, id=session_id)
    person_at(session_id).type("wrong")
    text = agent.result(waiting)
    assert "Sorry" in text
    command_in(text, session_id)


def test_a_prompt_in_raw_mode_is_recognised_by_its_words(agent, person_at):
    script = "read -s -n 13 -p '[sudo] password for ada: ' x; echo; read -p 'Saved. Name: '"
    session_id, text = agent.spawn("bash", "-c", script)
    assert text.startswith(f"{session_id}: waiting for input")
    command_in(text, session_id)
    waiting = start_waiting(agent, id=session_id, pattern="Name")
    with (person := person_at(session_id)).in_control():
        person.client.write(session_id, PASSWORD, control_token=person.token)
    assert "Saved" in agent.result(waiting)
    assert "in chat" not in agent("wait", id=session_id)


def test_ssh_keygen_asks_twice(agent, person_at, tmp_path):
    text = agent.run(f"{need('ssh-keygen')} -q -t ed25519 -f {tmp_path}/key")
    person = person_at(shell := text.partition(":")[0])
    for _ in range(2):
        command_in(text, shell)
        waiting = start_waiting(agent)
        person.type(PASSWORD)
        text = agent.result(waiting)
    assert text.startswith(f"{shell}: exit code 0")
    subprocess.check_output(["ssh-keygen", "-y", "-P", PASSWORD, "-f", tmp_path / "key"])


class PrivateRepository(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        credentials = b64encode(f"ada:{PASSWORD}".encode()).decode()
        self.send_response(200 if self.headers["Authorization"] == f"Basic {credentials}" else 401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()

    def log_message(self, *args):
        pass


def test_the_agent_gives_git_a_name_and_the_person_gives_it_the_password(agent, person_at):
    with (
        http.server.HTTPServer(("127.0.0.1", 0), PrivateRepository) as remote,
        ExitStack() as stack,
    ):
        threading.Thread(target=remote.serve_forever).start()
        stack.callback(remote.shutdown)
        url = f"http://127.0.0.1:{remote.server_port}/shop.git"
        git = f"no_proxy='*' GIT_TERMINAL_PROMPT=1 {need('git')} -c credential.helper="
        text = agent.run(f"{git} ls-remote {url}")
        assert ("Username" in text, "in chat" in text) == (True, False)
        person = person_at(shell := text.partition(":")[0])
        command_in(agent.write(shell, "ada"), shell)
        waiting = start_waiting(agent)
        with person.in_control():
            person.type(PASSWORD)
        assert agent.result(waiting).startswith(f"{shell}: exit code 0")
