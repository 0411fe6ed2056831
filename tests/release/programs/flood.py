"""Print numbered blocks of text: at a moderate rate until a file appears, then as fast as possible.

Usage: `flood.py FILE`. The last line gives the number of blocks.
"""

import os
import sys
import time

FAST_BLOCKS = 256


def block(number):
    """64 KiB with no line break, so that a terminal passes it on unchanged."""
    return b"%07d " % number * 8192


if __name__ == "__main__":
    count = 0
    while not os.path.exists(sys.argv[1]):
        sys.stdout.buffer.write(block(count))
        count += 1
        time.sleep(0.02)
    for number in range(count, count + FAST_BLOCKS):
        sys.stdout.buffer.write(block(number))
    sys.stdout.buffer.write(b"\n%d" % (count + FAST_BLOCKS))
