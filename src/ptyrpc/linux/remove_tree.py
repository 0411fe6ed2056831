"""Removing a directory tree that a command has made."""

import itertools
import os


def remove_tree(top: str) -> None:
    """Remove a tree of any depth and with any modes, which `shutil.rmtree` cannot do.

    Each directory is moved to the top before it is emptied, so that no path grows long.
    """
    unused = (path for n in itertools.count() if not os.path.lexists(path := f"{top}/{n}"))
    os.chmod(top, 0o700)
    pending, emptied = [top], []
    while pending:
        emptied.append(directory := pending.pop())
        for entry in list(os.scandir(directory)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry)
                continue
            os.chmod(entry, 0o700)
            pending.append(entry.path if directory == top else next(unused))
            os.rename(entry, pending[-1])
    for directory in reversed(emptied):
        os.rmdir(directory)
