"""Steps that the tests of sandbox profiles share."""

import os
import subprocess

GIT_ENV = {
    "GIT_AUTHOR_NAME": "A",
    "GIT_AUTHOR_EMAIL": "a@example.com",
    "GIT_COMMITTER_NAME": "A",
    "GIT_COMMITTER_EMAIL": "a@example.com",
}


def git(directory, *args):
    """Run git outside any sandbox, and return what it prints."""
    return subprocess.run(
        ["git", "-C", directory, "-c", "protocol.file.allow=always", *args],
        env={"PATH": os.environ["PATH"], **GIT_ENV},
        check=True,
        capture_output=True,
        text=True,
    ).stdout


def repository(directory):
    directory.mkdir(parents=True, exist_ok=True)
    git(directory, "init", "-q")
    git(directory, "commit", "-q", "--allow-empty", "-m", "first")
    return directory


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def output_of(api, script, **fields):
    """Run a script that must succeed, and return its output."""
    result = api.run(script, **fields)
    assert result.session.exit.code == 0, result.text
    return result.text


def writable(api, paths, **fields):
    """Return those of the paths that a command can open for writing."""
    script = 'for path; do (: >> "$path") 2> /dev/null && echo "$path"; done; echo end'
    session = api.spawn("sh", "-c", script, "sh", *map(str, paths), **fields)
    *lines, last = api.finish(session).text.splitlines()
    assert last == "end"
    return lines
