"""The launcher's start, as `python -m ptyrpc.keeper SOCKET DESCRIPTOR_LIMIT SCRATCH`."""

import os
import sys

# Libraries import `threading`, whose handler would more than double the cost of every fork, to
# repair threads that are never started here.
os.register_at_fork = lambda **handlers: None

from ptyrpc.keeper.launcher import main  # noqa: E402

main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
