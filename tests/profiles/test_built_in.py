"""What `read-only` and `workspace` let a command write and read."""

import os

import pytest

from ptyrpc.sandbox.git_layout import GIT_ENTRIES
from tests.certificates import Authority
from tests.harness import refused
from tests.profiles.support import git, output_of, repository, writable, write_files


def test_what_each_profile_writes(workspace_server, agent, project):
    inside, outside = project / "file", workspace_server.home / "file"
    assert writable(agent, [inside, outside], sandbox="read-only") == []
    assert writable(agent, [inside, outside]) == [str(inside)]
    assert writable(agent, [inside, outside], sandbox="none") == [str(inside), str(outside)]
    script = 'cat file && echo ok > "$TMPDIR/scratch" && cat "$TMPDIR/scratch"'
    assert output_of(agent, script, sandbox="read-only") == "ok\n"


def test_credential_stores_are_hidden(workspace_server, agent):
    stores = [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", ".npmrc"]
    home = workspace_server.home
    write_files(home, dict.fromkeys(stores, "secret\n") | {".config/tool": "settings\n"})
    script = f"cd; cat {' '.join(stores)} .config/tool 2> /dev/null; ls .ssh 2> /dev/null; true"
    assert output_of(agent, script, sandbox="none").count("secret") == len(stores)
    # The home directory is the project here, so that only `hide` stands in the way.
    for profile in ("read-only", "workspace"):
        assert output_of(agent, script, sandbox=profile, project=str(home)) == "settings\n"


def test_start_up_files_are_protected_in_a_project_that_holds_them(workspace_server, agent):
    home = workspace_server.home
    write_files(home, {".bashrc": "", ".gitconfig": "", ".config/app/notes": ""})
    paths = [".bashrc", ".gitconfig", ".config/ptyrpc/config.toml", "notes"]
    assert writable(agent, paths, project=str(home)) == ["notes"]
    assert writable(agent, ["notes"], project=str(home / ".config/app")) == ["notes"]


def test_files_that_run_commands_outside_are_protected(agent, project):
    repository(project)
    files = [".mcp.json", "opencode.json", ".claude/settings.json", ".vscode/tasks.json", ".envrc"]
    files += ["tools/my #hooks/pre-push", "tools/linked-hook", "tools/included"]
    write_files(project, dict.fromkeys(files, ""))
    git(project, "config", "core.hooksPath", "tools/my #hooks")
    git(project, "config", "include.path", "../tools/included")
    (project / ".git/hooks/pre-commit").symlink_to("../../tools/linked-hook")
    files += [".git/config", ".git/hooks/post-merge", ".vscode/new.json"]
    assert writable(agent, [*files, "tools/other"]) == ["tools/other"]
    assert writable(agent, files, sandbox="none") == files


def test_a_repository_with_no_hooks_directory_cannot_be_given_one(agent, project):
    git(project, "init", "-q", "--template=")
    agent.run("mkdir -p .git/hooks; touch .git/hooks/pre-commit")
    assert os.listdir(project / ".git/hooks") == []


def test_a_worktree_writes_its_repository_but_not_the_hooks_or_pointers(agent, tmp_path):
    main, linked = repository(tmp_path / "main"), tmp_path / "linked"
    git(main, "worktree", "add", "-q", linked)
    names = ["config", "hooks/pre-commit", "worktrees/linked/commondir", "worktrees/linked/gitdir"]
    closed = [linked / ".git", main / "file", *(main / ".git" / name for name in names)]
    head = main / ".git/worktrees/linked/HEAD"
    assert writable(agent, [*closed, head], project=str(linked)) == [str(head)]
    script = "git log --format=%s"
    assert output_of(agent, script, project=str(linked), sandbox="read-only") == "first\n"


def test_a_submodules_hooks_config_and_pointer_are_protected(agent, project, tmp_path):
    git(repository(project), "submodule", "add", "-q", repository(tmp_path / "library"), "deps/lib")
    module = ".git/modules/deps/lib"
    paths = [f"{module}/config", f"{module}/hooks/pre-commit", "deps/lib/.git", "deps/lib/file"]
    assert writable(agent, paths) == ["deps/lib/file"]


@pytest.mark.parametrize("target", [".git", ".git/worktrees/linked", "."])
def test_a_git_file_cannot_claim_another_repository(agent, project, tmp_path, target):
    other = repository(tmp_path / "other")
    git(other, "worktree", "add", "-q", tmp_path / "linked")
    (project / ".git").write_text(f"gitdir: {other / target}\n")
    assert writable(agent, [other / target / "file", other / ".git/HEAD", "file"]) == ["file"]


def test_a_damaged_repository_neither_hangs_nor_fails_a_spawn(agent, project):
    config = '[include]\npath = config\npath = fifo\npath = "open\n[core]\nhooksPath = .\n\0'
    write_files(project, {".git/config": config, ".git/worktrees/gone/gitdir": ""})
    os.mkfifo(project / ".git/fifo")
    (project / ".git/modules").symlink_to("modules")
    assert writable(agent, [".git/config", "file"]) == ["file"]


@pytest.mark.parametrize("parts", ["submodules", "long includes"])
def test_a_repository_with_too_many_parts_is_refused(agent, project, parts):
    if parts == "submodules":
        for number in range(GIT_ENTRIES + 1):
            (project / f".git/modules/{number}").mkdir(parents=True)
    else:
        includes = "".join(f"path = {number}\n" for number in range(100))
        write_files(project, {".git/config": f"[include]\n{includes}", ".git/long": "#" * 250_000})
        for number in range(100):
            (project / f".git/{number}").symlink_to("long")
    with refused("SANDBOX_UNAVAILABLE", "`protect`", GIT_ENTRIES):
        agent.spawn("true")


def test_a_projects_caches_last_and_are_its_own(agent, project, tmp_path):
    script = 'mkdir "$XDG_CACHE_HOME"; echo kept > "$XDG_CACHE_HOME/x"; echo "$XDG_CACHE_HOME/x"'
    cached = output_of(agent, script).strip()
    assert output_of(agent, 'cat "$XDG_CACHE_HOME/x"') == "kept\n"
    assert os.listdir(project) == []
    (tmp_path / "other").mkdir()
    assert "kept" not in agent.run(f"cat {cached}", project=str(tmp_path / "other")).text
    assert output_of(agent, "echo $GOCACHE", env={"GOCACHE": "/mine"}) == "/mine\n"


def test_no_profile_gives_the_servers_files(make_server):
    server = make_server()
    key, cert = map(bytes.decode, Authority().issue("127.0.0.1"))
    files = {"hooks.py": "def hook(call): pass", "key.pem": key, "cert.pem": cert}
    write_files(server.project, files)
    server.config_file.write_text(
        f"""
        hooks.after_call = "project/hooks.py:hook"
        audit.path = "project/audit"
        tls = {{ cert = "project/cert.pem", key = "project/key.pem" }}
        sandbox.profiles.wide.write = ["{server.root}", "{server.state_dir}/sessions"]
        sandbox.profiles.wide.tolerate = ["sockets", "signals"]
        """
    )
    api = server.start().api()
    names = ["hooks.py", "audit", "key.pem", "../config.toml", "../state/sessions/new"]
    assert writable(api, [*names, "__pycache__/hooks.pyc", "file"], sandbox="wide") == ["file"]
    script = f"cat {' '.join(names)} 2> /dev/null; ls ../state/sessions 2> /dev/null; true"
    assert output_of(api, script, sandbox="wide") == ""
    assert "PRIVATE KEY" in output_of(api, script)


def test_a_project_inside_the_state_directory_is_refused(workspace_server, agent):
    with refused("SANDBOX_UNAVAILABLE", "`server`", "inside the server's state directory"):
        agent.spawn("true", project=str(workspace_server.state_dir / "sessions"))


def test_a_project_whose_path_is_not_text_is_refused(agent, tmp_path):
    os.mkdir(real := bytes(tmp_path) + b"/caf\xe9")
    os.symlink(real, tmp_path / "link")
    with refused("SANDBOX_UNAVAILABLE", "not UTF-8"):
        agent.spawn("true", project=str(tmp_path / "link"))


def test_the_servers_own_git_runs_nothing_that_a_command_has_configured(agent, project, tmp_path):
    """A partial clone makes git fetch a missing commit, with a program that its config names."""
    script = f"""set -e; git init -q; git config remote.origin.url .
        git config remote.origin.promisor true
        git config remote.origin.uploadpack 'touch {tmp_path}/ran; false'
        echo {"1" * 40} > .git/HEAD"""
    output_of(agent, script)
    output_of(agent, "true")
    assert not (tmp_path / "ran").exists()
