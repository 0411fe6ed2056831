"""Starts the launcher: `python -m ptyrpc.keeper SOCKET DESCRIPTOR_LIMIT SCRATCH_DIRECTORY`.

A running server of an older release starts this too, once the package has been upgraded under it,
so the module's name and its arguments must stay as they are.
"""

import os
import sys
from importlib import import_module

from ptyrpc.keeper.heap import fill_gaps

# This replaces a function of the standard library, for the launcher and its keepers only.
#
# pyghostty imports `threading`, which registers a handler that runs in the child of every fork to
# clean up after the parent's threads. Running it makes each keeper copy 0.3 MB more of the
# launcher's memory. These processes never start a thread (import-linter checks it), so the handler
# has nothing to do. Python cannot unregister one, so registering is turned off before the import.
os.register_at_fork = lambda **handlers: None

# Loading the libraries leaves many gaps in the heap. Filling them first keeps our own code on few
# pages, which matters because a keeper copies each page whose code it runs.
for library in ("pyghostty", "msgspec", "re2"):
    import_module(library)
fill_gaps()

from ptyrpc.keeper.launcher import main  # noqa: E402

main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
