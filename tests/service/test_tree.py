"""Finding descendants, on kernels that list a process's children and on those that do not."""

import os
import subprocess
import sys

import pytest

from ptyrpc.linux import process_tree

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
