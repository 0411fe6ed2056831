"""What commands tell their user beside the output: holds, evictions, leftovers and long lines."""

import json
import re
import shlex

from ptyrpc.client import AsyncClient, Client
from ptyrpc.client.long_lines import async_excerpts, excerpts
from ptyrpc.v1 import permission_service_pb2, session_pb2
from tests.access.configs import asks
from tests.cli.conftest import ASK_ALWAYS
from tests.harness import eventually, need

ASK_ABOUT_EVERYTHING = '[permissions]\nrules = [{ action = "*", resource = "*", effect = "ask" }]'
LONG_LINES = """
import sys
print("c" * 3000)
for before in (6000, 10, 1990, 3000):
    print("é" * before + "NEEDLE" + "b" * 6000)
"""


def test_case_32_a_held_call_says_how_to_approve_it(make_cli, serve):
    server = serve(ASK_ABOUT_EVERYTHING)
    cli = make_cli(PTYRPC_ADDRESS=server.address)

    def approved(*args, actions):
        process = cli.start(args[0], "--json", *args[1:], cwd=server.project)
        line = process.stderr.readline().decode()
        told, command = re.search(r"waiting for approval \((.*)\).*`(.*)`", line).groups()
        assert shlex.split(command)[-2:] == ["--address", server.address]
        cli(*shlex.split(command)[1:])
        out, err = process.communicate(timeout=90)
        assert (set(told.split(", ")), err, process.returncode) == (actions, b"", 0)
        return json.loads(out)

    session_id = approved("spawn", "-e", "A=1", "cat", actions={"spawn", "env"})["session"]["id"]
    approved("write", session_id, "hello", "--enter", actions={"input"})
    assert approved("kill", session_id, actions={"kill"})[0]["outcome"] == "OUTCOME_KILLED"
    shell = approved("spawn", "--shell", actions={"spawn"})["session"]["id"]
    assert approved("exec", shell, "echo a", actions={"spawn"})["text"] == "a\n"
    approved("rm", "-f", shell, actions={"kill"})


def test_held_keys_are_reported_in_a_raw_terminal(terminal, serve):
    server = serve(ASK_ABOUT_EVERYTHING)
    approver = server.api()
    env = {"PTYRPC_ADDRESS": server.address}
    window = terminal("run", "-C", str(server.project), "sh", "-c", "echo name; read x", env=env)
    window.shows("waiting for approval (spawn)")
    approver.AnswerAsk(id=asks(approver)[0].id, decision=permission_service_pb2.DECISION_ONCE)
    window.shows("\nname")
    window.type("Ada", "Enter")
    window.shows("waiting for approval (input)")
    # In raw mode a bare LF would leave the cursor at the end of the message.
    eventually(lambda: window.screen().cursor.column == 0)


def test_approvals_of_several_projects_say_which(make_cli, serve, tmp_path):
    server = serve(f"{ASK_ALWAYS}\n[server]\nproject_from_caller = true")
    api, projects = server.api(), [str(server.project), str(tmp_path)]
    for project in projects:
        held = api.Spawn.future(command="true", description="a test", project=project)
        api.AnswerAsk(id=asks(api)[0].id, decision=permission_service_pb2.DECISION_ALWAYS)
        held.result()
    table = make_cli(PTYRPC_ADDRESS=server.address)("approvals", "list")[0]
    assert [row.split()[4] for row in table.splitlines()] == ["PROJECT", *projects]


def test_the_environment_flags(cli):
    def seen(*flags):
        script = "echo ${LC_TIME-no} ${API_KEY-no} ${GRPC_VERBOSITY-no}"
        return cli("run", *flags, "sh", "-c", script, env={"LC_TIME": "C", "API_KEY": "k"})[0]

    assert seen() == "C no no\n"
    assert seen("--inherit-env") == "C k no\n"
    assert seen("--clean-env", "--env", "API_KEY") == "no k no\n"
    assert "not both" in cli.fails("spawn", "--inherit-env", "--clean-env", "true", status=2)


def test_case_37_run_names_the_daemon_that_it_ended_and_the_session_that_it_evicted(
    cli, api, tmp_path
):
    oldest, *_ = [api.run("true").session.id for _ in range(5)]
    evicted, leftovers = cli("run", need("ssh-agent"), "-a", tmp_path / "agent")[1].splitlines()
    assert evicted.endswith(f"were removed: {oldest}")
    assert re.match("ptyrpc: ssh-agent outlived the command.*in the foreground", leftovers)


def test_case_45_read_shows_the_part_around_a_match_and_pages_along_a_line(cli, api):
    api.finish(session_id := api.spawn("python3", "-c", LONG_LINES))
    context, *matches = cli("read", session_id, "--pattern=NEEDLE", "--context=1")[0].splitlines()
    assert context == "c" * 2000 + " [line cut]"
    assert matches[0] == f"[5500 characters before] {'é' * 500}NEEDLE{'b' * 1494} [line cut]"
    assert ["éNEEDLEb" in line for line in matches] == [True] * 4
    assert cli("read", session_id, "--column=2990", "--limit=1")[0] == "c" * 10 + "\n"


async def test_excerpts_of_a_tail_a_narrow_width_and_too_many_matches(server, api):
    api.finish(session_id := api.spawn("python3", "-c", LONG_LINES))
    with Client(server.address, owner=api.owner) as client:
        lines = client.read(session_id, pattern="NEEDLE", tail=True, limit=3).lines
        narrow = excerpts(client, session_id, lines, width=16)
    assert [(each.number, each.text) for each in narrow] == [
        (number, "ééééNEEDLEbbbbbb") for number in (3, 4, 5)
    ]
    async with AsyncClient(server.address, owner=api.owner) as client:
        *_, fetched, hidden = await async_excerpts(client, session_id, lines, most_reads=1)
    assert "NEEDLE" in fetched.text
    assert hidden.marked().endswith("é [line cut; the match is at column 3000]")


def test_rendered_text_the_alternate_screen_and_stopped_processes(cli, api):
    script = (
        r"printf 'old\n\033[Anew\n'; read x; sleep 100 & kill -STOP $!; "
        r"until grep -q stopped /proc/$!/status; do :; done; printf '\033[?1049h\033[Hmenu'; read x"
    )
    out, err = cli("spawn", "--rendered", "--input-wanted", "sh", "-c", script)
    assert err.startswith("new\nptyrpc: waiting for input")
    out, err = cli("write", session_id := out.strip(), "--enter", "--rendered", "--pattern=menu")
    assert out == "menu\n"
    assert "alternate screen" in err
    assert re.search("(sleep|sh) is stopped by a signal", err)
    assert cli.json("wait", session_id, "--rendered", "--input-wanted")["alternate"]


def test_a_lease_ends_the_sessions_of_a_watcher_that_has_gone(cli, api):
    api.run("true", notify_on_exit=True)
    session_id = api.spawn("cat")
    watcher = cli.start("watch", "--notices", "--lease", "1s")
    watcher.stdout.readline()
    watcher.kill()
    assert api.finish(session_id).session.exit.cause == session_pb2.CAUSE_OWNER_CLOSED
