"""Ways out of a sandbox that need more than one system call, or a particular machine."""

import os
import re
import socket
import subprocess
import sys
import tempfile

import pytest

from ptyrpc.linux.syscalls import MACHINE, NUMBERS, number_of
from tests.access.configs import asks, permissions, principal, spawning
from tests.harness import need, refused
from tests.sandbox.machines import ALLOW_ALL, Machine, profile
from tests.sandbox.targets import listen

OLDER = [Machine(abi=6), Machine(namespaces=False, abi=6)]
APPROVE = """if True:
    import grpc, sys
    from ptyrpc.v1 import permission_service_pb2 as pb, permission_service_pb2_grpc as rpc
    stub = rpc.PermissionServiceStub(grpc.insecure_channel(sys.argv[1]))
    try:
        stub.AnswerAsk(pb.AnswerAskRequest(id=input(), decision=pb.DECISION_ONCE))
    except grpc.RpcError as error:
        print(error.code().name)
"""


@pytest.mark.parametrize("machine", [Machine(), *OLDER], ids=str)
def test_a_command_cannot_approve_an_ask_even_of_the_next_server(serve_on, machine):
    server = serve_on(machine, permissions(f"allow spawn {sys.executable} *", "allow input *"))
    confined, plain = (
        server.api().prompt(sys.executable, "-c", APPROVE, server.address, sandbox=sandbox)
        for sandbox in ("read-only", "none")
    )
    api = server.restart().api()
    call = spawning(api, "true")
    (ask,) = asks(api)
    api.Write(id=confined, text=f"{ask.id}\n")
    assert api.finish(confined).text.endswith("UNAVAILABLE\n")
    assert not call.done()
    api.Write(id=plain, text=f"{ask.id}\n")
    assert call.result().session.id


def test_a_socket_in_the_project_is_out_of_reach_on_an_older_kernel(serve_on, tmp_path):
    config = ALLOW_ALL + profile("p", write=[tmp_path], tolerate=["sockets"])
    server = serve_on(Machine(abi=6), config, listen=f"unix:{tmp_path}/sock")
    program = f"import socket; input(); socket.socket(socket.AF_UNIX).connect('{tmp_path}/sock')"
    session_id = server.api().prompt(sys.executable, "-ISc", program, sandbox="p")
    api = server.restart().api()
    api.Write(id=session_id, text="\n")
    assert "PermissionError" in api.finish(session_id).text


@pytest.mark.parametrize("machine", [Machine(), OLDER[1]], ids=str)
def test_a_tenant_cannot_read_anothers_output(serve_on, machine):
    server = serve_on(machine, ALLOW_ALL + principal("alice") + principal("bob"))
    alice, bob = server.api(token="alice"), server.api(token="bob")
    secret = alice.sh('echo secret-$((6 * 7)) | tee "$TMPDIR/a"; cat', sandbox="read-only")
    pid = alice.expect(secret, "secret-42").session.pid
    places = f"{server.state_dir} {server.state_dir}/sessions/{secret}/* /proc/{pid}/root/tmp/a"
    search = f"grep -rhsao 'secret-4[2]' {places} | uniq"
    assert bob.run(search).text == "secret-42\n"
    assert bob.run(search, sandbox="read-only").text == ""


def test_a_command_cannot_signal_or_limit_its_keeper(either):
    """Neither attempt would change anything."""
    script = "kill -0 $PPID && echo signal; prlimit -p $PPID --msgqueue=$(ulimit -q): && echo limit"
    command = f"bash -c '{script}' 2>&- || true".replace("$PPID", "'$PPID'")
    assert either.run(command, sandbox="none") == "signal\nlimit\n"
    assert either.run(command) == ""
    assert either.run("ulimit -n 99; ulimit -n; nice -n 19 nice; sleep 9 & kill $!") == "99\n19\n"


def test_without_namespaces_only_plain_tcp_reaches_only_the_proxys_port(weak):
    with listen(("127.0.0.1", 0), socket.AF_INET) as listener:
        program = f"""
            from socket import *
            address = {listener.getsockname()}
            for name, attempt in dict(
                tcp=lambda: socket().connect(address),
                mptcp=lambda: socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP).connect(address),
                fast_open=lambda: socket().sendto(b"x", MSG_FASTOPEN, address),
                udp=lambda: socket(AF_INET, SOCK_DGRAM).connect(address),
            ).items():
                try:
                    attempt()
                except OSError as error:
                    print(name, type(error).__name__)
        """
        assert "PermissionError" not in weak.python(program, sandbox="none")
        assert weak.python(program).count("PermissionError") == 4


def test_a_port_rule_allows_every_address_so_network_by_rules_needs_namespaces(weak):
    with refused("SANDBOX_UNAVAILABLE", "`network`", "one address"):
        weak.api.spawn("true", sandbox="workspace")
    session_id = weak.api.prompt("bash", "--norc", sandbox="work")
    result = weak.api.type(session_id, "echo port=${HTTP_PROXY##*:}.\n", pattern=r"=\d+\.")
    port = int(re.search(r"port=(\d+)", result.text)[1])
    assert "network" in result.session.sandbox_gaps
    with listen(("127.0.0.2", port), socket.AF_INET):
        command = f": </dev/tcp/127.0.0.2/{port}; echo status=$?\n"
        assert "status=0" in weak.api.type(session_id, command, pattern=r"status=\d").text


