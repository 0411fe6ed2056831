"""Any server on a Unix socket binds that socket again if it is removed or replaced."""

import shutil
import socket

from ptyrpc.addresses import unix_path
from ptyrpc.cli.local_server import await_rebinding, listener_on
from tests.harness import eventually


def wait_for_socket(server):
    await_rebinding(server.address)
    assert listener_on(unix_path(server.address)).pid == server.process.pid


def test_case_35_calls_go_on_through_every_kind_of_loss(serve, tmp_path):
    path = tmp_path / "run/sock"
    server = serve(listen=f"unix:{path}")
    session_id = server.api().prompt("cat")

    def replace_with_a_dead_socket():
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(tmp_path / "dead"))
        (tmp_path / "dead").rename(path)

    watches = []
    for lose in (
        path.unlink,
        replace_with_a_dead_socket,
        lambda: path.parent.rename(tmp_path / "x"),
    ):
        watches.append(server.api().Watch(id=session_id))
        watches[-1].initial_metadata()
        lose()
        wait_for_socket(server)
    server.api().Write(id=session_id, text="still here\n")
    assert [next(watch).output.data[:5] for watch in watches] == [b"still"] * 3
    assert len(server.logged("bound again")) >= 2
    assert server.stop() == 0
    assert list(path.parent.iterdir()) == []


def test_a_file_or_another_listener_at_the_path_is_left_alone(serve, tmp_path):
    path = tmp_path / "sock"
    server = serve(listen=f"unix:{path}")

    def refusals():
        return " ".join(entry["error"] for entry in server.logged("cannot be bound"))

    (tmp_path / "file").write_text("precious")
    (tmp_path / "file").rename(path)
    eventually(lambda: "not a socket" in refusals())
    assert path.read_text() == "precious"
    with socket.create_server(str(tmp_path / "other"), family=socket.AF_UNIX):
        (tmp_path / "other").rename(path)
        eventually(lambda: "another server is listening" in refusals())
    wait_for_socket(server)


def test_a_socket_that_is_removed_with_the_state_directory(serve, tmp_path):
    server = serve(listen=f"unix:{tmp_path}/state/sock", state_dir=tmp_path / "state")
    (tmp_path / "state").rename(tmp_path / "removed")
    shutil.rmtree(tmp_path / "removed")
    wait_for_socket(server)
    assert server.api().run("echo works").text == "works\n"
