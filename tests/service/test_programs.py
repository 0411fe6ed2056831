"""Real programs, driven only by waiting for their prompts and output."""

import sys
import urllib.request

import pytest

from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import SHELL, need


@pytest.mark.parametrize(
    ("argv", "question"),
    [
        (SHELL, "echo $(({0} * 7 + 100000))"),
        (SHELL, "expr {0} '*' 7 + 100000 | cat"),
        ([sys.executable, "-q"], "{0} * 7 + 100000"),
        (["node"], "{0} * 7 + 100000"),
    ],
    ids=["bash", "bash pipelines", "python", "node"],
)
def test_each_of_200_replies_holds_its_own_answer(api, argv, question):
    session_id = api.prompt(need(argv[0]), *argv[1:])
    for number in range(1, 201):
        result = api.type(session_id, question.format(number), keys=["Enter"])
        answers = [line for line in result.text.split("\n") if line.isdigit()]
        assert (result.reason, answers) == (pb.REASON_INPUT_WANTED, [str(number * 7 + 100_000)])


def test_bash_has_job_control(api):
    shell = api.prompt(*SHELL)
    api.type(shell, "sh -c 'echo run$((1+1)); exec sleep 300'\n", pattern="run2")
    assert "Stopped" in api.type(shell, keys=["C-z"]).text
    assert "Running" in api.type(shell, "bg; jobs\n").text
    api.type(shell, "kill %1; wait; cat\n")
    assert api.type(shell, "to cat\n").text == "to cat\nto cat\n"
    api.type(shell, keys=["C-d"])
    assert api.type(shell, "exit 9\n").session.exit.code == 9


def test_ctrl_c_stops_a_running_job_and_not_its_shell(api):
    shell = api.prompt(*SHELL)
    api.type(shell, "sh -c 'echo run$((1+1)); exec sleep 300'\n", pattern="run2")
    assert api.type(shell, keys=["C-c"]).reason == pb.REASON_INPUT_WANTED
    assert "\n130\n" in api.type(shell, "echo $?\n").text


def test_pdb_runs_to_a_breakpoint(api, tmp_path):
    (program := tmp_path / "bug.py").write_text("def f(x):\n    return x + 1\n\nf(41)\n")
    pdb = api.prompt(sys.executable, "-m", "pdb", str(program))
    assert "Breakpoint 1" in api.type(pdb, "break 2\n").text
    assert "-> return x + 1" in api.type(pdb, "continue\n").text
    assert api.type(pdb, "p x\n").text == "p x\n41\n(Pdb) "


def test_getpass_is_answered_without_an_echo(api):
    session_id = api.spawn(sys.executable, "-c", "import getpass; print(len(getpass.getpass()))")
    result = api.wait(session_id, input_wanted=True)
    assert (result.text, result.secret) == ("Password: ", True)
    result = api.type(session_id, "hunter2", keys=["Enter"])
    assert (result.reason, result.text) == (pb.REASON_EXIT, "\n7\n")


def test_vim_edits_and_saves_a_file(api, tmp_path):
    (file := tmp_path / "note.txt").write_text("first\nthird\n")
    vim = api.prompt(need("vim"), "--clean", "-n", str(file))
    api.type(vim, keys=["Down", "O"])
    api.Write(id=vim, text="second é", paste=True, keys=["Escape"])
    api.Write(id=vim, text=":wq", keys=["Enter"])
    assert api.finish(vim).session.exit.code == 0
    assert file.read_text() == "first\nsecond é\nthird\n"


def test_a_server_on_port_0_tells_its_port(api, tmp_path):
    (tmp_path / "page").write_text("served")
    reply = api.Spawn(
        command=sys.executable,
        args=["-m", "http.server", "--bind", "127.0.0.1", "0"],
        workdir=str(tmp_path),
        description="a web server",
        wait={"pattern": r"port (\d+) "},
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{reply.result.groups[0]}/page") as page:
        assert page.read() == b"served"
    api.expect(reply.session.id, "GET /page.* 200", reply.result.position)
