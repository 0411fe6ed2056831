"""The examples, run as their readers would run them."""

import os
import re
import subprocess
import sys

import pytest

from ptyrpc.v1 import session_pb2
from tests.harness import ROOT


@pytest.fixture
def example(server, api):
    def run(path, *args, status=0):
        env = {**os.environ, "PTYRPC_ADDRESS": server.address, "PTYRPC_OWNER": api.owner}
        command = [sys.executable, ROOT / path, *args]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_first_example(example, api):
    assert example("clients/python/example.py").splitlines() == [
        "it asks: name?",
        "it answers: hello world",
        "found on line 2: hello world",
        "ended: OUTCOME_KILLED",
    ]
    assert api.ids() == []


def test_delegation(example, api):
    def step(*args, **options):
        return example("examples/delegation.py", *args, **options)

    slow = step("start", "slow", "--", "sleep", "300").strip()
    script = "echo thinking >&2; printf '%05000d\\n' 0; seq 3000"
    count = step("start", "count", "--", "sh", "-c", script).strip()
    session = api.finish(count).session
    assert (session.mode, session.timeout.seconds) == (session_pb2.MODE_PIPES, 900)

    _, running, _, finished = step("digest").splitlines()
    assert (running, finished) == (f"- slow ({slow}): running", f"- count ({count}): succeeded")
    tail = [str(number) for number in range(2961, 3001)]
    assert step("next").splitlines() == [f"count ({count}): succeeded", *tail]

    broken = step("start", "broken", "--", "sh", "-c", "echo no key >&2; exit 3").strip()
    assert step("next") == f"broken ({broken}): failed with code 3\nno key\n"
    assert step("result", "count").split() == ["0" * 5000, *map(str, range(1, 3001))]
    assert "no task named 'other'" in step("result", "other", status=1)


def test_the_manuals_snippets(example, tmp_path):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    expected = [
        ["42"],
        ["1", "2", "3", "exit", "code", "0"],
        ["0", "a", "b"],
        ["1", "/tmp"],
        ["local", "mine"],
        ["Linux"],
    ]
    for snippet, words in zip(snippets, expected, strict=True):
        (tmp_path / "snippet.py").write_text(snippet)
        assert example(tmp_path / "snippet.py").split() == words
