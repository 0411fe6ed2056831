"""Help, shell completion, and what a command imports."""

import subprocess
import sys

import click
import pytest

from ptyrpc.cli.main import app
from tests.cli.conftest import PTYRPC
from tests.harness import need


def all_commands(command=app, path=()):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from all_commands(subcommand, (*path, name))


def test_every_command_and_option_has_help():
    commands = dict(all_commands())
    assert {("run",), ("approvals", "revoke")} <= commands.keys()
    for path, command in commands.items():
        assert command.help, path
        options = [option for option in command.params if isinstance(option, click.Option)]
        assert [option.name for option in options if not option.help] == [], path
        text = command.get_help(click.Context(command))
        assert "<" not in text, path
        assert "..." not in text.partition("Commands:")[2], path


def test_the_ways_to_ask_for_help(cli):
    overview = cli("-h")[0]
    assert overview == cli("help")[0] == cli(status=2)[0]
    assert [name for name in app.commands if f" {name}" not in overview] == []
    assert cli("help", "token", "new") == cli("token", "new", "-h")
    assert "nonsense" in cli.fails("help", "nonsense", status=2)


@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_a_shell_completes_commands_ids_and_titles(cli, api, other, shell):
    session_id = other.spawn("cat", title=f"{api.owner}-web")
    script = {
        "bash": 'eval "$(ptyrpc --show-completion bash)"; for line; do COMP_WORDS=($line); '
        "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=(); _ptyrpc_completion ptyrpc; "
        'echo "${COMPREPLY[@]}"; done',
        "fish": "ptyrpc --show-completion fish | source; "
        "for line in $argv; complete -C $line | cut -f1; end",
    }[shell]
    lines = ["ptyrpc hist", f"ptyrpc logs {session_id[:-1]}", f"ptyrpc kill {api.owner}-w"]
    path = f"{PTYRPC[0].rpartition('/')[0]}:{cli.env['PATH']}"
    offered = subprocess.check_output(
        [
            need(shell),
            *["--no-config"] * (shell == "fish"),
            "-c",
            script,
            *["bash"] * (shell == "bash"),
            *lines,
        ],
        env=cli.env | {"PATH": path},
        text=True,
        timeout=60,
    )
    assert offered.split() == ["history", session_id, f"{api.owner}-web"]


def test_zsh_completes_once_that_is_installed(cli, api, terminal, tmp_path):
    api.spawn("cat", title=f"{api.owner}-web")
    cli("--install-completion", "zsh", env={"HOME": str(tmp_path)})
    (tmp_path / "some-file").touch()
    env = cli.variables | {"HOME": str(tmp_path)}
    window = terminal(script=f'cd; PATH="${{1%/*}}:$PATH" exec {need("zsh")} -d', env=env)
    for typed, rest in [("hist", "ory"), (f"logs {api.owner}-w", "eb"), ("run cat some-", "file")]:
        window.type(f"ptyrpc {typed}", "Tab")
        window.shows(f"ptyrpc {typed}{rest}")
        window.type("", "C-u")


def test_a_script_that_an_earlier_release_installed_still_completes(cli, api):
    session_id = api.spawn("cat")
    env = {"_PTYRPC_COMPLETE": "complete_bash", "COMP_WORDS": "ptyrpc read pty", "COMP_CWORD": "2"}
    assert session_id in cli(env=env)[0].split()


def test_installing_completion_twice_adds_one_line(cli, tmp_path):
    for _ in range(2):
        cli("--install-completion", "bash", env={"HOME": str(tmp_path)})
    script = tmp_path / ".bash_completions/ptyrpc.sh"
    assert (tmp_path / ".bashrc").read_text().split("\n") == ["", f"source '{script}'", ""]
    assert "_PTYRPC_COMPLETE" in script.read_text()


def modules_after(cli, *args):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    command = [sys.executable, "-c", f"{report}; import ptyrpc.__main__", *args]
    done = subprocess.run(command, env=cli.env, capture_output=True, text=True, check=True)
    return set(done.stderr.split())


@pytest.mark.parametrize(
    ("args", "uses_grpc"), [(["-h"], False), (["list"], True), (["run", "true"], True)]
)
def test_commands_import_only_what_they_use(cli, args, uses_grpc):
    modules = modules_after(cli, *args)
    assert ("grpc" in modules) == uses_grpc
    assert not {"ptyrpc.server", "ptyrpc.keeper", "rich", "textual", "mcp"} & modules
