"""`ptyrpc console` as a command: where it listens, how it stops, and what it needs installed."""

import re
import shlex
import signal
import socket
import subprocess
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ptyrpc.console.listener import Listener
from tests.console.running import fetch
from tests.harness import PTYRPC, ROOT, SHELL, children_of
from tests.test_package import PIP, copy_source, run


def fails(*args, command=PTYRPC):
    done = subprocess.run([*command, "console", *args], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    return done.stderr


def test_it_listens_on_loopback_and_starts_no_other_process(console):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{43}", console.first_link)
    assert fetch(console.origin).status == 401
    assert children_of([console.process.pid]) == set()


def test_it_warns_beyond_loopback_and_stops_while_a_page_is_open(server, start_console, new_page):
    console = start_console(server, "--listen", "0.0.0.0:0")
    assert console.origin.startswith("http://127.0.0.1:")
    page = console.visit(new_page(console))
    assert console.stop(signal.SIGTERM) == 0
    assert re.fullmatch("ptyrpc: warning: other machines can reach .*\n", console.log())
    expect(page.locator("#popup")).to_have_attribute("aria-hidden", "false")  # "Connection lost"


def test_in_a_terminal_enter_prints_a_new_link_and_ctrl_c_stops_it(server, api):
    arguments = ["console", "--no-open", "--address", server.address]
    terminal = api.spawn(*PTYRPC, *arguments, env={"SSH_CONNECTION": "set"})
    link = r"(http://\S+token=[\w-]{43})"
    first = api.wait(terminal, pattern=link, timeout={"seconds": 90})
    api.expect(terminal, "Press Enter for another")
    api.expect(terminal, r"ssh -L 127\.0\.0\.1:\d+:127\.0\.0\.1:\d+ HOST")
    api.Write(id=terminal, keys=["Enter"])
    second = api.expect(terminal, link, first.position)
    assert [fetch(found.groups[0]).status for found in (second, first)] == [303, 303]
    api.Write(id=terminal, text="\x03")
    assert api.finish(terminal).session.exit.code == 0
    assert "Traceback" not in "".join(api.lines(terminal))


def test_as_a_background_job_it_is_not_stopped_by_its_terminal(server, api):
    shell = api.prompt(*SHELL)
    command = shlex.join([*PTYRPC, "console", "--no-open", "--address", server.address])
    api.Write(id=shell, text=f"{command} &\n")
    link = api.wait(shell, pattern=r"(http://\S+token=[\w-]{43})", timeout={"seconds": 90})
    api.type(shell, "echo $((6 * 7))\n", pattern=r"\b42$")
    assert fetch(link.groups[0]).status == 303
    assert api.type(
        shell, "kill %1; wait $!; echo status $?\n", pattern=r"status (\d+)"
    ).groups == ["0"]


@pytest.mark.parametrize(
    ("address", "link_host", "known", "unknown"),
    [
        ("localhost:0", "localhost", "127.0.0.1", "192.0.2.1"),
        ("127.0.0.2:0", "127.0.0.2", "localhost", "other.example"),
        ("[::1]:0", "[::1]", "::1", "2001:db8::1"),
        ("[::]:0", "[::1]", "192.0.2.1", "other.example"),
        ("0.0.0.0:0", "127.0.0.1", socket.gethostname().lower(), "other.example"),
    ],
    ids=["name", "other loopback", "IPv6", "IPv6 wildcard", "wildcard"],
)
def test_the_link_and_the_known_hosts_follow_the_address(address, link_host, known, unknown):
    listener = Listener.open(address)
    with listener.socket:
        assert listener.origin == f"http://{link_host}:{listener.socket.getsockname()[1]}"
        assert listener.answers_to(link_host.strip("[]"))
        assert listener.answers_to(known)
        assert not listener.answers_to(unknown)


def test_a_port_in_use_and_a_bad_address_are_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "the port is in use" in fails("--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert "is not HOST:PORT" in fails("--listen", "127.0.0.1:99999")


def test_a_server_that_is_not_there_is_reported_before_any_link(tmp_path):
    assert str(tmp_path) in fails("--no-open", "--address", f"unix:{tmp_path}/none")


def test_without_the_extra_it_says_what_to_install():
    script = "import sys; sys.modules['nicegui'] = None; import ptyrpc.__main__"
    error = fails(command=[PTYRPC[0], "-c", script])
    assert re.search("needs the console extra; install it with: .*nicegui", error)


@pytest.mark.timeout(300)
def test_a_wheel_holds_all_that_the_console_needs(server, start_console, new_page, tmp_path):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, copy_source(tmp_path / "source"))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(unpacked := tmp_path / "unpacked")

    def files_in(root):
        found = (root / "ptyrpc/console").rglob("*.*")
        return {path.relative_to(root) for path in found if path.suffix != ".pyc"}

    assert Path("ptyrpc/console/static/console.css") in files_in(unpacked)
    assert files_in(unpacked) == files_in(ROOT / "src")

    # The mark shows that the page comes from the wheel, and not from the checkout.
    with (unpacked / "ptyrpc/console/static/console.css").open("a") as styles:
        styles.write("body { --from: wheel }")
    console = start_console(server, env={"PYTHONPATH": str(unpacked)})
    page, statuses = new_page(console), set()
    page.on("response", lambda response: statuses.add(response.status))
    console.visit(page)
    assert page.evaluate("getComputedStyle(document.body).getPropertyValue('--from')") == "wheel"
    assert statuses == {200}
