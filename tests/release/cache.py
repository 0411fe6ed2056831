"""Directories that are slow to build, and so are kept from one test run to the next."""

import hashlib
from pathlib import Path

from tests.building import ensure_built
from tests.harness import ROOT

CACHE = ROOT / ".release_cache"


def cached(name, inputs, build):
    """Return the directory `name`, which `build(directory)` has filled from these inputs.

    An input is a string, or the path of a file or directory whose content counts. The directory is
    built again when an input has changed.
    """
    directory = CACHE / name
    return ensure_built(directory, build, _fingerprint([str(directory), *inputs]))


def _fingerprint(inputs):
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(f"{item}\0".encode())
        if isinstance(item, Path):
            for path in filter(Path.is_file, [item, *sorted(item.rglob("*"))]):
                digest.update(f"{path}\0".encode() + path.read_bytes())
    return digest.hexdigest()
