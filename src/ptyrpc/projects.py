"""Finding the project that a directory belongs to."""

import os
from contextlib import suppress
from pathlib import Path


def project_of(directory: str) -> Path:
    """Return the real path of the git working tree that holds `directory`, or else its own.

    This does not run git. It raises OSError if the directory does not exist.
    """
    start = Path(os.path.realpath(directory))
    # Like git, ignore a repository that a stranger has put in a shared parent such as /tmp.
    owners = {os.getuid(), start.stat().st_uid}
    for folder in (start, *start.parents):
        with suppress(OSError):
            marker = folder / ".git"
            # In a linked worktree or a submodule, `.git` is a file that names the repository.
            if marker.stat().st_uid in owners and (marker.is_file() or (marker / "HEAD").exists()):
                return folder
    return start
