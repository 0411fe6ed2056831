"""Retries of Run, and shells that outlive their server."""

import os
import signal

from ptyrpc.v1 import wait_pb2
from tests.durability.disks import LimitedDisk
from tests.harness import eventually, parent_of, refused, seconds
from tests.shell.support import Shell, done


def test_a_request_id_runs_once(shell, tmp_path):
    request = {"id": shell.id, "script": "echo x >>tally; echo a", "request_id": "r"}
    racing = [shell.api.Run.future(**request) for _ in range(10)]
    first = done(racing[0].result().result)
    assert all(call.result().result.command == first.command for call in racing)
    for _ in range(6):
        shell.run("true")
    shell.reading("cat")
    with refused("REQUEST_ID_REUSED"):
        shell.start("other", request_id="r")
    assert done(shell.api.Run(**request).result).command == first.command
    shell.api.Kill(id=shell.id)
    late = done(shell.api.Run(**request).result)
    assert (late.command, late.text) == (first.command, "a\n")
    assert (tmp_path / "tally").read_text() == "x\n"


def test_a_refused_run_may_be_sent_again(api):
    shell = Shell(api)
    shell.reading("cat")
    with refused("SHELL_BUSY"):
        shell.start("echo a", request_id="r")
    shell.type(keys=["C-d"])
    assert shell.run("echo a", request_id="r").text == "a\n"


def test_commands_that_end_while_the_server_is_down(serve, program):
    server = serve()
    shell, leaving = Shell(server.api(), program), Shell(server.api(), program)
    shell.run("mkfifo go leave; kept=1")
    script = "echo ran; cat go; echo x >>tally; (exit 3)"
    running = shell.start(script, request_id="r", pattern="ran")
    exiting = leaving.start("echo ran; cat leave; exit 4", pattern="ran")
    keeper = parent_of(exiting.session.pid)
    server.crash()
    (server.project / "go").write_text("late\n")
    (server.project / "leave").write_text("")
    eventually(lambda: (server.project / "tally").exists() and keeper not in server.processes())
    shell.api = leaving.api = server.start().api()

    ended = shell.finish(running.position)
    assert (ended.text, ended.command.number, ended.command.exit_code) == ("late\n", 2, 3)
    assert shell.run(script, request_id="r").text == "ran\nlate\n"
    assert shell.outcome("echo $kept; cat tally") == ("1\nx\n", 0)
    assert [command.exit_code for command in shell.commands()] == [0, 3, 0]
    gone = leaving.api.wait(leaving.id, exiting.position, command_done=True)
    assert (gone.reason, gone.command.exit_code) == (wait_pb2.REASON_EXIT, 4)


def test_a_run_that_was_still_waiting_for_the_prompt_at_a_crash_runs_once(serve):
    server = serve()
    shell = Shell(server.api())
    pid = shell.run("true").session.pid
    shell.api.wait(shell.id, input_wanted=True)
    os.kill(pid, signal.SIGSTOP)
    calls = [
        shell.api.Run.future(id=shell.id, script="echo x >>tally", request_id=name) for name in "ab"
    ]
    # The refusal of one shows that the other has reached the keeper.
    (request_id,) = eventually(
        lambda: [name for name, other in zip("ba", calls, strict=True) if other.done()]
    )
    server.crash()
    shell.api = server.start().api()
    retry = shell.api.Run.future(id=shell.id, script="echo x >>tally", request_id=request_id)
    os.kill(pid, signal.SIGCONT)
    assert done(retry.result().result).command.number == 2
    assert (server.project / "tally").read_text() == "x\n"


def test_on_a_full_disk_a_command_ends_once_its_output_is_stored():
    disk = LimitedDisk("")
    try:
        shell = Shell(disk.server.start().api())
        shell.run("true")
        with disk.kept_full(), refused("HOST_EXHAUSTED"):
            shell.start("touch made #" + "x" * 20_000)
        shell = Shell(shell.api)
        shell.run("true")
        with disk.kept_full():
            held = shell.start("seq 2000; (exit 3)", idle=seconds(0.3))
            assert held.reason == wait_pb2.REASON_IDLE
        ended = shell.finish(held.command.start_position)
        assert ended.text.split() == [str(number) for number in range(1, 2001)]
        assert shell.outcome("echo $?; ls") == ("3\n", 0)
    finally:
        disk.server.close()


def test_a_lost_session_with_a_damaged_journal_lists_what_is_left(serve):
    server = serve()
    shell = Shell(server.api())
    shell.run("echo a")
    running = shell.reading("cat")
    server.crash()
    os.kill(parent_of(running.session.pid), signal.SIGKILL)
    with (server.state_dir / "sessions" / shell.id / "commands").open("ab") as journal:
        journal.write(b"\x05\0\0\0\0\0\0\0{\xff")
    shell.api = server.start().api()
    result = shell.api.wait(shell.id, running.position, command_done=True)
    assert (result.reason, result.command) == (wait_pb2.REASON_EXIT, running.command)
    assert [command.script for command in shell.commands()] == ["echo a", "cat"]
