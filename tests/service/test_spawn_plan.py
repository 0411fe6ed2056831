"""What a Spawn starts when it asks for a shell, or when a hook wraps its command."""

import pytest

from ptyrpc.v1 import session_pb2
from tests.access.configs import permissions
from tests.harness import refused

HOOK = """
def hook(draft):
    draft.wrapper = "env" if "broken" in draft.labels else ["env", "WRAPPED=yes"]
"""


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": "fish"}, ["command", "bash or zsh"]),
        ({"args": ["-l"]}, ["args", "Run"]),
        ({"mode": session_pb2.MODE_PIPES}, ["shell", "terminal"]),
    ],
)
def test_what_cannot_be_a_shell_session_is_refused(api, fields, words):
    with refused("INVALID_FIELD", *words):
        api.Spawn(shell=True, description="a test", **fields)


def test_a_wrapper_runs_and_rules_see_the_command_without_it(make_server):
    rules = permissions("allow * *", "deny spawn rm *")
    server = make_server(rules + '[hooks]\nbefore_spawn = "mine.py:hook"')
    (server.root / "mine.py").write_text(HOOK)
    api = server.start().api()
    result = api.finish(api.spawn("printenv", "WRAPPED"))
    assert (result.text, result.session.command) == ("yes\n", "printenv")
    with refused("BLOCKED"):
        api.spawn("rm", "no-such-file")
    with refused("HOOK_FAILED", "wrapper"):
        api.spawn("true", labels={"broken": "yes"})
    shell = api.Spawn(shell=True, description="a test").session
    assert (shell.command, shell.shell) == ("bash", True)
    assert api.Run(id=shell.id, script="printenv WRAPPED").result.text == "yes\n"
