"""The audit log has each spawn's workdir, and one entry for each end of a session or command."""

import os
import signal

from ptyrpc.protocol.commands import JournalReader
from ptyrpc.protocol.state import load_state
from tests.access.test_audit import VALUE
from tests.harness import eventually


def exits(server, action, *fields):
    entries = (entry for entry in server.audit() if entry["action"] == action)
    return [tuple(entry.get(field) for field in fields) for entry in entries]


def test_a_session_has_its_workdir_and_its_end(serve, tmp_path):
    server = serve()
    api = server.api("task")
    failed = api.run("exit 3", workdir=str(tmp_path)).session.id
    api.Kill(id=(killed := api.spawn("sleep", "100")), cleanup=True)
    lost = api.spawn("cat")
    os.kill(load_state(f"{server.state_dir}/sessions/{lost}").keeper_pid, signal.SIGKILL)
    api.finish(lost)
    assert exits(server, "spawn", "session", "workdir")[:2] == [
        (failed, str(tmp_path)),
        (killed, str(server.project)),
    ]
    assert exits(server, "SessionExit", "session", "resources", "exit_code", "signal", "cause") == [
        (failed, ["sh -c 'exit 3'"], 3, None, "FINISHED"),
        (killed, ["sleep 100"], 143, "SIGTERM", "KILL"),
        (lost, ["cat"], -1, None, "LOST"),
    ]
    assert set(exits(server, "SessionExit", "principal", "owner")) == {("local", "task")}


def test_each_command_has_its_exit_code_and_no_assigned_value(serve):
    server = serve()
    api = server.api()
    shell = api.spawn("bash", shell=True)
    for script in ("cd /usr", "ls --color=never nothing", f"export KEY={VALUE}", ": " + "x" * 2000):
        api.Run(id=shell, script=script)
    api.Write(id=shell, text="(exit 7)\n")
    eventually(lambda: len(exits(server, "CommandExit")) == 5)
    api.Run(id=shell, script="exit 9")
    api.finish(shell)
    assert exits(server, "CommandExit", "number", "resources", "exit_code") == [
        (1, ["cd /usr"], 0),
        (2, ["ls --color=never nothing"], 2),
        (3, ["export KEY=<more>"], 0),
        (4, [f": {'x' * 1022}<more>"], 0),
        (5, ["(exit 7)"], 7),
        (6, ["exit 9"], 9),
    ]
    assert (["ls --color=never nothing"], "/usr") in exits(server, "spawn", "resources", "workdir")
    assert server.audit()[-1]["action"] == "SessionExit"
    assert VALUE not in str(server.audit())


def test_what_ends_while_no_server_is_up_is_audited_once(serve, tmp_path):
    server = serve()
    api = server.api()
    before = api.run("exit 1").session.id
    gate = f"until [ -e {tmp_path}/go ]; do sleep 0.01; done"
    meanwhile = api.sh(f"{gate}; exit 2")
    stays, leaves = api.spawn("bash", shell=True), api.spawn("bash", shell=True)
    api.Run(id=stays, script="(exit 3)")
    api.Run(id=stays, script=f"echo waiting; {gate}; (exit 4)", wait={"pattern": "^waiting"})
    api.Run(id=leaves, script=f"echo waiting; {gate}; exit 5", wait={"pattern": "^waiting"})
    server.crash()
    (tmp_path / "go").touch()
    sessions = f"{server.state_dir}/sessions"

    def all_have_ended():
        journal = JournalReader(f"{sessions}/{stays}")
        journal.close()
        states = [load_state(f"{sessions}/{each}") for each in (meanwhile, leaves)]
        return journal.commands()[-1].end and all(state and state.exit for state in states)

    eventually(all_have_ended)
    server.start()
    server.restart().api().Run(id=stays, script="(exit 6)")
    assert sorted(exits(server, "SessionExit", "exit_code", "session")) == [
        (1, before),
        (2, meanwhile),
        (5, leaves),
    ]
    commands = sorted(exits(server, "CommandExit", "exit_code", "session"))
    assert commands == [(3, stays), (4, stays), (5, leaves), (6, stays)]