def test_calls_that_a_filter_cannot_see_through_are_refused(either):
    program = f"""
        import ctypes, errno, fcntl, socket, termios
        libc = ctypes.CDLL(None, use_errno=True)
        for number in {[number_of(name) for name in ("io_uring_setup", "clone3", "keyctl")]}:
            libc.syscall(number, -1, 0, 0, 0, 0)
            print(errno.errorcode[ctypes.get_errno()])
        for attempt in (
            lambda: socket.socket(socket.AF_VSOCK),
            lambda: fcntl.ioctl(0, termios.TIOCSTI, b"x"),
        ):
            try:
                attempt()
            except OSError as error:
                print(errno.errorcode[error.errno])
    """
    assert either.python(program).split() == ["ENOSYS"] * 3 + ["EACCES", "EPERM"]


def test_a_call_of_a_foreign_abi_kills_the_process(either):
    """The calls are getpid. On aarch64 only a 32-bit program could make one of the second kind."""
    calls = ["syscall(0x40000027)"]
    calls += ['__asm__ volatile("int $0x80" : : "a"(20))'] if MACHINE == "x86_64" else []
    for call in calls:
        source = f"#include <unistd.h>\nint main(void) {{ {call}; }}"
        command = [need("cc"), "-xc", "-", "-o", either.project / "foreign"]
        subprocess.run(command, input=source, text=True, check=True)
        ends = [either.api.run("exec ./foreign", sandbox=name) for name in ("none", "work")]
        assert [end.session.exit.signal == "SIGSYS" for end in ends] == [False, True]


def test_the_numbers_of_the_calls_are_those_of_the_kernels_headers():
    """aarch64 uses the generic table, which every machine's headers have."""
    headers = {"aarch64": "asm-generic/unistd.h", MACHINE: "asm/unistd.h"}
    for machine, header in headers.items():
        source = f"#include <{header}>\n" + "".join(f"@{name} __NR_{name}\n" for name in NUMBERS)
        output = subprocess.check_output([need("cc"), "-E", "-P", "-"], input=source, text=True)
        for name, value in re.findall(r"@(\w+) (\w+)", output):
            if value.isdigit():
                assert number_of(name, machine) == int(value), name
            elif number_of(name, machine) is not None:
                # Calls that are newer than the headers have the same number everywhere.
                assert len(set(NUMBERS[name])) == 1, name


def test_each_session_has_a_process_limit_of_its_own_that_leaves_memory_alone(serve_on):
    server = serve_on(Machine(root=False), ALLOW_ALL + profile("few", processes=4))
    api = server.api()
    script = "ulimit -v; for n in 1 2 3; do sleep 1000 & done; echo full; read line; sleep 0"
    sessions = [api.sh(script, sandbox="few") for _ in range(2)]
    for session_id in sessions:
        assert api.expect(session_id, "full").text.startswith("unlimited\n")
    assert "fork" in api.type(sessions[0], "\n", pattern="fork").text


@pytest.mark.parametrize("namespaces", [True, False])
def test_a_step_that_fails_keeps_the_command_from_starting(serve_on, namespaces):
    calls = ["capset", "landlock_add_rule", "landlock_restrict_self", "seccomp"]
    calls += ["unshare", "open_tree", "mount_setattr", "mount", "move_mount"] if namespaces else []
    config = ALLOW_ALL + profile("p", write=["{project}"])
    # This path is from the workdir, and a sandbox may not see others.
    server = serve_on(Machine(namespaces), config, env={"BROKEN_CALLS": "/proc/self/cwd"})
    api = server.api()
    assert api.run("echo ran", sandbox="p").text == "ran\n"
    for call in calls:
        (marker := server.project / str(number_of(call))).touch()
        with refused("SANDBOX_UNAVAILABLE", call, "not started"):
            api.sh("touch ran", sandbox="p")
        marker.unlink()
    assert list(server.project.iterdir()) == []


def test_without_landlock_no_built_in_profile_runs(serve_on):
    with refused("SANDBOX_UNAVAILABLE", "`files`", "no Landlock", "lsm="):
        serve_on(Machine(abi=0)).api().spawn("true", sandbox="read-only")


def test_where_the_keeper_cannot_be_handed_calls_they_are_refused(serve_on):
    server = serve_on(Machine(namespaces=False), env={"TAKE_LISTENER": "1"})
    mode = server.log_file.stat().st_mode
    result = server.api().run(f"chmod 600 {server.log_file}", sandbox="read-only")
    assert "not permitted" in result.text
    assert server.log_file.stat().st_mode == mode


def test_a_caller_cannot_bring_a_socket_under_tmp_into_sight_on_an_older_kernel(serve_on):
    api = serve_on(Machine(abi=6)).api()
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        script, env = f"ls -d {directory} 2>&-", {"PATH": f"{directory}:{os.defpath}"}
        assert api.run(script, env=env, sandbox="read-only").text == f"{directory}\n"
        with listen(f"{directory}/default"):
            assert api.run(script, env=env, sandbox="read-only").text == ""
            with refused("BAD_WORKDIR", "hidden"):
                api.sh(script, workdir=directory, sandbox="read-only")
