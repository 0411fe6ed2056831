"""A config file loads however an editor saved it, and a bad one gives an error that says why."""

import re
import subprocess
import tomllib

import pytest

from ptyrpc.access.principals import hash_token
from ptyrpc.config.loading import load_config
from ptyrpc.config.units import parse_bytes, parse_seconds
from ptyrpc.errors import StartupError
from tests.access.configs import permissions, principal
from tests.harness import PTYRPC

SAMPLE = f"""# Für das Team
[server]
project = "~/app"
state_dir = "state"
listen = ["unix:~/p.sock"]
orphan_timeout = "90s"

[[principals]]
name = "ci"
token_sha256 = "{hash_token("token").upper()}"
rules = [{{ action = "external_directory", resource = "~/data/*", effect = "allow" }}]
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "config.toml"


def ptyrpc(*args):
    return subprocess.run([*PTYRPC, *map(str, args)], capture_output=True, text=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_however_it_is_saved(file, monkeypatch, encoding, newline):
    monkeypatch.setenv("HOME", "/home/someone")
    file.write_text(SAMPLE, encoding=encoding, newline=newline)
    config = load_config(file)
    server, (ci,) = config.server, config.policy().principals
    assert (str(server.project), server.state_dir) == ("/home/someone/app", file.parent / "state")
    assert (server.listen, server.orphan_timeout) == (["unix:/home/someone/p.sock"], 90)
    assert (ci.token_sha256, ci.rules[0].resource) == (hash_token("token"), "/home/someone/data/*")


def test_a_count_may_be_in_quotes(file):
    file.write_text('[limits]\nsearches = "7"')
    assert load_config(file).limits.searches == 7


def test_spans_and_sizes():
    assert set(map(parse_seconds, (90, 90.0, "90", "90s", " 90 S ", "1.5 min", "1m30s"))) == {90}
    assert set(map(parse_bytes, (2**27, "134217728", "128MiB", "128 mib", "0.125Gi"))) == {2**27}
    assert parse_bytes("2GB") == 2_000_000_000
    for bad in ("", "soon", "1m30", "1,5m", "-5s", 0, True, float("nan"), float("inf"), [1]):
        with pytest.raises(ValueError, match="not a duration"):
            parse_seconds(bad)
    for bad in ("128M", "1,024", "lots", 0, -1, True, float("inf")):
        with pytest.raises(ValueError, match="not a size"):
            parse_bytes(bad)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[limits]\nsession_per_owner = 1", "limits.session_per_owner; did you mean sessions_per"),
        ("[server]\nretention = 1", "server.retention; retention belongs in another table"),
        ("[limit]", "unknown key limit"),
        ("[limits]\nsearches = 0", "limits.searches: expected `int` >= 1"),
        ("[limits]\nsearches = true", "limits.searches: expected `int`"),
        ('[limits]\nretention = "a day"', "limits.retention: 'a day' is not a duration"),
        ("[limits]\noutput_bytes = 10", "limits.output_bytes must be at least"),
        ('[server]\non_stop = "Keep"', "server.on_stop: 'Keep' is not one of kill, keep, drain"),
        ('[server]\nnode = "a/b"', "server.node must be"),
        ("[server]\nproject = 5", "server.project: 5 is not a path"),
        ('[spawn]\nenv = { "A=B" = "" }', "spawn.env"),
        ('[tls]\ncert = "c"', "tls.key is missing"),
        ("[server]\nnode = “a”", "line 2"),
        (permissions("allow exec *"), "permissions.rules[0].action"),
        (permissions("yes spawn *"), "permissions.rules[0].effect: 'yes' is not one of allow, ask"),
        (principal("a", "root"), "principals[0].roles[0]: 'root' is not one of user, observer"),
        (principal("a") + principal("a"), "principals[1].name repeats"),
        ('[[principals]]\nname = "a"', "principals[0] needs token_sha256 or certificate_names"),
        ('[[principals]]\nname = "a"\ntoken_sha256 = "hunter2"', "64 hex digits"),
    ],
)
def test_what_is_wrong_is_named(file, text, cause):
    file.write_text(text)
    with pytest.raises(StartupError, match=re.escape(cause)) as caught:
        load_config(file)
    assert "hunter2" not in str(caught.value)


def test_config_check_loads_all_that_the_server_would(file):
    for content, status, words in (
        (permissions("allow spawn *").encode(), 0, "1 global rules"),
        (b'[hooks]\nevaluate = "absent:hook"', 1, "hooks.evaluate: cannot load"),
        (b'[tls]\ncert = "config.toml"\nkey = "config.toml"', 1, "not a PEM certificate"),
        (b'[server]\nproject = "absent"', 1, "is not a directory"),
        (b"\n# caf\xe9", 1, "line 2 is not UTF-8"),
    ):
        file.write_bytes(content)
        run = ptyrpc("config", "check", file)
        assert (run.returncode, words in run.stdout + run.stderr) == (status, True), run


def test_a_new_token_works_with_the_entry_printed_for_it(serve):
    run = ptyrpc("token", "new", 'the "ci" é', "--role", "admin")
    token = re.search(r"PTYRPC_TOKEN=(\S+)", run.stderr)[1]
    assert token not in run.stdout
    assert tomllib.loads(run.stdout)["principals"][0]["token_sha256"] == hash_token(token)
    info = serve(run.stdout).api(token=token).GetServerInfo()
    assert (info.principal, info.roles) == ('the "ci" é', ["admin"])


def test_policy_check_says_which_rule_decides(file):
    rules = permissions("allow spawn git *", "deny spawn rm *")
    file.write_text(rules + principal("ci", rules=["ask spawn git push *"]))
    for args, status, words in (
        (["--", "git", "commit", "-m", "a b"], 0, "allow: spawn git commit -m 'a b'"),
        (["--principal", "ci", "--", "git", "push"], 3, "principals[0].rules[0]"),
        (["--", "/bin/rm", "\x1b[2J"], 4, "base name"),
        (["--", "ls"], 3, "no rule matches"),
        (["--action", "kill", "--", "ls"], 0, "kill is allowed"),
    ):
        run = ptyrpc("policy", "check", "--config", file, *args)
        assert (run.returncode, words in run.stdout, "\x1b" in run.stdout) == (status, True, False)
