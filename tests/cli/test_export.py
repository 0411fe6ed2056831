"""`ptyrpc export`, as a recording and as text."""

import json
import shlex
import signal
import sys
import time

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.access.configs import principal
from tests.cli.conftest import HOSTILE
from tests.harness import eventually, need

SIZE = {"rows": 24, "columns": 80}
# Writes each of its arguments, which are Python literals of bytes, with a pause after each.
PIECES = """
import ast, os, sys, time
for piece in sys.argv[1:]:
    os.write(1, ast.literal_eval(piece))
    time.sleep(0.06)
"""
PROGRESS = r"""
import sys, time
print("\033[1;32mbuilding\033[0m 日本語 👍\n\n")
for step in range(11):
    sys.stdout.write(f"\033[2A\033[Kfirst {step * 10}%\n\033[Ksecond [{'#' * step:10}]\n")
    sys.stdout.flush()
    time.sleep(0.01)
"""


def parse(recording):
    header, *events = map(json.loads, recording.splitlines())
    times = [event[0] for event in events]
    assert times == sorted(times)
    assert all(seconds >= 0 for seconds in times)
    return header, events


def output_of(events):
    return "".join(data for _, code, data in events if code == "o")


def printed(api, *pieces, **fields):
    session_id = api.spawn(sys.executable, "-c", PIECES, *map(repr, pieces), **fields)
    return api.finish(session_id).session.id


def test_a_recording_has_a_header_and_timed_output_and_resizes(api, cli):
    script = "echo one; read line; echo two"
    session_id = api.prompt("sh", "-c", script, size=SIZE, title="demo")
    time.sleep(0.3)
    api.Resize(id=session_id, size={"rows": 30, "columns": 100})
    api.Write(id=session_id, text="\n")
    session = api.finish(session_id).session
    out, err = cli("export", "demo")
    header, events = parse(out)
    assert header == {
        "version": 2,
        "width": 80,
        "height": 24,
        "timestamp": session.create_time.seconds,
        "title": "demo",
        "command": shlex.join([session.command, "-c", script]),
        "env": {"TERM": "xterm-256color"},
    }
    [resize] = [index for index, event in enumerate(events) if event[1] == "r"]
    assert (output_of(events[:resize]), output_of(events[resize:])) == ("one\r\n", "\r\ntwo\r\n")
    assert (events[resize][2], err) == ("100x30", "")
    assert events[resize][0] - events[0][0] >= 0.25


def test_split_characters_are_joined_and_invalid_bytes_are_replaced(api, cli):
    session_id = printed(api, b"a\xe6", b"\x97", b"\xa5 \xff\xe2\x80\xa8 b\xf0\x9f")
    out, _ = cli("export", session_id)
    assert out.isascii()
    assert output_of(parse(out)[1]) == "a日 \ufffd\u2028 b\ufffd"
    text, _ = cli("export", "--text", session_id)
    assert text.startswith("a日 \ufffd")
    assert text.endswith(" b\ufffd\n")


def test_queries_are_left_out_even_when_they_are_split(api, cli):
    session_id = printed(
        api, b"a\x1b[6n\x1b[31mb\x1b[", b">cc\x1b]11;", b"?\x07d", mode="MODE_PIPES"
    )
    assert output_of(parse(cli("export", session_id)[0])[1]) == "a\x1b[31mbcd"


def test_pipes_get_carriage_returns_and_each_stream_keeps_its_characters(api, cli):
    script = r"printf 'a\nb\346'; read go; echo error >&2; read go; printf '\227\245\n'"
    session_id = api.sh(script, mode=pb.MODE_PIPES, stdin=True)
    for pattern in ("b", "error"):
        api.expect(session_id, pattern)
        api.Write(id=session_id, text="\n")
    api.finish(session_id)
    header, events = parse(cli("export", session_id)[0])
    assert (header["width"], header["height"]) == (120, 40)
    assert {code for _, code, _ in events} == {"o"}
    assert output_of(events) == "a\r\nberror\r\n日\r\n"
    assert cli("export", "--text", session_id) == ("a\nb\nerror\n日\n", "")


def test_a_running_session_is_exported_as_far_as_it_has_come(api, cli):
    silent = api.prompt("cat", size=SIZE)
    header, events = parse(cli("export", silent)[0])
    assert (header["width"], events, cli("export", "--text", silent)) == (80, [], ("", ""))
    asking = api.prompt("sh", "-c", "printf 'name? '; read name", size=SIZE)
    api.Resize(id=asking, size={"rows": 5, "columns": 50})
    events = parse(cli("export", asking)[0])[1]
    assert [event[1:] for event in events] == [["o", "name? "], ["r", "50x5"]]
    assert cli("export", "--text", asking)[0] == "name? \n"
    endless = api.sh("while :; do echo line; sleep 0.001; done")
    api.expect(endless, "line")
    assert set(output_of(parse(cli("export", endless)[0])[1]).split()) == {"line"}


