"""Commands that make a session hard to end. Usage: stubborn.py KIND FILE.

Each locks FILE and writes its pid there. Its descendants share that lock, so the file can be locked
again only once all of them have gone. They all give up when the file is removed, or after a minute.
"""

import fcntl
import os
import signal
import sys
import time

kind, path = sys.argv[1:]
lock = os.open(path, os.O_WRONLY)
fcntl.flock(lock, fcntl.LOCK_EX)
if kind == "forker":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
os.write(lock, b"%d" % os.getpid())
give_up = time.monotonic() + 60


def still_wanted():
    return os.fstat(lock).st_nlink and time.monotonic() < give_up


if kind == "forker" and os.fork() == 0:
    # Only one process lives at a time, but never under the pid that was last seen.
    while still_wanted() and os.fork() == 0:
        os.setsid()
    os._exit(0)
if kind == "repeats":
    # The query makes the keeper emulate this, and each repeat scrolls a narrow region 30,000 times.
    sys.stdout.write("\033[6n\033[?69h\033[1;2sa" + "\033[65535b" * 600)
if kind == "colours":
    columns, rows = os.get_terminal_size(1)
    sys.stdout.write("\033[31mx\033[32my" * (columns * rows // 2))
sys.stdout.flush()
while still_wanted():
    time.sleep(0.1)
