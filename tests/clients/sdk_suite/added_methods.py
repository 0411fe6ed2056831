"""Shells, ports, WaitAny, Reload and the sandbox."""

import socket
import sys

from ptyrpc.v1 import wait_pb2
from tests.clients.driving import fails
from tests.clients.sdk_suite.fixtures import Fixtures
from tests.harness import seconds

SILENT_SERVER = "import socket; s = socket.create_server(('127.0.0.1', 0)); s.accept()"


class AddedMethods(Fixtures):
    def test_a_shell_runs_scripts_and_lists_them(self, sdk, tmp_path):
        shell = sdk.Spawn(shell=True).session
        assert (shell.shell, shell.description) == (True, "shell")
        scripts = [f"cd {tmp_path}; word=kept", "echo $word; false", "read line; echo got $line"]
        moved = sdk.Run(id=shell.id, script=scripts[0]).result
        assert moved.reason == wait_pb2.REASON_COMMAND_DONE
        assert moved.command.HasField("exit_code")
        assert (moved.command.exit_code, moved.command.workdir) == (0, str(tmp_path))
        failed = sdk.Run(id=shell.id, script=scripts[1]).result
        assert (failed.text.split(), failed.command.exit_code) == (["kept"], 1)

        reading = sdk.Run(id=shell.id, script=scripts[2], wait={"input_wanted": True}).result
        assert reading.reason == wait_pb2.REASON_INPUT_WANTED
        assert not reading.command.HasField("exit_code")
        with fails("FAILED_PRECONDITION", "SHELL_BUSY"):
            sdk.Run(id=shell.id, script="true")
        sdk.Write(id=shell.id, text="it\n")
        done = sdk.Wait(id=shell.id, position=reading.position, wait={"command_done": True}).result
        assert (done.reason, done.command.number) == (wait_pb2.REASON_COMMAND_DONE, 3)
        assert "got it" in done.text

        assert [each.script for each in sdk.ListCommands(id=shell.id).commands] == scripts
        with fails("FAILED_PRECONDITION", "NOT_A_SHELL"):
            sdk.Run(id=sdk.sh("cat"), script="true")

    def test_a_retried_run_runs_once(self, server, api, proxy_to, connect):
        proxy = proxy_to({"": server})
        proxy.replies_to_lose["Run"] = 2
        sdk = connect(proxy.address, owner=api.owner)
        shell = sdk.Spawn(shell=True).session.id
        counts = [sdk.Run(id=shell, script="echo $((++n))").result.text.strip() for _ in range(2)]
        assert (counts, proxy.count("Run")) == (["1", "2"], 4)

    def test_list_commands_gathers_every_page(self, server, api, proxy_to, connect):
        shell = api.Spawn(shell=True, description="long scripts").session.id
        for _ in range(33):
            api.Run(id=shell, script="#" + "x" * 65_000 + "\ntrue")
        proxy = proxy_to({"": server})
        commands = connect(proxy.address, owner=api.owner).ListCommands(id=shell).commands
        assert [command.number for command in commands] == list(range(1, 34))
        assert proxy.count("ListCommands") == 2

    def test_one_call_starts_a_server_and_gives_its_port(self, sdk, api):
        wait = {"listening": True}
        result = sdk.Spawn(command=sys.executable, args=["-c", SILENT_SERVER], wait=wait).result
        [port] = result.ports
        assert (result.reason, port.address) == (
            wait_pb2.REASON_LISTENING,
            f"127.0.0.1:{port.port}",
        )
        socket.create_connection(("127.0.0.1", port.port)).close()
        assert api.finish(result.session.id).session.exit.code == 0

    def test_wait_any_gives_the_first_session_for_which_the_condition_holds(self, sdk, api):
        first = api.sh("echo ready; cat")
        second = api.sh("read line; echo ready; read line", notify_on_exit=True)
        ready, targets = {"pattern": "ready"}, [{"id": first}, {"id": second}]
        result = sdk.WaitAny(targets=targets, wait=ready).result
        assert result.session.id == first

        targets[0]["position"] = result.position
        expired = sdk.WaitAny(targets=targets, wait={**ready, "timeout": seconds(0.01)}).result
        assert expired.reason == wait_pb2.REASON_WAIT_EXPIRED
        api.Write(id=second, text="\n\n")
        assert sdk.WaitAny(targets=targets, wait=ready).result.session.id == second
        ended = sdk.WaitAny(targets=targets).result
        assert (ended.reason, ended.session.id) == (wait_pb2.REASON_EXIT, second)
        with fails("INVALID_ARGUMENT", "INVALID_FIELD"):
            sdk.WaitAny()

        # The exit has been reported, so its notice is gone.
        sdk.close()
        later = api.run("true", notify_on_exit=True).session.id
        assert next(api.Watch(notices=True)).exit.session.id == later

    def test_added_methods_reach_the_right_node(self, serve, proxy_to, connect):
        here, there = serve(args=["--node", "a"]), serve(args=["--node", "b"])
        proxy = proxy_to({"a": here, "b": there})
        sdk = connect(proxy.address, node="a")
        ours = sdk.sh("true")
        theirs = there.api().Spawn(shell=True, description="a shell").session.id
        proxy.calls.clear()
        assert sdk.Run(id=theirs, script="exit").result.reason == wait_pb2.REASON_EXIT
        assert sdk.WaitAny(targets=[{"id": theirs}]).result.session.id == theirs
        assert len(sdk.ListCommands(id=theirs).commands) == 1
        with fails("INVALID_ARGUMENT", "INVALID_FIELD") as caught:
            sdk.WaitAny(targets=[{"id": ours}, {"id": theirs}])
        assert f'one node, but "{ours}" and "{theirs}" are not' in str(caught.value)
        assert [call.node for call in proxy.calls] == ["b"] * 3

        here.config_file.write_text("[limits]\nsessions_per_owner = 9")
        reloaded = sdk.Reload()
        assert reloaded.config_file == str(here.config_file)
        assert reloaded.needs_restart == ["limits.sessions_per_owner"]
        here.config_file.write_text("not TOML")
        with fails("FAILED_PRECONDITION", "BAD_CONFIG"):
            sdk.Reload()

    def test_a_sandbox_confines_the_command(self, server, sdk):
        file = server.project / "made-by-an-sdk"
        touch = {"command": "touch", "args": [str(file)]}
        for field in ("sandbox", "default_sandbox"):
            done = sdk.RunToEnd(**touch, **{field: "read-only"})
            assert (done.exit_code, done.session.sandbox, file.exists()) == (1, "read-only", False)
        assert sdk.Spawn(**touch, sandbox="none", wait={}).session.sandbox == ""
        file.unlink()
