"""Finding descendants, on kernels that list a process's children and on those that do not."""

import os
import signal
import subprocess
import sys

import pytest

from ptyrpc.linux import process_tree
from tests.harness import eventually

# A thread's children are listed apart from those of the main thread.
FAMILY = """
import subprocess, threading
def beget():
    child = subprocess.Popen(["cat"], start_new_session=True)
    print(child.pid, flush=True)
    child.wait()
threading.Thread(target=beget).start()
"""


@pytest.mark.parametrize("lists_children", sorted({False, process_tree._LISTS_CHILDREN}))
def test_descendants_come_parents_first_and_hold_no_stranger(monkeypatch, lists_children):
    monkeypatch.setattr(process_tree, "_LISTS_CHILDREN", lists_children)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FAMILY], **pipes) as child:
        family = [child.pid, int(child.stdout.readline())]
        watched = {*family, os.getpid(), os.getppid()}
        assert [p.pid for p in process_tree.descendants() if p.pid in watched] == family
        assert [
            p.pid for p in process_tree.descendants(sparing=[child.pid]) if p.pid in watched
        ] == []


@pytest.mark.parametrize("lists_children", sorted({False, process_tree._LISTS_CHILDREN}))
def test_a_stopped_descendant_is_named_until_it_continues(monkeypatch, lists_children):
    monkeypatch.setattr(process_tree, "_LISTS_CHILDREN", lists_children)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FAMILY], **pipes) as child:
        cat = int(child.stdout.readline())
        assert process_tree.stopped_below(child.pid) == []
        os.kill(cat, signal.SIGSTOP)
        try:
            eventually(lambda: process_tree.stopped_below(child.pid) == ["cat"])
            assert process_tree.stopped_below(cat) == []
        finally:
            os.kill(cat, signal.SIGCONT)
        eventually(lambda: process_tree.stopped_below(child.pid) == [])
    assert process_tree.stopped_below(child.pid) == []
