"""Building a program once in a run, however many of pytest-xdist's workers need it."""

import fcntl
import os
import shutil


def build_once(tmp_path_factory, name, build):
    """Return a directory that `build(directory)` has filled.

    The first worker to ask does the work, and the others wait for it. If the build fails, the
    next one to ask tries again, so that each test shows the real error.
    """
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent  # Each worker's temporary directory is inside that of the whole run.
    directory, finished = base / name, base / f"{name}.finished"
    with (base / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            finished.touch()
    return directory
