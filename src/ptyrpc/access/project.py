"""The id under which a project's approvals are stored."""

import hashlib
import os
import subprocess
from contextlib import suppress
from pathlib import Path


def project_id(project: Path) -> str:
    """Return the git root commit, which all clones share, or else a hash of the path."""
    with suppress(OSError, subprocess.SubprocessError):
        roots = subprocess.run(
            ["git", "-C", project, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--"],
            env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=60,
        )
        return roots.stdout.decode().strip()
    return hashlib.sha256(bytes(project)).hexdigest()[:40]
