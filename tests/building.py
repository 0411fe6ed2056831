"""Building a program only once, however many of pytest-xdist's workers need it."""

import fcntl
import os
import shutil


def build_once(tmp_path_factory, name, build):
    """Return a directory that `build(directory)` has filled, and that lasts for this run."""
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent  # Each worker's temporary directory is inside that of the whole run.
    return ensure_built(base / name, build)


def ensure_built(directory, build, fingerprint=""):
    """Return `directory`, after `build(directory)` has filled it from inputs with this fingerprint.

    The first process to ask does the work, and the others wait for it. If the build fails, the next
    one to ask tries again, so that each test shows the real error.
    """
    directory.parent.mkdir(parents=True, exist_ok=True)
    stamp = directory / ".built-from"
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == fingerprint):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            stamp.write_text(fingerprint)
    return directory
