"""`ptyrpc policy check` decides as the server does."""

import os
import subprocess

from tests.access.configs import permissions
from tests.harness import PTYRPC, refused


def test_case_61_input_and_directories_get_the_servers_answer(serve, tmp_path):
    rules = ["allow * *", "deny input rm *", r"deny input *\xff*"]
    server = serve(permissions(*rules, f"deny external_directory {tmp_path.resolve()}"))
    api = server.api()

    def status(action, word):
        options = ["--config", server.config_file, "--action", action]
        command = [*PTYRPC, "policy", "check", *options, "--", word]
        return subprocess.run(command, capture_output=True).returncode

    cat = api.spawn("cat")
    for typed in (b"x\x15rm y", b"ls\r\n/bin/rm y\n", b"a\xff"):
        assert status("input", typed) == 4
        with refused("BLOCKED"):
            api.Write(id=cat, raw_bytes=typed)
    assert status("input", b"") == status("input", b"echo rm y\n") == 0
    assert api.Write(id=cat, raw_bytes=b"echo rm y\n").bytes_written == 10

    os.symlink(tmp_path, link := server.root / "link")
    assert status("external_directory", f"{link}/") == 4
    with refused("BLOCKED"):
        api.spawn("true", workdir=f"{link}/")


def check(tmp_path, config, *args, **options):
    """Return the exit status and the lines of `ptyrpc policy check`, run in `tmp_path`."""
    (tmp_path / "config.toml").write_text(config)
    command = [*PTYRPC, "policy", "check", "--config", "config.toml", *args]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, **options)
    assert not done.stderr
    return done.returncode, done.stdout.splitlines()


GIT = permissions("allow spawn git *", "deny spawn git push *", "deny input *secret*")


def test_a_script_is_explained_part_by_part(tmp_path):
    assert check(tmp_path, GIT, "--script", "git status && A=1 make >log") == (
        3,
        [
            "ask: env A=1",
            "  no rule matches, so env is asked about",
            "allow: spawn git status",
            '  permissions.rules[0] is the last rule that matches: spawn "git *"',
            "ask: spawn make",
            "  no rule matches, so spawn is asked about",
            "ask: script git status && A=1 make >log",
            "  the script has a redirection to a file",
            "  no rule matches, so script is asked about",
        ],
    )
    status, lines = check(tmp_path, GIT, "--script", "-", input="git log\ngit show secret\n")
    assert (status, lines[-2]) == (4, "deny: input git show secret")


def test_a_quoted_command_line_is_taken_as_one(tmp_path):
    status, lines = check(tmp_path, GIT, 'git commit -m "a b"')
    assert (status, lines[0]) == (0, "allow: spawn git commit -m 'a b'")
    assert check(tmp_path, GIT, "git status; git push")[0] == 4


def test_the_workdir_is_checked_against_the_project(tmp_path):
    assert check(tmp_path, GIT, "--workdir", "inside", "git")[0] == 0
    status, lines = check(tmp_path, GIT, "--workdir", "/", "git")
    assert (status, lines[0]) == (3, "ask: external_directory /")
    status, lines = check(tmp_path, f'{GIT}[server]\nproject = "/usr"', "git")
    assert (status, lines[1]) == (3, "  the workdir is outside the project, /usr")


def test_rules_about_the_sandbox_leave_commands_open_and_the_rest_asked_about(tmp_path):
    config = permissions("allow network PyPI.org")
    assert check(tmp_path, config, "make")[0] == 0
    assert check(tmp_path, config, "--action", "network", "pypi.org:443")[0] == 0
    assert check(tmp_path, config, "--action", "network", "pypi.org.example:443")[0] == 3
    assert check(tmp_path, "", "--action", "sandbox", "none")[0] == 3
