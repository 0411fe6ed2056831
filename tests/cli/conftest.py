import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import eventually

# The command as it is installed, which is what users run.
PTYRPC = [str(Path(sys.executable).with_name("ptyrpc"))]
ASK_ALWAYS = '[permissions]\nrules = [{ action = "spawn", resource = "*", effect = "ask" }]'
# Text that a terminal or `rich` would act on: markup, a colour, and a new window title.
HOSTILE = "[red]a[/] \x1b[31mb \x1b]0;c\x07"
HOSTILE_AS_TEXT = r"[red]a[/] \x1b[31mb \x1b]0;c\x07"


class Cli:
    """Runs the real `ptyrpc` command as a subprocess, with these environment variables."""

    def __init__(self, stack, **variables):
        self._stack = stack
        self.variables = variables
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PTYRPC_", "GRPC_"))}
        self.env = inherited | variables

    def __call__(self, *args, status=0, stdin=b"", **options):
        """Run it to the end, and return its stdout and stderr as text, newlines untouched."""
        process = self.start(*args, **options)
        out, err = process.communicate(stdin, timeout=90)
        assert process.returncode == status, (out, err)
        return (out or b"").decode(), err.decode()

    def json(self, *args, **options):
        return json.loads(self(args[0], "--json", *args[1:], **options)[0])

    def fails(self, *args, status=1, **options):
        """Run a command that must fail, and return its error, which must be one plain line."""
        out, err = self(*args, status=status, **options)
        assert (out, err[:8]) == ("", "ptyrpc: "), err
        assert err.removesuffix("\n").isprintable(), err
        return err

    def start(self, *args, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = self.env | (env or {})
        process = subprocess.Popen([*PTYRPC, *args], env=env, **(pipes | options))
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


class Terminal:
    """A terminal window to run a command in. It is itself a session of the shared server."""

    def __init__(self, api, argv, env, rows, columns):
        self.api = api
        self.id = api.spawn(*argv, env=env, size={"rows": rows, "columns": columns})

    def screen(self):
        return self.api.GetScreen(id=self.id)

    def text(self):
        return "\n".join(self.screen().lines)

    def shows(self, *words, without=None):
        def showing():
            text = self.text()
            return all(word in text for word in words) and not (without and without in text)

        try:
            eventually(showing, timeout=40)
        except AssertionError:
            pytest.fail(f"expected {words} without {without!r} on this screen:\n{self.text()}")

    def type(self, text="", *keys):
        self.api.Write(id=self.id, text=text, keys=keys)

    def exit_code(self):
        return self.api.finish(self.id).session.exit.code


@pytest.fixture
def make_cli():
    with ExitStack() as stack:
        yield lambda **variables: Cli(stack, **variables)


@pytest.fixture
def cli(make_cli, server, api):
    return make_cli(PTYRPC_ADDRESS=server.address, PTYRPC_OWNER=api.owner)


@pytest.fixture
def other(server, api):
    """A client under a second owner, as an agent would be."""
    client = server.api(owner=f"{api.owner}-other")
    yield client
    client.CloseOwner()


@pytest.fixture
def machine(make_server):
    """A `Server` that is never started. Tests use its folders and its check for leaks."""
    return make_server()


def user_variables(machine):
    """The variables of a user who has a home and XDG directories of their own."""
    folders = ("XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME")
    return {"HOME": str(machine.home), **{name: str(machine.root / name) for name in folders}}


@pytest.fixture
def fresh(make_cli, machine):
    """The command line of a user for whom no server is running yet."""
    cli = make_cli(**user_variables(machine))
    yield cli
    cli("stop")


@pytest.fixture
def terminal(server, api, cli):
    """Runs the command in a terminal, or a shell script in which `"$@"` stands for it."""
    outer = server.api(owner=f"{api.owner}-terminal")

    def open_terminal(*args, script=None, rows=24, columns=100, env=cli.variables):
        shell = ["sh", "-c", script, "sh"] if script else []
        return Terminal(outer, [*shell, *PTYRPC, *args], env, rows, columns)

    yield open_terminal
    outer.CloseOwner()
