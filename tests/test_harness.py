"""The harness starts programs in the state in which a user's shell would start them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import ROOT, parent_of

IGNORE_AND_BLOCK = """
import os, signal, sys
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


def signal_masks(status):
    """The blocked and the ignored signals, from the text of /proc/PID/status."""
    # The C library keeps signals 32 and 33 for itself, and Python cannot change them.
    masks = re.findall(r"^Sig(?:Blk|Ign):\s*(\w+)", status, re.MULTILINE)
    return [int(mask, 16) & ~(0b11 << 31) for mask in masks]


def test_a_child_has_no_signal_blocked_or_ignored():
    assert signal_masks(subprocess.check_output(["cat", "/proc/self/status"], text=True)) == [0, 0]


def test_that_holds_when_pytest_itself_starts_with_some():
    test = f"{__file__}::{test_a_child_has_no_signal_blocked_or_ignored.__name__}"
    command = [sys.executable, "-c", IGNORE_AND_BLOCK, "-m", "pytest", test]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_forked_server_is_like_one_that_a_user_starts(serve, pytestconfig):
    if pytestconfig.option.no_fork:
        pytest.skip("--no-fork was given")

    def state(started):
        api, process = started.api(), Path(f"/proc/{started.process.pid}")
        assert api.run("echo $HOME; pwd").text.split() == [str(started.home), str(started.project)]
        assert started.process.pid in started.processes()
        return signal_masks((process / "status").read_text()), os.readlink(process / "fd/0")

    forked, plain = serve(), serve(fork=False)
    assert parent_of(forked.process.pid) != parent_of(plain.process.pid) == os.getpid()
    assert state(forked) == state(plain)
