"""A password that is typed under control is in no file, log, ask, trace or metric."""

import sys

import pytest

from ptyrpc.protocol.receipts import NO_DIGEST, load_receipts
from tests.access.configs import ONCE, permissions, principal
from tests.access.test_audit import everything_written
from tests.access.test_control_rules import audited_input, type_keys
from tests.harness import SHELL, eventually, need, refused
from tests.mesh.envoy import http_get
from tests.mesh.test_metrics import METRICS, address_of
from tests.mesh.test_tracing import DIRECT, collector  # noqa: F401
from tests.service.test_control import release, take

# The search also finds a part that has leaked. Each part has at least three bytes, because two
# would often occur by chance in hashes and trace ids.
PASSWORD = "ჟ§Zq¤"
HOOKS = """
def record(argument):
    with open({path!r}, "a") as log:
        print(argument, file=log)
"""
STARS = """
import os, sys, tty
tty.setraw(0)
os.write(1, b"Say the magic word: ")
typed = b""
while not typed.endswith(b"\\r"):
    typed += os.read(0, 1)
    os.write(1, b"*")
print("length", len(typed.decode()) - 1)
"""
GETPASS = "import getpass; print('length', len(getpass.getpass()))"
# Each program, and what it prints once it has got the whole password.
PROGRAMS = {
    "read -s": (["bash", "-c", "read -sp 'Password: ' p; echo length ${#p}"], "length 5"),
    "read -s in raw mode": (["bash", "-c", "read -sn 99 p; echo length ${#p}"], "length 5"),
    "getpass": ([sys.executable, "-c", GETPASS], "length 5"),
    "stars": ([sys.executable, "-c", STARS], "length 5"),
    "ssh-keygen": (["ssh-keygen", "-qt", "ed25519", "-f", "key"], "same passphrase"),
    "openssl": (["openssl", "enc", "-aes128", "-in", "/dev/null"], "Verifying"),
}


def assert_no_password(written):
    for part in ("ჟ", "§Z", "Zq¤", "q¤"):
        for form in (
            part.encode(),
            part.encode("unicode_escape"),
            ascii(part.encode())[2:-1].encode(),
        ):
            assert form not in written


def approved(call, judge, seen):
    """Allow any ask that a call raises, add it to `seen`, and return the call's result."""

    def is_done():
        for ask in judge.ListAsks().asks:
            seen.append(str(ask).encode())
            judge.AnswerAsk(id=ask.id, decision=ONCE)
        return call.done()

    eventually(is_done)
    return call.result()


