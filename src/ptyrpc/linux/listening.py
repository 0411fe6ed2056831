"""Finding the TCP ports on which the descendants of a process listen."""

import os
from contextlib import suppress

from ptyrpc.linux.process_tree import pids_below
from ptyrpc.linux.socket_diag import Listener, open_diag, tcp_listeners


def all_listeners() -> list[Listener]:
    """Return the TCP listeners of our network namespace, whoever holds them. This is cheap."""
    with open_diag() as diag:
        return tcp_listeners(diag)


def listeners_below(pid: int) -> list[Listener]:
    """Return the listeners that the descendants of `pid` hold.

    The cost grows with the number of their descriptors. Unless we are root, the kernel hides the
    descriptors of a process that has changed its user or has made itself undumpable.
    """
    if not (listeners := all_listeners()):
        return []
    held = set(sockets_below(pid))
    return [listener for listener in listeners if listener.inode in held]


def sockets_below(pid: int) -> list[int]:
    """Return the inodes of all sockets that the descendants of `pid` hold, in any network."""
    links = {link for process in pids_below(pid) for link in _descriptor_links(process)}
    return [int(link[len("socket:[") : -1]) for link in links if link.startswith("socket:[")]


def _descriptor_links(pid: int) -> list[str]:
    links = []
    # The process may exit, or close a descriptor, at any moment.
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                links.append(os.readlink(entry.path))
    return links