def test_dropped_output_is_reported_and_takes_no_time(serve, make_cli):
    server = serve('[limits]\noutput_bytes = "64KiB"')
    session = server.api().run("sleep 0.2; seq 100000").session
    cli = make_cli(PTYRPC_ADDRESS=server.address)
    out, err = cli("export", session.id)
    events = parse(out)[1]
    assert len(output_of(events)) == session.total_bytes - session.first_position
    assert events[0][0] == 0
    assert f"lacks {session.first_position} bytes" in err
    assert cli("export", "--text", session.id) == (output_of(events).replace("\r", ""), err)


def test_a_title_cannot_act_on_a_terminal(api, cli):
    title = f"{HOSTILE} \x7f \x9b31m"
    out, _ = cli("export", api.run("echo hi", title=title).session.id)
    assert out.replace("\n", "").isprintable()
    assert parse(out)[0]["title"] == title


@pytest.mark.parametrize("flags", [[], ["--text"]])
def test_a_broken_pipe_ends_the_export_quietly(api, cli, flags):
    process = cli.start("export", *flags, api.run("seq 500000").session.id)
    assert process.stdout.readline()
    process.stdout.close()
    # The renderer shares this stderr, so the read also waits for that process to end.
    assert (process.stderr.read(), process.wait(60)) == (b"", 128 + signal.SIGPIPE)


def test_an_observer_exports_any_session_and_another_user_none(serve, make_cli):
    server = serve(principal("agent") + principal("eve", "observer") + principal("mallory"))
    session_id = server.api("task", token="agent").run("echo hi", title="job").session.id
    eve, mallory = (
        make_cli(PTYRPC_ADDRESS=server.address, PTYRPC_TOKEN=name) for name in ("eve", "mallory")
    )
    assert output_of(parse(eve("export", "job")[0])[1]) == "hi\r\n"
    assert eve("export", "--text", session_id) == ("hi\n", "")
    assert "there is no session" in mallory.fails("export", session_id)


def test_an_unknown_session_is_an_error(cli):
    assert "there is no session" in cli.fails("export", "nothing-of-that-name")


def test_an_export_leaves_the_exit_notice(api, cli):
    session_id = api.run("echo hi", notify_on_exit=True).session.id
    cli("export", session_id)
    assert next(api.Watch(notices=True, deadline=20)).exit.session.id == session_id


def test_text_shows_redrawn_lines_once_and_has_no_escapes(api, cli):
    session_id = api.finish(api.spawn(sys.executable, "-c", PROGRESS)).session.id
    expected = "building 日本語 👍\nfirst 100%\nsecond [##########]\n"
    assert cli("export", "--text", session_id) == (expected, "")
    controls = printed(api, b"a\x07\x00\x7f\xc2\x9b\x1b]0;title\x07\tb\n")
    assert cli("export", "--text", controls)[0].replace("\t", "").removesuffix("\n").isprintable()


def test_text_is_never_cut(api, cli):
    script = "print(*range(100_000), sep='\\n'); print(*range(800_000)); print('end')"
    session_id = api.finish(api.spawn(sys.executable, "-c", script)).session.id
    lines = cli("export", "--text", session_id)[0].splitlines()
    is_whole = lines == [*map(str, range(100_000)), " ".join(map(str, range(800_000))), "end"]
    assert is_whole  # pytest would take minutes to show how the two lists differ.


def test_text_has_the_alternate_screen_only_if_the_session_ended_on_it(api, cli):
    pieces = [b"before\n\x1b[?10", b"49hgone\x1b[?1049lbetween\n\x1b[?1049h\x1b[Hold\rnew\n\nmenu"]
    assert cli("export", "--text", printed(api, *pieces))[0] == "before\nbetween\nnew\n\nmenu\n"
    left = printed(api, *pieces, b"\x1b[?1049lafter\n")
    assert cli("export", "--text", left)[0] == "before\nbetween\nafter\n"