@pytest.mark.parametrize("checks", ["no rules", "rules and hooks", "asks"])
def test_a_password_is_written_nowhere(serve, collector, tmp_path, checks):  # noqa: F811
    hook_log = tmp_path / "hooks.log"
    hook_log.touch()
    (tmp_path / "hooks.py").write_text(HOOKS.format(path=str(hook_log)))
    roles = ["admin"] if checks == "asks" else ["admin", "approver"]
    config = principal("agent") + principal("judge", "approver") + principal("person", *roles)
    config += f"{METRICS}{collector.config}\n"
    if checks != "no rules":
        config += permissions("allow spawn *", "deny input *!*") + "[hooks]\n"
        config += "".join(
            f'{h} = "{tmp_path}/hooks.py:record"\n' for h in ("evaluate", "after_call")
        )
    server = serve(config, env=DIRECT)
    agent, person, judge = (server.api(token=name) for name in ("agent", "person", "judge"))
    seen = []
    for (command, *args), done in PROGRAMS.values():
        for writes in ([f"{PASSWORD}\r"], [*PASSWORD, "\r"]):
            session_id = agent.prompt(need(command), *args)
            _stream, token = take(person, session_id)
            fields = {"id": session_id, "control_token": token}
            if checks != "no rules":
                with refused("BLOCKED") as denied:
                    person.Write(text=f"{PASSWORD}!\r", **fields)
                seen.append(denied.value.details().encode())
            for number, text in enumerate(writes):
                call = person.Write.future(text=text, request_id=f"{session_id}{number}", **fields)
                approved(call, judge, seen)
            seen.append(str(agent.expect(session_id, done)).encode())
            receipts = load_receipts(f"{server.state_dir}/sessions/{session_id}")
            assert [receipt.request_digest for receipt in receipts] == [NO_DIGEST] * len(writes)
            agent.Kill(id=session_id)
    seen.append(http_get(address_of(server), "/metrics").encode())
    assert server.stop() == 0
    assert audited_input(server) == ["<secret>"] * 2 * len(PROGRAMS)
    assert "Write" in collector.spans()
    seen += [batch.SerializeToString() for batch in collector.batches]
    assert_no_password(b"".join([*seen, hook_log.read_bytes(), everything_written(server)]))


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_shell_records_the_commands_around_a_password_and_not_the_password(serve, shell):
    server = serve()
    api = server.api()
    session_id = api.prompt(need(shell), shell=True)
    stream, token = take(api, session_id)
    type_keys(api, session_id, token, "read -s p; echo length ${#p}\r")
    eventually(lambda: api.wait(session_id, input_wanted=True).secret)
    type_keys(api, session_id, token, f"{PASSWORD}\r")
    api.expect(session_id, "^length 5")
    api.wait(session_id, command_done=True)
    api.wait(session_id, input_wanted=True)
    type_keys(api, session_id, token, "ecj\x7fho done\r")
    api.expect(session_id, "^done")
    release(api, session_id, stream)
    eventually(lambda: len(audited_input(server)) == 3)
    expected = ["<secret>", "echo done", "read -s p; echo length ${#p}"]
    assert sorted(line.replace("j\\x7f", "") for line in audited_input(server)) == expected
    assert_no_password(everything_written(server))


def test_an_erased_password_is_not_audited_with_the_command_that_follows(serve):
    server = serve()
    api = server.api()
    script = "read -sn 5; exec " + " ".join(SHELL)
    session_id = api.prompt("bash", "-c", script)
    _stream, token = take(api, session_id)
    type_keys(api, session_id, token, PASSWORD)
    api.expect(session_id, "[$#] $")
    type_keys(api, session_id, token, "\x15echo done\r")
    assert eventually(lambda: audited_input(server)) == ["echo done"]
    assert_no_password(everything_written(server))


def test_a_retry_after_a_restart_types_the_password_only_once(serve):
    server = serve()
    api = server.api()
    session_id = api.prompt("bash", "-c", "stty -echo; wc -l")
    _stream, token = take(api, session_id)
    write = {"id": session_id, "text": f"{PASSWORD}\n", "request_id": "1", "control_token": token}
    first = api.Write(**write)
    api = server.restart().api()
    assert api.Write(**write) == first
    api.Write(id=session_id, keys=["C-d"])
    assert api.finish(session_id).text == "1\n"


def test_input_to_a_pipe_is_audited_only_if_the_program_prints_it(serve):
    server = serve()
    api = server.api()
    session_id = api.sh("read p; echo ready; head -n1", mode="MODE_PIPES", stdin=True)
    _stream, token = take(api, session_id)
    api.Write(id=session_id, text=f"{PASSWORD}\n", control_token=token, wait={"pattern": "ready"})
    api.Write(id=session_id, text="public\n", control_token=token)
    eventually(lambda: sorted(audited_input(server)) == ["<secret>", "public"])
    assert_no_password(everything_written(server))


def test_a_password_that_comes_before_the_prompt_is_echoed_and_so_is_no_secret(serve):
    server = serve()
    api = server.api()
    session_id = api.sh("sleep 100; stty -echo; read p")
    _stream, token = take(api, session_id)
    api.Write(id=session_id, text="early\n", control_token=token)
    assert (api.expect(session_id, "early").line, audited_input(server)) == ("early", ["early"])
