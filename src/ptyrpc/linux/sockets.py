"""Asking the kernel about a Unix socket's queue."""

import fcntl
import socket
import termios


def has_unread_data(connection: socket.socket) -> bool:
    """Return whether the peer has yet to read something that was sent on this connection."""
    return any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))