def test_text_is_a_waits_rendered_text(api, cli):
    session_id = api.prompt("bash", "--norc", "-i", size=SIZE)
    api.type(session_id, f"echo {'wrapped ' * 20}; printf 'a\\tb\\n'\n")
    api.Resize(id=session_id, size={"rows": 10, "columns": 40})
    api.type(session_id, "seq 30; clear; echo cleared\n")
    api.Write(id=session_id, text="exit\n")
    rendered = api.wait(session_id, rendered=True).text
    assert "cleared" in rendered
    assert cli("export", "--text", session_id)[0] == rendered


def test_without_an_emulator_text_is_clean_text(api, cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['pyghostty'] = None\n")
    session_id = api.run(r"seq 2500; printf '\033[1mlast'").session.id
    out, err = cli("export", "--text", session_id, env={"PYTHONPATH": str(tmp_path)})
    assert out.splitlines() == [*map(str, range(1, 2501)), "last"]
    assert "no terminal emulator" in err


@pytest.fixture
def play(api, cli, tmp_path):
    """Exports a session, and checks that asciinema ends on the screen that GetScreen gives."""

    def screen_after(parts):
        """Play each part, which is a size and a recording, in one terminal."""
        folder = tmp_path / f"parts-{len(parts)}"
        folder.mkdir()
        for number, (_, recording) in enumerate(parts):
            (folder / f"{number}.cast").write_text(recording)
        # If the terminal answered a query in the recording, it would also echo its answer.
        script = f"""
            for part in *.cast; do
                until [ -e $part.go ]; do sleep 0.01; done
                {need("asciinema")} play -i 0.01 $part && touch $part.played
            done
            exec cat"""
        player = api.sh(script, workdir=str(folder), env={"ASCIINEMA_CONFIG_HOME": str(folder)})
        for number, (size, _) in enumerate(parts):
            api.Resize(id=player, size=size)
            (folder / f"{number}.cast.go").touch()
            eventually((folder / f"{number}.cast.played").exists, timeout=60)
        api.wait(player, input_wanted=True)
        return api.GetScreen(id=player)

    def check(session_id):
        recording, expected = cli("export", session_id)[0], api.GetScreen(id=session_id)
        shown = screen_after([(expected.size, recording)])
        assert (shown.lines, shown.cursor) == (expected.lines, expected.cursor)
        # asciinema 2 ignores resizes. With those made for it, the colours and modes match too.
        shown = screen_after(split_at_resizes(recording))
        assert (shown.size, shown.lines, shown.ansi) == (
            expected.size,
            expected.lines,
            expected.ansi,
        )
        return "\n".join(shown.lines)

    return check


def split_at_resizes(recording):
    header, events = parse(recording)
    parts = [({"rows": header["height"], "columns": header["width"]}, [header])]
    for event in events:
        if event[1] == "r":
            columns, rows = map(int, event[2].split("x"))
            parts.append(({"rows": rows, "columns": columns}, [header]))
        parts[-1][1].append(event)
    assert len(parts) > 1
    return [(size, "".join(f"{json.dumps(line)}\n" for line in lines)) for size, lines in parts]


def test_asciinema_plays_a_shell_with_a_progress_display_and_a_pager(api, play, tmp_path):
    (tmp_path / "progress.py").write_text(PROGRESS)
    session_id = api.prompt("bash", "--norc", "-i", size=SIZE, workdir=str(tmp_path))
    api.type(session_id, f"seq 200 | {need('less')}; echo paged$?\n", pattern="^23$")
    api.type(session_id, " ", pattern="^46$")
    api.type(session_id, "q", pattern="paged0")
    api.Resize(id=session_id, size={"rows": 30, "columns": 100})
    api.type(session_id, f"{sys.executable} progress.py; exit\n", pattern="100%")
    api.finish(session_id)
    assert "building 日本語 👍\nfirst 100%\nsecond [##########]" in play(session_id)


def test_asciinema_plays_vim_through_a_resize(api, play, tmp_path):
    (tmp_path / "notes.py").write_text("def greet():\n    return '日本語'  # wide\n")
    args = ["--clean", "-n", "-c", "set number ruler", "notes.py"]
    session_id = api.spawn(need("vim"), *args, size=SIZE, workdir=str(tmp_path))

    def shows(text, row):
        eventually(lambda: text in api.GetScreen(id=session_id).lines[row])

    shows("日本語", 1)
    api.Resize(id=session_id, size={"rows": 30, "columns": 100})
    shows("~", 28)
    api.Write(id=session_id, text="Goprint(greet())")
    shows("print(greet())", 2)
    shows("-- INSERT --", 29)
    api.Signal(id=session_id, signal="KILL")
    api.finish(session_id)
    assert b"\x1b[6n" in api.output(session_id)[0]
    assert "-- INSERT --" in play(session_id)
