"""Directories that are slow to build, and so are kept from one test run to the next."""

import fcntl
import hashlib
import shutil
from pathlib import Path

from tests.harness import ROOT

CACHE = ROOT / ".release_cache"


def cached(name, inputs, build):
    """Return the directory `name`, which `build(directory)` has filled from these inputs.

    An input is a string, or the path of a file or directory whose content counts. The directory is
    built again when an input has changed, or when its last build did not finish. If several
    processes ask at once, one builds and the others wait for it.
    """
    directory = CACHE / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    stamp, fingerprint = directory / ".built-from", _fingerprint([str(directory), *inputs])
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == fingerprint):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            stamp.write_text(fingerprint)
    return directory


def _fingerprint(inputs):
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(f"{item}\0".encode())
        if isinstance(item, Path):
            for path in filter(Path.is_file, [item, *sorted(item.rglob("*"))]):
                digest.update(f"{path}\0".encode() + path.read_bytes())
    return digest.hexdigest()
