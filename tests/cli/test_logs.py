"""`ptyrpc logs`."""

import sys

from tests.cli.conftest import HOSTILE


def test_all_lines_or_the_last(cli, api):
    session_id = api.run("seq 5000; printf end").session.id
    lines = [*(f"{number}\n" for number in range(1, 5001)), "end\n"]
    assert cli("logs", session_id) == ("".join(lines), "")
    assert cli("logs", session_id, "--tail", "2500")[0] == "".join(lines[-2500:])
    assert cli("logs", "-f", "-n", "2", session_id)[0] == "5000\nend\n"
    assert cli("logs", "--tail", "0", session_id)[0] == ""


def test_long_lines_are_whole_and_escapes_are_removed(cli, api):
    code = f"print('é' * 7000 + 'x'); print({HOSTILE!r})"
    session_id = api.finish(api.spawn(sys.executable, "-c", code)).session.id
    assert cli("logs", session_id)[0] == "é" * 7000 + "x\n[red]a[/] b \n"


def test_following_shows_a_prompt_and_then_each_line_once(cli, api):
    script = r"seq 3; printf 'name? '; read x; printf 1%%; read x; printf '\r99%%\n'; seq 30000"
    session_id = api.prompt("sh", "-c", f"stty -echo; {script}")
    following = cli.start("logs", "-f", "--tail", "2", session_id)
    assert following.stdout.read(8) == b"3\nname? "
    api.Write(id=session_id, text="\n")
    assert following.stdout.read(2) == b"1%"
    api.Write(id=session_id, text="\n")
    redrawn, *rest = following.stdout.read().decode().removeprefix("\n").splitlines()
    assert redrawn.startswith("99%")
    assert (rest, following.wait()) == ([str(number) for number in range(1, 30_001)], 0)
